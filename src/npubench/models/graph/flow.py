"""Follow values through the operators that only move or convert them."""

from collections.abc import Callable, Iterable, Iterator

import onnx

from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph

RESHAPES = frozenset(("Reshape", "Flatten", "Squeeze", "Unsqueeze"))
CONVERSIONS = frozenset(("Cast", "Identity", QUANTIZE, DEQUANTIZE))
MOVES = RESHAPES | CONVERSIONS | {"Expand", "Transpose", "Slice"}


def uses(graph: Graph, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
    """Each operator that works on a tensor's values, and which of its inputs they arrive at."""
    for node in graph.consumers[name]:
        if name in node.input:
            position = list(node.input).index(name)
            if node.op_type in MOVES and position == 0:
                yield from uses(graph, node.output[0])
            else:
                yield node, position


def source(graph: Graph, name: str, through: frozenset[str] = MOVES) -> str:
    """The tensor in which these values first appear."""
    while (node := graph.producer.get(name)) and node.op_type in through:
        name = node.input[0]
    return name


def downstream(
    graph: Graph, names: Iterable[str], through: Callable[[str], bool] = bool
) -> set[str]:
    """The tensors that are computed from these. It goes on only `through` those that pass."""
    reached, pending = set[str](), list(names)
    while pending:
        for node in graph.consumers[pending.pop()]:
            new = [name for name in node.output if name and name not in reached]
            reached.update(new)
            pending += filter(through, new)
    return reached


def origin(graph: Graph, name: str) -> onnx.NodeProto | None:
    """The operator that computes a tensor's values. None for an input or a constant."""
    return graph.producer.get(source(graph, name))
