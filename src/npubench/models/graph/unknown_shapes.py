"""Find the operator from which a graph's shapes are unknown before a run."""

from collections.abc import Container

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


def follows_data(graph: Graph) -> bool:
    """Whether the inputs' values decide a size, a branch or the length of a loop."""
    if any(node.op_type in ("If", "Loop") for node in graph.operators):
        return True
    return bool(roots(graph, {node.name for node in graph.nodes}, ()))


def roots(
    graph: Graph, refused: Container[str], unshaped: Container[str]
) -> dict[str, tuple[onnx.NodeProto, bool]]:
    """For each node that unknown shapes stop: their source, and whether the data sets its size.

    `refused` names the nodes that a device did not take, and `unshaped` those of them that it
    refused for an unknown shape.
    """
    from_data = set(graph.inputs)
    # A source that the data sizes counts for more than one that only lacks inference, and a later
    # source for more than an earlier one.
    source_of: dict[str, tuple[bool, int]] = {}
    stopped = {}
    for position, node in enumerate(graph.nodes):
        inputs = reads(node)
        if node.op_type not in MEASURES and not from_data.isdisjoint(inputs):
            from_data.update(node.output)
        source = max((source_of[name] for name in inputs if name in source_of), default=None)
        sets_sizes = node.name in refused and node.op_type in (*_COUNTING, *_SIZED)
        sizes = node.input[1:] if node.op_type in _SIZED else node.input
        if sets_sizes and not from_data.isdisjoint(sizes):
            source = True, position
        elif source is None and node.name in unshaped:
            source = False, position
        if source is not None:
            source_of |= dict.fromkeys(node.output, source)
            if node.name in unshaped or (sets_sizes and source[0]):
                stopped[node.name] = graph.nodes[source[1]], source[0]
    return stopped
