"""Find the values that fp16 can't hold: too large, too small, or too close to each other."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array
from npubench.store.records import Cause, CauseKind, ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.jobs import float_model

_LARGEST, _SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
# A mask lowers a logit by at least this much.
_LEAST_MASK = 500
# Values that span this share of their operands' size keep under three of fp16's eleven bits.
_CANCELLED = 2**-8
# These square their operand inside.
_SQUARING = ("Normalization", "ReduceL2", "ReduceSumSquare", "LpPool")


class _Range(NamedTuple):
    low: float
    high: float

    @property
    def extreme(self) -> float:
        return max(self, key=abs)

    @property
    def peak(self) -> float:
        return abs(self.extreme)


def is_masked(low: float, high: float) -> bool:
    """Whether a tensor with these extremes holds a mask's constant beside ordinary values."""
    return low <= -_LEAST_MASK and high < -low / 16


def find_cause(workload_folder: Path, sample: int, origin: ErrorStep | None) -> Cause | None:
    """What in the float model can explain an error that grows at `origin`."""
    path = float_model(workload_folder)
    graph = Graph(files.read_model(path))
    ranges = _ranges(graph, path, tensors.load(workload_folder, "inputs", sample))
    last = next((node for node in graph.nodes if origin and node.name == origin.name), None)
    if overflow := _overflow(graph, ranges, last):
        return overflow
    # A model of one operator has no trace.
    last = graph.operators[0] if len(graph.operators) == 1 else last
    return next(_at_operator(graph, ranges, last), None) if last else None


def _ranges(graph: Graph, path: Path, inputs: list[Array]) -> dict[str, _Range]:
    """Of each float tensor, in the order of their use."""
    used = dict.fromkeys(name for node in graph.nodes for name in (*node.input, *node.output))
    names = [name for name in used if "float" in graph.tensor(name).dtype]
    copy = Probed(path)
    for name in names:
        copy.extremes(name)
    values = list(map(float, next(copy.on_cpu([dict(zip(graph.inputs, inputs, strict=True))]))))
    found = zip(names, map(_Range, values[::2], values[1::2]), strict=True)
    # An empty tensor's least value is above its greatest.
    return {name: one for name, one in found if one.low <= one.high}


def _overflow(graph: Graph, ranges: dict[str, _Range], last: onnx.NodeProto | None) -> Cause | None:
    def scales(name: str) -> bool:
        """A constant that is only a bound or a mask's value does no harm by being large."""
        users = {user.op_type for user in graph.consumers[name]}
        return not users <= {"Clip", "Min", "Max", "Where", "Less", "Greater", "Equal"}

    beyond = [name for name, one in ranges.items() if one.peak > _LARGEST]
    beyond = [name for name in beyond if name not in graph.constants or scales(name)]
    earlier = graph.ancestors(last.output[0]) if last else graph.nodes
    before = {name for node in earlier for name in (*node.input, *node.output)}
    # A mask that overflows still masks, so it is blamed only where the error grows at once.
    at_mask = last is None or last.op_type == "Softmax" or last.output[0] in beyond
    suspects = [name for name in beyond if not is_masked(*ranges[name])]
    for name in (name for name in (*suspects, *(beyond if at_mask else ())) if name in before):
        kind: CauseKind = "fp16_overflow" if name in suspects else "mask_constant"
        writers = [graph.producer.get(one) for one in suspects if one not in graph.constants]
        node = graph.producer.get(name)
        alike = sum(bool(node and other and other.op_type == node.op_type) for other in writers)
        return _about(graph, name, kind, ranges[name].extreme, limit=_LARGEST, count=max(alike, 1))
    return None


def _at_operator(graph: Graph, ranges: dict[str, _Range], node: onnx.NodeProto) -> Iterator[Cause]:
    """Harmless elsewhere, these count only at the operator where the error grows."""
    own = {name: ranges[name] for name in (*node.input, node.output[0]) if name in ranges}
    operand, result = own.get(node.input[0]), own.get(node.output[0])
    if not operand or not result:
        return
    here: dict[str, Any] = {"name": node.name, "op_type": node.op_type}
    squares = node.op_type.endswith(_SQUARING) and "Batch" not in node.op_type
    if squares and operand.high - operand.low < _CANCELLED * operand.peak:
        span = operand.high - operand.low
        yield Cause(kind="fp16_cancellation", value=operand.extreme, typical=span, **here)
    if squares and (square := max(operand.peak, result.peak) ** 2) > _LARGEST:
        yield Cause(kind="fp16_overflow", value=square, where="a square inside", **here)
    if squares and 0 < (square := operand.peak**2) < _SMALLEST:
        yield Cause(kind="fp16_underflow", value=square, where="a square inside", **here)
    for name, one in own.items():
        if 0 < one.peak < _SMALLEST and (name not in graph.constants or node.op_type != "Add"):
            yield _about(graph, name, "fp16_underflow", one.extreme)
    largest, span = max(own.values(), key=lambda one: one.peak), result.high - result.low
    if node.op_type in ("Add", "Sub") and 0 < span < _CANCELLED * largest.peak:
        yield Cause(kind="fp16_cancellation", value=largest.extreme, typical=span, **here)


def _about(graph: Graph, name: str, kind: CauseKind, value: float, **more: Any) -> Cause:
    constant = name in graph.constants
    node = graph.consumers[name][0] if constant else graph.producer.get(name)
    return Cause(
        kind=kind,
        name=node.name if node else "",
        op_type=node.op_type if node else "",
        tensor=name,
        value=value if math.isfinite(value) else None,
        where="a constant of" if constant and kind != "mask_constant" else "",
        **more,
    )
