"""Convert a model to another opset, with repairs where onnx's converter stops or is wrong."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper, version_converter

from npubench.models.graph import tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.files import all_graphs, all_nodes
from npubench.models.graph.view import Graph, attribute, opset

# Before this opset, a softmax took all axes from `axis` on.
_SOFTMAX_OF_ONE_AXIS = 13
_FOREIGN = "npubench.foreign"

# As `Builder.op`, for a node that goes before the one being repaired.
Add = Callable[..., str]
# It changes the node in place.
_Repair = Callable[[onnx.NodeProto, Graph, Add], None]


def converted(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    """A copy in another opset. onnx raises where it can't convert an operator."""
    old, model = opset(model), copy.deepcopy(model)
    if old < _SOFTMAX_OF_ONE_AXIS <= version:
        _mark_last_axes(model)
    model = _by_onnx(model, version)
    if old < 21 <= version:
        repair(model, "GroupNormalization", _scaled_by_channel)
    if old < 10:
        for op_type, change in _EXPERIMENTAL.items():
            repair(model, op_type, change)
    if old == 10:
        repair(model, "Resize", _rounded_by_direction)
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, True)
    tidy.name_nodes(model)
    return model


def _mark_last_axes(model: onnx.ModelProto) -> None:
    """Write a softmax's last axis as -1, which the converter takes as it is.

    It can't tell most ranks, and otherwise flattens the tensor first: twice the time on an NPU.
    """
    graph = Graph(model)
    for node in (node for node in graph.nodes if node.op_type in ("Softmax", "LogSoftmax")):
        if attribute(node, "axis", 1) == len(graph.tensor(node.input[0]).shape or ()) - 1:
            del node.attribute[:]
            node.attribute.append(helper.make_attribute("axis", -1))


def _by_onnx(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    nodes = all_nodes(model.graph)
    for node in (node for node in nodes if not node.domain):
        if node.op_type == "MeanVarianceNormalization" and not node.attribute:
            # onnx can't infer its shape without the default axes.
            node.attribute.append(helper.make_attribute("axes", [0, 2, 3]))
        # The converter stops at what only the runtime has, such as LayerNormalization before 17.
        dropped = attribute(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
        if dropped or not onnx.defs.has(node.op_type, opset(model)):
            node.domain = _FOREIGN
    missing = {node.domain for node in nodes} - {"", *(o.domain for o in model.opset_import)}
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(missing))
    result = version_converter.convert_version(model, version)
    for node in all_nodes(result.graph):
        if node.domain == _FOREIGN:
            node.domain = ""
    tidy.keep(result.opset_import, lambda entry: entry.domain != _FOREIGN)
    return result


def repair(model: onnx.ModelProto, op_type: str, change: _Repair) -> None:
    graph = Graph(model)
    for body in list(all_graphs(model.graph)):
        for index, node in reversed(list(enumerate(body.node))):
            if node.op_type == op_type and not node.domain:
                change(node, graph, _adder(Builder(body, at=index), node.output[0]))


def _adder(builder: Builder, stem: str) -> Add:
    names = (f"{stem}/converted_{number}" for number in itertools.count())

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        return builder.op(op_type, *inputs, name="", outputs=[next(names)], **attributes)

    return add


def constant(add: Add, values: ArrayLike) -> str:
    return add("Constant", value=numpy_helper.from_array(np.asarray(values)))


def _scaled_by_channel(node: onnx.NodeProto, _: Graph, add: Add) -> None:
    """The scale and the bias had a value for each group, and now need one for each channel."""
    channels = add("Shape", node.input[0], start=1, end=2)
    group_size = add("Div", channels, constant(add, [attribute(node, "num_groups")]))
    for place in (1, 2):
        column = add("Unsqueeze", node.input[place], constant(add, [1]))
        node.input[place] = add("Reshape", add("Expand", column, group_size), channels)


def _as_arithmetic(node: onnx.NodeProto, _: Graph, add: Add) -> None:
    factor = attribute(node, "alpha" if node.op_type == "Affine" else "scale", 1)
    offset = np.array(attribute(node, "beta", 0), np.float32)
    if bias := attribute(node, "bias"):
        offset = np.array(bias, np.float32).reshape(-1, 1, 1)
    product = add("Mul", node.input[0], constant(add, np.float32(factor)))
    node.op_type, node.input[:] = "Add", [product, constant(add, offset)]
    del node.attribute[:]


def _crop_as_slice(node: onnx.NodeProto, _: Graph, add: Add) -> None:
    left, top, right, bottom = attribute(node, "border")
    ends = [-margin or np.iinfo(np.int32).max for margin in (bottom, right)]
    if size := attribute(node, "scale"):
        ends = [top + size[0], left + size[1]]
    node.op_type = "Slice"
    node.input.extend(constant(add, np.array(row, np.int64)) for row in ([top, left], ends, [2, 3]))
    del node.attribute[:]


def _as_slice(node: onnx.NodeProto, *_: object) -> None:
    node.op_type = "Slice"


def _rounded_by_direction(node: onnx.NodeProto, graph: Graph, add: Add) -> None:
    """`nearest` rounded up on an axis that shrinks, and down on one that grows.

    A node now rounds one way only, and the converter has it round down.
    """
    source, _, scales = node.input
    before, after = graph.tensor(source).shape, graph.tensor(node.output[0]).shape
    none_shrinks = before and after and all(np.less_equal(before, after))
    if attribute(node, "mode", "nearest") != "nearest" or none_shrinks:
        return
    if scales in graph.stored and numpy_helper.to_array(graph.stored[scales]).max() <= 1:
        next(entry for entry in node.attribute if entry.name == "nearest_mode").s = b"ceil"
        return
    unit = constant(add, np.ones(1, np.float32))
    node.input[0] = add(
        "Resize",
        *(source, "", add("Min", scales, unit)),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil",
    )
    node.input[2] = add("Max", scales, unit)


# Early exporters wrote these. The runtime has them only below opset 10.
_EXPERIMENTAL: dict[str, _Repair] = {
    **dict.fromkeys(("Affine", "ImageScaler", "Scale"), _as_arithmetic),
    "Crop": _crop_as_slice,
    "DynamicSlice": _as_slice,
}
