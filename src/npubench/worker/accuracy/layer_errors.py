"""Layer errors: the error after each operator, from a few probed values of its output."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.store.records import ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.accuracy.snr import snr_db

_MOST_TENSORS = 1000
# A tensor that varies by less than this share of its size is a constant, but for fp32's rounding.
_FLOAT_NOISE = 1e-6
_INDEX_FILE = "taps.json"

# From a model file to its outputs.
Run = Callable[[Path], list[Array]]


@dataclass(frozen=True)
class ProbedTensor:
    tensor: str
    # None if only a run can tell.
    size: int | None
    node: str
    op_type: str


def record_reference(graph: Graph, model: Path, feeds: Iterable[Feed]) -> None:
    """Store the float model's values of the probed tensors beside it."""
    probed = [
        ProbedTensor(name, tensor.elements, node.name, node.op_type)
        for node in graph.operators
        if "float" in (tensor := graph.tensor(name := node.output[0])).dtype
        and tensor.elements != 0
    ]
    probed = probed[:: len(probed) // _MOST_TENSORS + 1]
    if len(probed) > 1:
        copy = Probed(model)
        for one in probed:
            copy.sample(one.tensor, one.size)
        for sample, values in enumerate(copy.on_cpu(feeds)):
            tensors.save(model.parent, "taps", sample, values)
        index = json.dumps([vars(one) for one in probed])
        (model.parent / _INDEX_FILE).write_text(index, encoding="utf-8")


def trace(
    workload_folder: Path, sample: int, graph: Graph, model: Path, run: Run
) -> tuple[ErrorStep, ...]:
    """The error after each operator of `model`, as `run` computes a probed copy on a sample."""
    index = workload_folder / _INDEX_FILE
    if not index.exists():
        return ()
    probed = (ProbedTensor(**entry) for entry in json.loads(index.read_bytes()))
    found = [
        (one, _after_rounding(graph, one.tensor), expected)
        for one, expected in zip(probed, tensors.load(workload_folder, "taps", sample), strict=True)
        # A scheme may fuse a tensor away or turn it into integers, and a constant shows no error.
        if one.tensor in graph.producer
        and not graph.tensor(one.tensor).dtype.startswith(("int", "uint"))
        and (one.size is None or graph.tensor(one.tensor).elements in (one.size, None))
        and expected.size
        and not np.isclose(expected.min(), expected.max(), rtol=_FLOAT_NOISE, atol=0)
    ]
    if not found:
        return ()
    copy = Probed(model)
    for one, name, _ in found:
        copy.sample(name, one.size)
    values = copy.run(run)
    return tuple(
        ErrorStep(name=one.node, op_type=one.op_type, snr_db=snr_db(actual, expected))
        for (one, _, expected), actual in zip(found, values, strict=True)
        if actual.shape == expected.shape
    )


def _after_rounding(graph: Graph, name: str) -> str:
    """The tensor as its consumers see it: after its Q and DQ, which also stand in for a ReLU."""
    for quantize in (node for node in graph.consumers[name] if node.op_type == QUANTIZE):
        for node in graph.consumers[quantize.output[0]]:
            if node.op_type == DEQUANTIZE:
                return str(node.output[0])
    return name
