"""Random inputs that a model accepts: token ids inside its tables, masks that hide nothing."""

import numpy as np

from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array, Feed

# Operators through which an index reaches its table with its values unchanged.
_PASSES_VALUES = frozenset(
    (
        "Cast",
        "Identity",
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Flatten",
        "Expand",
        "Transpose",
        "Slice",
    )
)
# In Microsoft's fused embedding, the table that each input indexes.
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}


def draw(graph: Graph, rng: np.random.Generator) -> Feed:
    return {name: _draw(graph, name, rng) for name in graph.inputs}


def _draw(graph: Graph, name: str, rng: np.random.Generator) -> Array:
    tensor = graph.tensor(name)
    shape, dtype = tensor.shape or (), np.dtype(tensor.dtype)
    values: Array
    if "mask" in name.lower() or (dtype.kind == "b" and tensor.elements == 1):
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
    pending = [name]
    while pending:
        tensor = pending.pop()
        for node in graph.consumers[tensor]:
            position = list(node.input).index(tensor) if tensor in node.input else None
            if node.op_type in _PASSES_VALUES and position == 0:
                pending.append(node.output[0])
            elif node.op_type.startswith("Gather") and position == 1:
                shape, axis = graph.tensor(node.input[0]).shape, attribute(node, "axis", 0)
                sizes.append(shape[axis] if shape else 1)
            elif node.op_type.endswith("EmbedLayerNormalization") and position in _EMBEDDING_TABLES:
                sizes.append(
                    (graph.tensor(node.input[_EMBEDDING_TABLES[position]]).shape or [1])[0]
                )
    return min(sizes, default=None)
