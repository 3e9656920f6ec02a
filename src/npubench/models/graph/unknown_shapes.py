"""Find the operator from which a graph's shapes are unknown before a run."""

from collections.abc import Container

import onnx

from npubench.models.graph import flow
from npubench.models.graph.view import MEASURES, Graph, is_random, reads

# The size of their output depends on the values of any input.
_COUNTING = ("NonZero", "NonMaxSuppression", "Unique", "Compress")
_GENERATING = ("Range", "ConstantOfShape")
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
    return bool(sized_by_data(graph))


def counts(node: onnx.NodeProto) -> bool:
    """Whether it picks from the data, so that the size of its output is how much it found."""
    return node.op_type in _COUNTING


def sizing_operands(node: onnx.NodeProto) -> list[str]:
    """Those whose values decide the size of its output."""
    if node.op_type in (*_COUNTING, *_GENERATING):
        return list(node.input)
    # Their other operands are values to fill in.
    last = 2 if node.op_type in ("Pad", "OneHot") else None
    return node.input[1:last] if node.op_type in _SIZED else []


def sized_by_data(graph: Graph) -> list[onnx.NodeProto]:
    """The nodes at which the inputs' values become a size."""
    from_data = _from_data(graph)
    return [node for node in graph.nodes if not from_data.isdisjoint(sizing_operands(node))]


def sized_with(graph: Graph, root: onnx.NodeProto) -> set[str]:
    """The tensors that a node's open size reaches, up to where shapes are known again."""
    from_data = _from_data(graph)

    def carries(name: str) -> bool:
        return name not in from_data or graph.tensor(name).shape is None

    return {*root.output, *flow.downstream(graph, root.output, carries)}


def _from_data(graph: Graph) -> set[str]:
    """The tensors that depend on the inputs' values or on chance, and not only on shapes."""
    names = set(graph.inputs)
    for node in graph.nodes:
        if is_random(node) or (node.op_type not in MEASURES and not names.isdisjoint(reads(node))):
            names.update(filter(None, node.output))
    return names


def roots(
    graph: Graph, refused: Container[str], unshaped: Container[str]
) -> dict[str, tuple[onnx.NodeProto, bool]]:
    """For each node that unknown shapes stop: their source, and whether the data sets its size.

    `refused` names the nodes that a device did not take, and `unshaped` those of them that it
    refused for an unknown shape.
    """
    by_data = {node.name for node in sized_by_data(graph) if node.name in refused}
    # A source that the data sizes counts for more than one that only lacks inference, and a later
    # source for more than an earlier one.
    source_of: dict[str, tuple[bool, int]] = {}
    stopped = {}
    for position, node in enumerate(graph.nodes):
        source = max((source_of[name] for name in reads(node) if name in source_of), default=None)
        sets_sizes = node.name in refused and sizing_operands(node)
        if node.name in by_data:
            source = True, position
        elif source is None and node.name in unshaped:
            source = False, position
        if source is not None:
            source_of |= dict.fromkeys(node.output, source)
            if node.name in unshaped or (sets_sizes and source[0]):
                stopped[node.name] = graph.nodes[source[1]], source[0]
    return stopped
