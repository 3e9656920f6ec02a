"""Random inputs that a model accepts: token ids inside its tables, and masks of both kinds."""

from collections.abc import Iterator

import numpy as np

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph import deciders, flow
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array, Feed
from npubench.models.workloads import masks
from npubench.models.workloads.draft import Answer

# In Microsoft's fused embedding, the table that each input indexes.
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}
_PROOF_SEED = 1


def draw(graph: Graph, rng: np.random.Generator) -> dict[str, Array]:
    """A sample whose masks hide nothing."""
    shown = {name: mask.shown for name, mask in masks.of_graph(graph).items()}
    sample = {name: _draw(graph, name, rng, shown.get(name)) for name in graph.inputs}
    for name, value in deciders.seeded_values(graph).items():
        sample[name] = np.full(sample[name].shape, value).astype(sample[name].dtype)
    return sample


def padded(graph: Graph, sample: Feed) -> Feed | None:
    """The sample with masks that hide their last quarter. None if the model has no such mask."""
    feed, changed = {name: values.copy() for name, values in sample.items()}, False
    for name, mask in masks.of_graph(graph).items():
        values = feed[name]
        after_batch = range(int(values.ndim > 1), values.ndim)
        if axes := [axis for axis in after_batch if values.shape[axis] > 1]:
            tokens = np.moveaxis(values, axes[-1], 0)
            tokens[-max(len(tokens) // 4, 1) :] = mask.hidden
            changed = True
    return feed if changed else None


def samples(graph: Graph, rng: np.random.Generator) -> list[Feed]:
    """One whose masks hide nothing, and another with padding if the model has a mask for that."""
    first, second = draw(graph, rng), padded(graph, draw(graph, rng))
    return [first, second] if second else [first]


def answered(graph: Graph, answer: Answer) -> Iterator[tuple[Feed, list[Array]]]:
    """Seeded samples to prove a change on, with their answers. A model need not accept them."""
    rng = np.random.default_rng(_PROOF_SEED)
    for feed in (feed for _ in range(2) for feed in samples(graph, rng)):
        try:
            with runtime.failing_as("failed", ""):
                outputs = answer(feed)
        except CellError:
            continue
        yield feed, outputs


def _draw(graph: Graph, name: str, rng: np.random.Generator, shown: float | None) -> Array:
    tensor = graph.tensor(name)
    shape, dtype = tensor.shape or (), np.dtype(tensor.dtype)
    values: Array
    if shown is not None:
        values = np.full(shape, shown)
    elif dtype.kind == "b" and tensor.elements == 1:
        values = np.ones(shape)
    elif dtype.kind == "b":
        values = rng.random(shape) < 0.5
    elif dtype.kind not in "iu":
        values = rng.standard_normal(shape, np.float32)
    elif (rows := _table_rows(graph, name)) is not None:
        values = rng.integers(0, min(rows, np.iinfo(dtype).max), shape)
    elif dtype.itemsize <= 2:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    else:
        # Small and positive: safe as a count, a length or a divisor.
        values = rng.integers(1, 4, shape)
    return np.asarray(values, dtype)


def _table_rows(graph: Graph, name: str) -> int | None:
    """The size of the smallest table that an input is an index into."""
    sizes = []
    for node, position in flow.uses(graph, name):
        if node.op_type.startswith("Gather") and position == 1:
            shape, axis = graph.tensor(node.input[0]).shape, attribute(node, "axis", 0)
            sizes.append(shape[axis] if shape else 1)
        elif node.op_type.endswith("EmbedLayerNormalization") and position in _EMBEDDING_TABLES:
            sizes.append((graph.tensor(node.input[_EMBEDDING_TABLES[position]]).shape or [1])[0])
    return min(sizes, default=None)
