"""Layer errors: the error after each operator, from a few probed values of its output."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from npubench.models import formats
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph, named
from npubench.models.runtime import Array, Feed
from npubench.store.records import ErrorStep
from npubench.worker.accuracy.inner_values import FloatRun, Probed
from npubench.worker.accuracy.snr import snr_db

_MOST_TENSORS = 1000
# A tensor that varies by less than this share of its size is a constant, but for fp32's rounding.
_FLOAT_NOISE = 1e-6

# From a model file to its outputs.
Run = Callable[[Path], list[Array]]


def trace(right: FloatRun, graph: Graph, model: Path, run: Run) -> tuple[ErrorStep, ...]:
    """The error after each operator of `model`, as `run` computes a probed copy on a sample."""
    path, original, feed = right
    if not formats.of_stored(path).editable:
        return ()
    reference = {
        name: expected
        for name, expected in _reference(path, original, feed).items()
        # A scheme may fuse a tensor away or turn it into integers, and a constant shows no error.
        if name in graph.producer
        and not graph.tensor(name).dtype.startswith(("int", "uint"))
        and _may_match(graph.tensor(name).elements, original.tensor(name).elements)
        and expected.size
        and not np.isclose(expected.min(), expected.max(), rtol=_FLOAT_NOISE, atol=0)
    }
    if not reference:
        return ()
    copy = Probed(model)
    for name in reference:
        copy.sample(_after_rounding(graph, name), original.tensor(name).elements)
    return tuple(
        ErrorStep(**named(original.producer[name]), snr_db=snr_db(actual, expected))
        for (name, expected), actual in zip(reference.items(), copy.run(run), strict=True)
        if actual.shape == expected.shape
    )


def _reference(path: Path, graph: Graph, feed: Feed) -> dict[str, Array]:
    """The float model's values of the tensors to probe."""
    results = {node.output[0]: graph.tensor(node.output[0]) for node in graph.operators}
    names = [name for name, own in results.items() if "float" in own.dtype and own.elements != 0]
    names = names[:: len(names) // _MOST_TENSORS + 1]
    if len(names) < 2:
        return {}
    copy = Probed(path)
    for name in names:
        copy.sample(name, results[name].elements)
    return dict(zip(names, next(copy.on_cpu([feed])), strict=True))


def _may_match(size: int | None, other: int | None) -> bool:
    """A size is None if only a run can tell."""
    return size is None or other is None or size == other


def _after_rounding(graph: Graph, name: str) -> str:
    """The tensor as its consumers see it: after its Q and DQ, which also stand in for a ReLU."""
    for quantize in (node for node in graph.consumers[name] if node.op_type == QUANTIZE):
        for node in graph.consumers[quantize.output[0]]:
            if node.op_type == DEQUANTIZE:
                return str(node.output[0])
    return name
