"""Layer errors: the error after each operator, from a few probed values of its output."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.models import formats
from npubench.models.graph import files
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array
from npubench.store.records import ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.accuracy.snr import snr_db
from npubench.worker.jobs import float_model

_MOST_TENSORS = 1000
# A tensor that varies by less than this share of its size is a constant, but for fp32's rounding.
_FLOAT_NOISE = 1e-6

# From a model file to its outputs.
Run = Callable[[Path], list[Array]]


@dataclass(frozen=True)
class ProbedTensor:
    tensor: str
    # None if only a run can tell.
    size: int | None
    node: str
    op_type: str


def _reference(workload_folder: Path, sample: int) -> list[tuple[ProbedTensor, Array]]:
    """The float model's values of the tensors to probe."""
    model = float_model(workload_folder)
    if not formats.of_stored(model).editable:
        return []
    graph = Graph(files.read_model(model))
    probed = [
        ProbedTensor(name, tensor.elements, node.name, node.op_type)
        for node in graph.operators
        if "float" in (tensor := graph.tensor(name := node.output[0])).dtype
        and tensor.elements != 0
    ]
    probed = probed[:: len(probed) // _MOST_TENSORS + 1]
    if len(probed) < 2:
        return []
    copy = Probed(model)
    for one in probed:
        copy.sample(one.tensor, one.size)
    feed = dict(zip(graph.inputs, tensors.load(workload_folder, "inputs", sample), strict=True))
    return list(zip(probed, next(copy.on_cpu([feed])), strict=True))


def trace(
    workload_folder: Path, sample: int, graph: Graph, model: Path, run: Run
) -> tuple[ErrorStep, ...]:
    """The error after each operator of `model`, as `run` computes a probed copy on a sample."""
    found = [
        (one, _after_rounding(graph, one.tensor), expected)
        for one, expected in _reference(workload_folder, sample)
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
