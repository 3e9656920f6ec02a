"""The range of each tensor on the samples, and the tensors that come too near to fp16's ends."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.extremes import Range, is_masked
from npubench.models.graph.nodes import constant, number

# 16 times inside fp16's normal numbers, for inputs that are louder or quieter than the samples.
LARGE, _SMALL = 2.0**12, 2.0**-10
PRODUCTS = ("Mul", "Div", "Conv", "ConvTranspose", "Gemm", "MatMul")
# A scale that brought such a mask into range would lose the values beside it.
_DEEP_MASK = 2.0**22


@dataclass(frozen=True)
class Survey:
    """All by the tensors' names, which outlive a replacement. A deep mask has no peak."""

    peaks: dict[str | None, float]
    at_risk: set[str | None]
    # The epsilon that was added to a tensor, or the floor that it was raised to.
    floors: dict[str | None, float]


def of(editor: Editor, op_types: Collection[str]) -> Survey:
    """Only the operands and results of these operators are looked at."""
    nodes = [node for node in editor.nodes(*op_types) if not node.domain]
    live = _ranges(editor, nodes)
    ranges = {
        name: span
        for name, span in (live | dict(_constant_factors(nodes))).items()
        if math.isfinite(span.peak) and not (is_masked(*span) and span.peak > _DEEP_MASK)
    }
    at_risk = {
        name
        for name, span in ranges.items()
        if (span.peak > LARGE and not is_masked(*span)) or 0 < span.peak < _SMALL
    }
    floors = {node.outputs[0].name: floor for node in nodes if (floor := _floor(node))}
    for node in reversed(nodes):
        if result := ranges.get(name := node.outputs[0].name):
            squares_fit = result.low**2 > _SMALL and result.high**2 < LARGE
            if node.op_type == "ReduceL2" and not squares_fit:
                at_risk.add(name)
            # Small values are lost before their sum or root is taken, so the scale starts earlier.
            if name in at_risk and result.low >= 0:
                at_risk.update(value.name for value in node.inputs if value and value.name in live)
        if (value := _needs_small_values(node)) and (span := ranges.get(value.name)):
            floor = floors.get(value.name, math.inf) if node.op_type == "Log" else math.inf
            if 0 <= min(span.low, floor) < _SMALL:
                at_risk.add(value.name)
    return Survey({name: span.peak for name, span in ranges.items()}, at_risk, floors)


def _needs_small_values(node: ir.Node) -> ir.Value | None:
    """The operand whose smallest values count as much as its largest."""
    is_root = node.op_type == "Pow" and number(node.inputs[1]) < 1
    if is_root or node.op_type in ("Log", "Sqrt", "Reciprocal"):
        return node.inputs[0]
    return node.inputs[1] if node.op_type == "Div" else None


def _constant_factors(nodes: list[ir.Node]) -> Iterator[tuple[str | None, Range]]:
    for value in {value for node in nodes if node.op_type in PRODUCTS for value in node.inputs[:2]}:
        if value and _is_float(value) and (array := constant(value)) is not None and array.size:
            yield value.name, Range(float(array.min()), float(array.max()))


def _is_float(value: ir.Value) -> bool:
    return value.dtype == ir.DataType.FLOAT


def _floor(node: ir.Node) -> float | None:
    given = {"Add": node.inputs, "Max": node.inputs, "Clip": node.inputs[1:2]}.get(node.op_type, ())
    return next((floor for floor in map(number, given) if floor > 0), None)


def _ranges(editor: Editor, nodes: list[ir.Node]) -> dict[str | None, Range]:
    used = dict.fromkeys(value for node in nodes for value in (*node.inputs, *node.outputs))
    live = [value for value in used if value and _is_float(value) and constant(value) is None]
    if not live:
        return {}
    # The runtime starts from the last node. So each tensor is reduced, and freed, in its turn.
    live.reverse()
    ends = [
        editor.op(end, value, keepdims=0) for value in live for end in ("ReduceMin", "ReduceMax")
    ]
    editor.graph.outputs.extend(ends)
    session = editor.session()
    for end in ends:
        editor.graph.outputs.remove(end)
        editor.graph.remove(end.producer() or (), safe=True)
    names = [end.name for end in ends]
    seen = np.array([session.run(names, dict(feed)) for feed in editor.samples()], float)
    spans = map(Range, seen[:, ::2].min(axis=0).tolist(), seen[:, 1::2].max(axis=0).tolist())
    return {value.name: span for value, span in zip(live, spans, strict=True)}
