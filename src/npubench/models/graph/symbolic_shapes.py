"""Follow the shape arithmetic of exported transformers, which onnx's own inference loses.

onnx-shape-inference does that. It lacks some of ONNX Runtime's own operators, and is wrong about
some quantized ones, so those are inferred as the standard operators that they mirror.
"""

import functools

import onnx
import onnx_ir as ir
from onnx_shape_inference import ShapeInferenceContext, infer_symbolic_shapes, registry

from npubench.models.graph.nodes import operand, optional, setting, shape_of

_DOMAIN, _OPSET = "com.microsoft", 21
# The standard operator, the positions of its operands, and that of an input with the result's type.
_MIRRORED = {
    "DynamicQuantizeLSTM": ("LSTM", (0, 1, 2), 0),
    "DynamicQuantizeMatMul": ("MatMul", (0, 1), 0),
    "FusedConv": ("Conv", (0, 1), 0),
    "FusedGemm": ("Gemm", (0, 1), 0),
    "GatherBlockQuantized": ("Gather", (0, 1), 2),
    "MatMulIntegerToFloat": ("MatMul", (0, 1), 2),
    "NhwcMaxPool": ("MaxPool", (0,), 0),
    "QGemm": ("Gemm", (0, 3), 8),
    "QLinearAveragePool": ("AveragePool", (0,), 0),
    "QLinearConv": ("Conv", (0, 3), 7),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,), 0),
}


def inferred(model: onnx.ModelProto) -> onnx.GraphProto:
    _register()
    result = infer_symbolic_shapes(ir.from_proto(model), warn_on_missing=False)
    graph: onnx.GraphProto = ir.to_proto(result).graph
    return graph


@functools.cache
def _register() -> None:
    # The library's own entries go first, so that these replace them.
    registry.collect()
    for op_type in _MIRRORED:
        registry.register(_DOMAIN, op_type)(_as_mirrored)
    registry.register(_DOMAIN, "MatMulBnb4")(registry.get(_DOMAIN, "MatMulNBits", 1))
    registry.register(_DOMAIN, "QEmbedLayerNormalization")(_embedded)


def _embedded(context: ShapeInferenceContext, node: ir.Node) -> None:
    registry.get(_DOMAIN, "EmbedLayerNormalization", 1)(context, node)
    # And not the type of its table.
    node.outputs[0].dtype = ir.DataType.FLOAT


def _as_mirrored(context: ShapeInferenceContext, node: ir.Node) -> None:
    op_type, positions, typed = _MIRRORED[node.op_type]
    given = [operand(node, position).shape for position in positions]
    if any(shape is None or not shape.is_static() for shape in given):
        return
    shapes = [list(shape_of(node.inputs[position])) for position in positions]
    channels_last = setting(node, "channels_last") or node.op_type.startswith("Nhwc")
    if channels_last:
        shapes[0].insert(1, shapes[0].pop())
    schema = onnx.defs.get_schema(op_type, _OPSET)
    attributes = {name: a.value for name, a in node.attributes.items() if name in schema.attributes}
    types = [onnx.TensorProto.FLOAT] * len(shapes)
    if op_type == "Gather":
        types[1], attributes["axis"] = onnx.TensorProto.INT64, setting(node, "gather_axis", 0)
        if operand(node).dtype == ir.DataType.UINT8:
            shapes[0][-1] *= 8 // setting(node, "bits", 4)
    inputs = {
        f"input_{index}": onnx.helper.make_tensor_type_proto(*pair)
        for index, pair in enumerate(zip(types, shapes, strict=True))
    }
    outputs = [f"output_{index}" for index in range(len(node.outputs))]
    mirror = onnx.helper.make_node(op_type, list(inputs), outputs, **attributes)
    results = onnx.shape_inference.infer_node_outputs(schema, mirror, inputs)
    typed_input = optional(node, typed)
    for value, name in zip(node.outputs, outputs, strict=True):
        sizes = [dim.dim_value for dim in results[name].tensor_type.shape.dim]
        if channels_last:
            sizes.append(sizes.pop(1))
        dtype = typed_input.dtype if typed_input else ir.DataType.FLOAT
        context.set_shape_and_dtype(value, ir.Shape(sizes), dtype)
