"""Find the operator from which a graph's shapes are unknown before a run."""

import onnx

from npubench.models.graph.view import MEASURES, Graph, reads

# The size of their output depends on the values of any input.
_COUNTING = ("NonZero", "NonMaxSuppression", "Unique", "Compress", "Range", "ConstantOfShape")
# For these, on the values of every input but the first.
_SIZED = (
    "Reshape",
    "Expand",
    "Tile",
    "TopK",
    "Slice",
    "Pad",
    "Resize",
    "Upsample",
    "OneHot",
    "Split",
)
# A tensor no larger than this may be a shape, or part of one.
_LONGEST_SHAPE = 16


def roots(graph: Graph) -> dict[str, tuple[onnx.NodeProto, bool]]:
    """For each node that unknown shapes reach: their source, and whether the data sets its size."""
    from_data = set(graph.inputs)
    # With its position, since the last of several sources is the nearest.
    source_of: dict[str, tuple[int, bool]] = {}
    found = {}
    for position, node in enumerate(graph.nodes):
        inputs, outputs = reads(node), [name for name in node.output if name]
        if node.op_type not in MEASURES and not from_data.isdisjoint(inputs):
            from_data.update(outputs)
        source = max((source_of[name] for name in inputs if name in source_of), default=None)
        if any(graph.tensor(name).shape is None for name in outputs):
            sizes = inputs if node.op_type in _COUNTING else node.input[1:]
            by_data = node.op_type in (*_COUNTING, *_SIZED) and not from_data.isdisjoint(sizes)
            if by_data or source is None:
                source = position, by_data
        if source is not None:
            found[node.name] = graph.nodes[source[0]], source[1]
            for name in outputs:
                if (graph.tensor(name).elements or 0) <= _LONGEST_SHAPE:
                    source_of[name] = source
    return found
