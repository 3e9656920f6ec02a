"""Small changes to a graph that keep its meaning."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import onnx
from onnx import version_converter

from npubench.models.best_effort import best_effort
from npubench.models.graph import opset_repairs
from npubench.models.graph.files import all_graphs
from npubench.models.graph.view import Graph, attribute, reads

# Before this opset, a softmax took all axes from `axis` on.
_SOFTMAX_OF_ONE_AXIS = 13
_FOREIGN = "npubench.foreign"


def opset(model: onnx.ModelProto) -> int:
    return next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), 0)


def with_opset(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    """The model in another opset, or unchanged where onnx can't convert it."""
    with best_effort(f"The conversion to opset {version}"):
        if opset(model) < _SOFTMAX_OF_ONE_AXIS <= version:
            _mark_last_axes(model)
        converted = _converted(model, version)
        opset_repairs.after_conversion(converted, opset(model), version)
        converted.ir_version = onnx.helper.find_min_ir_version_for(converted.opset_import, True)
        name_nodes(converted)
        return converted
    return model


def _converted(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    opset_repairs.before_conversion(copy)
    for node in (node for graph in all_graphs(copy.graph) for node in graph.node):
        if opset_repairs.stops_converter(node, opset(model)):
            node.domain = _FOREIGN
    used = {node.domain for graph in all_graphs(copy.graph) for node in graph.node}
    missing = used - {"", *(entry.domain for entry in copy.opset_import)}
    copy.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in sorted(missing))
    converted = version_converter.convert_version(copy, version)
    for node in (node for graph in all_graphs(converted.graph) for node in graph.node):
        if node.domain == _FOREIGN:
            node.domain = ""
    for entry in [entry for entry in converted.opset_import if entry.domain == _FOREIGN]:
        converted.opset_import.remove(entry)
    return converted


def _mark_last_axes(model: onnx.ModelProto) -> None:
    """Write a softmax's last axis as -1, which the converter takes as it is.

    It can't tell most ranks, and otherwise flattens the tensor first: twice the time on an NPU.
    """
    graph = Graph(model)
    for node in (node for node in graph.nodes if node.op_type in ("Softmax", "LogSoftmax")):
        if attribute(node, "axis", 1) == len(graph.tensor(node.input[0]).shape or ()) - 1:
            del node.attribute[:]
            node.attribute.append(onnx.helper.make_attribute("axis", -1))


def name_nodes(model: onnx.ModelProto) -> None:
    """Give every node a name of its own: runtimes report placement and time by name alone."""
    nodes = [node for graph in all_graphs(model.graph) for node in graph.node]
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
