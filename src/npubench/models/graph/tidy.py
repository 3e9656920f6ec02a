"""Names, recorded shapes and unused nodes, tidied in place. All else keeps its bytes."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import onnx

from npubench.models.graph.files import all_graphs, all_nodes
from npubench.models.graph.view import Graph, reads


def name_nodes(model: onnx.ModelProto) -> None:
    """Give every node a name of its own: runtimes report placement and time by name alone."""
    nodes = all_nodes(model.graph)
    taken = {node.name for node in nodes}
    seen = {""}
    for index, node in enumerate(nodes):
        if node.name in seen:
            node.name = f"{node.name or node.op_type}_{index}"
            while node.name in taken:
                node.name += "_"
        seen.add(node.name)


def rename(model: onnx.ModelProto, names: Mapping[str, str]) -> None:
    """Rename tensors wherever a node reads or writes them."""
    for graph in all_graphs(model.graph):
        for node in graph.node:
            for side in (node.input, node.output):
                side[:] = [names.get(name, name) for name in side]
        forget_shapes(graph, names)


def forget_sizes(model: onnx.ModelProto) -> None:
    """Drop every recorded size but the inputs', in the bodies of branches too."""
    for graph in all_graphs(model.graph):
        del graph.value_info[:]
        for value in graph.output:
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()


def keep(items: Any, wanted: Callable[[Any], bool]) -> None:
    """Filter one of a graph's lists in place."""
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]


def forget_shapes(graph: onnx.GraphProto, names: Collection[str]) -> None:
    keep(graph.value_info, lambda value: value.name not in names)


def drop_unused(model: onnx.ModelProto) -> None:
    """Remove all that no output depends on."""
    graph, body = Graph(model), model.graph
    used = {*graph.outputs, *graph.producer, *(name for n in graph.nodes for name in reads(n))}
    keep(body.node, lambda node: not used.isdisjoint(node.output))
    for items in (body.input, body.initializer, body.value_info):
        keep(items, lambda item: item.name in used)
