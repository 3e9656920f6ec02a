"""Keep the meaning of the operators that onnx's version converter stops at, or gets wrong.

Each repair changes a node in place, and returns the nodes to put before it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from npubench.models.graph.files import all_graphs
from npubench.models.graph.view import Graph, attribute

Repair = Callable[[onnx.NodeProto, Graph], list[onnx.NodeProto]]


def before_conversion(model: onnx.ModelProto) -> None:
    _apply(model, "MeanVarianceNormalization", _with_default_axes)


def stops_converter(node: onnx.NodeProto, opset: int) -> bool:
    """Whether it is no standard operator in its opset, though the runtime has it in later ones.

    An example is LayerNormalization, which became standard only in opset 17.
    """
    dropped = attribute(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    return not node.domain and (dropped or not onnx.defs.has(node.op_type, opset))


def after_conversion(model: onnx.ModelProto, old_opset: int, new_opset: int) -> None:
    if old_opset < 21 <= new_opset:
        _apply(model, "GroupNormalization", _scaled_by_channel)
    if old_opset < 10:
        _apply(model, "ImageScaler", _as_arithmetic)
    if old_opset == 10:
        _apply(model, "Resize", _rounded_by_direction)


def _apply(model: onnx.ModelProto, op_type: str, repair: Repair) -> None:
    graph = Graph(model)
    for body in list(all_graphs(model.graph)):
        for index, node in reversed(list(enumerate(body.node))):
            if node.op_type == op_type and not node.domain:
                for added in reversed(repair(node, graph)):
                    body.node.insert(index, added)


def _with_default_axes(node: onnx.NodeProto, _: Graph) -> list[onnx.NodeProto]:
    """onnx can't infer its shape without them."""
    if not node.attribute:
        node.attribute.append(helper.make_attribute("axes", [0, 2, 3]))
    return []


def _scaled_by_channel(node: onnx.NodeProto, _: Graph) -> list[onnx.NodeProto]:
    """The scale and the bias had a value for each group, and now need one for each channel."""
    added = _Added(node)
    channels = added.node("Shape", node.input[0], start=1, end=2)
    group_size = added.node("Div", channels, added.constant([attribute(node, "num_groups")]))
    for place in (1, 2):
        column = added.node("Unsqueeze", node.input[place], added.constant([1]))
        node.input[place] = added.node(
            "Reshape", added.node("Expand", column, group_size), channels
        )
    return added.nodes


def _as_arithmetic(node: onnx.NodeProto, _: Graph) -> list[onnx.NodeProto]:
    """It was an experimental operator, with which early image models begin."""
    added = _Added(node)
    scale = added.constant(np.float32(attribute(node, "scale", 1)))
    bias = added.constant(np.array(attribute(node, "bias", 0), np.float32).reshape(-1, 1, 1))
    node.op_type, node.input[:] = "Add", [added.node("Mul", node.input[0], scale), bias]
    del node.attribute[:]
    return added.nodes


def _rounded_by_direction(node: onnx.NodeProto, graph: Graph) -> list[onnx.NodeProto]:
    """`nearest` rounded up on an axis that shrinks, and down on one that grows.

    A node now rounds one way only, and the converter has it round down.
    """
    source, _, scales = node.input
    before, after = graph.tensor(source).shape, graph.tensor(node.output[0]).shape
    none_shrinks = before and after and all(np.less_equal(before, after))
    if attribute(node, "mode", "nearest") != "nearest" or none_shrinks:
        return []
    if scales in graph.stored and numpy_helper.to_array(graph.stored[scales]).max() <= 1:
        next(one for one in node.attribute if one.name == "nearest_mode").s = b"ceil"
        return []
    added = _Added(node)
    one = added.constant(np.ones(1, np.float32))
    node.input[0] = added.node(
        "Resize",
        *(source, "", added.node("Min", scales, one)),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil",
    )
    node.input[2] = added.node("Max", scales, one)
    return added.nodes


class _Added:
    """New nodes, whose outputs are named after that of the node which they serve."""

    def __init__(self, served: onnx.NodeProto) -> None:
        self._prefix = f"{served.output[0]}/converted"
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"{self._prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(values)))
