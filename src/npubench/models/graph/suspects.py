"""The operators that may make a graph slow, each with the small models that tell what it costs.

A compiler estimates only whole graphs. A product can be compiled alone. A light operator alone
would mostly pay for its own inputs and outputs, and would hide what it does to its neighbours. So
it is compiled between the products on either side of it, and then those are compiled without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import onnx

from npubench.grouping import grouped
from npubench.models.graph import tidy
from npubench.models.graph.macs import node_macs
from npubench.models.graph.products import is_product
from npubench.models.graph.segments import Segments
from npubench.models.graph.view import Graph

_MOST_PRODUCTS, _MOST_OTHERS = 14, 10
# A compiler merges these into their neighbours.
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
# How many operators a neighbourhood may reach to either side.
_REACH = 20
# Touching a value in memory may take as long as this many MACs.
_MACS_PER_VALUE = 500
# A convolution with more work may take as long to compile as all the other suspects.
_HEAVY_WORK = 1.6e9


@dataclass(frozen=True)
class Suspect:
    """Operators that are alike in type, shapes and attributes, as a network's layers are."""

    nodes: list[onnx.NodeProto]
    # Of one of them: its MACs, and the values that it reads and writes, without the weights.
    macs: int
    values: int
    # What to compile for the first, as positions in `graph.operators`.
    segment: range
    # The outputs of those to leave out of it, each with the input that takes its place.
    bypassed: dict[str, str]


def suspects(graph: Graph) -> Iterator[Suspect]:
    """The products and then the others, each with the most work first. Heavy ones come last."""
    position = {node.output[0]: index for index, node in enumerate(graph.operators)}

    computing = (node for node in graph.operators if node.op_type not in _RESHAPES)
    groups = grouped(computing, lambda n: (n.op_type, graph.signature(n), str(n.attribute)))
    groups.sort(key=lambda nodes: len(nodes) * _work(graph, nodes[0]), reverse=True)
    products = [nodes for nodes in groups if is_product(nodes[0].op_type)]
    others = [nodes for nodes in groups if not is_product(nodes[0].op_type)]
    chosen = (*products[:_MOST_PRODUCTS], *others[:_MOST_OTHERS])
    for nodes in sorted(chosen, key=lambda nodes: _heavy_work(graph, nodes[0])):
        first, index = nodes[0], position[nodes[0].output[0]]
        segment, bypassed = range(index, index + 1), {}
        if _stand_in(graph, first):
            segment = _between_products(graph, position, index)
        if len(segment) > 1:
            # Either of two may be enough to slow the neighbourhood, so its like go with it.
            for node in graph.operators[segment.start : segment.stop]:
                is_alike = graph.tensor(node.output[0]) == graph.tensor(first.output[0])
                if node.op_type == first.op_type and is_alike and (name := _stand_in(graph, node)):
                    bypassed[node.output[0]] = name
        if not _joins_a_product(graph, segment, bypassed):
            macs = node_macs(graph, first) or 0
            yield Suspect(nodes, macs, _values(graph, first), segment, bypassed)


def without(segments: Segments, suspect: Suspect) -> onnx.ModelProto:
    """Its answer is wrong, and only its estimate is of use."""
    model = segments.model(suspect.segment)
    for node in model.graph.node:
        if stand_in := suspect.bypassed.get(node.output[0]):
            node.CopyFrom(onnx.helper.make_node("Identity", [stand_in], node.output, node.name))
    tidy.drop_unused(model)
    return model


def _joins_a_product(graph: Graph, segment: range, bypassed: dict[str, str]) -> bool:
    """Without a residual Add its other branch goes too, and the Add would get that one's cost."""
    inside = {node.output[0] for node in graph.operators[segment.start : segment.stop]}

    def products(name: str) -> set[str]:
        return {n.output[0] for n in graph.ancestors(name) if is_product(n.op_type)} & inside

    return any(products(result) - products(stand_in) for result, stand_in in bypassed.items())


def _values(graph: Graph, node: onnx.NodeProto) -> int:
    return sum(graph.tensor(name).elements or 0 for name in _live(graph, node))


def _work(graph: Graph, node: onnx.NodeProto) -> int:
    return (node_macs(graph, node) or 0) + _MACS_PER_VALUE * _values(graph, node)


def _heavy_work(graph: Graph, node: onnx.NodeProto) -> int:
    """0 unless it is a heavy convolution."""
    work = _work(graph, node)
    return work if "Conv" in node.op_type and work > _HEAVY_WORK else 0


def _live(graph: Graph, node: onnx.NodeProto) -> list[str]:
    return [name for name in (*node.input, *node.output) if name and name not in graph.constants]


def _stand_in(graph: Graph, node: onnx.NodeProto) -> str | None:
    """An input of a light operator that has its output's type and shape."""
    if is_product(node.op_type) or len(node.output) > 1:
        return None
    result = graph.tensor(node.output[0])
    return next((name for name in _live(graph, node)[:-1] if graph.tensor(name) == result), None)


def _between_products(graph: Graph, position: dict[str, int], index: int) -> range:
    operators = graph.operators
    written = {graph.result(name): at for name, at in position.items()}

    def before(at: int) -> int | None:
        given = (name for name in map(graph.source, operators[at].input) if name in written)
        largest = max(given, key=lambda name: graph.tensor(name).nbytes or 0, default=None)
        return None if largest is None else written[largest]

    def after(at: int) -> int | None:
        result, near = graph.result(operators[at].output[0]), operators[at + 1 : at + 1 + _REACH]
        readers = (i for i, n in enumerate(near, at + 1) if result in map(graph.source, n.input))
        return next(readers, None)

    ends = []
    for step in (before, after):
        end = index
        while not is_product(operators[end].op_type):
            if (further := step(end)) is None or abs(further - index) > _REACH:
                break
            if _heavy_work(graph, operators[further]):
                break
            end = further
        ends.append(end)
    return range(ends[0], ends[1] + 1)
