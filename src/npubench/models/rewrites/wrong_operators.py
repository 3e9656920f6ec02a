"""Operators that an NPU takes but gets wrong, written with others that it gets right.

Each fault was seen on an emulator. docs/accuracy.md lists them.
"""

from collections.abc import Callable

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from npubench.models import runtime
from npubench.models.graph.builder import Builder
from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, number, operand, optional, setting, shape_of
from npubench.models.runtime import Array

# Below this, Exp leaves the normal numbers of fp32 too.
_LEAST_EXPONENT = -87.0
_MOST_FACTORS = 16


def replace_wrong(editor: Editor) -> None:
    if editor.opset < 13:
        return
    for node in editor.nodes(*_EQUIVALENTS):
        is_known = not node.domain and all(value.dtype for value in node.inputs if value)
        if is_known and (result := _EQUIVALENTS[node.op_type](editor, node)):
            editor.replace(node.outputs[0], result)


def _like(value: ir.Value, scalar: float) -> Array:
    assert value.dtype
    return np.array(scalar, value.dtype.numpy())


def _is_float(value: ir.Value) -> bool:
    return bool(value.dtype and value.dtype.is_floating_point())


def _is_signed(value: ir.Value) -> bool:
    return value.dtype in (ir.DataType.INT32, ir.DataType.INT64)


def _power(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Pow(-0, 2) is -4, and fp16 rounds any tiny negative number to -0."""
    x, exponent = operand(node), number(node.inputs[1])
    if shape_of(x) == shape_of(node.outputs[0]):
        if exponent in range(1, _MOST_FACTORS + 1):
            return _multiplied(editor, x, int(exponent))
        if exponent == 0.5 and _is_float(x):
            return editor.op("Sqrt", x)
    if exponent <= 0 or constant(x) is not None or not _is_float(x):
        return None
    without_sign = editor.op("Where", editor.op("Equal", x, 0.0), 0.0, x)
    return editor.again(node, [without_sign, node.inputs[1]])


def _multiplied(editor: Editor, x: ir.Value, count: int) -> ir.Value:
    if count == 1:
        return x
    half = _multiplied(editor, x, count // 2)
    square = editor.op("Mul", half, half)
    return editor.op("Mul", square, x) if count % 2 else square


def _modulo(editor: Editor, node: ir.Node) -> ir.Value | None:
    """It is computed in fp16, while Div, Mul and Sub are exact up to 2 ** 24."""
    x, divisor = operand(node), operand(node, 1)
    if not _is_signed(x):
        return None
    # Div rounds towards 0, so this has the sign of x.
    rest = editor.op("Sub", x, editor.op("Mul", editor.op("Div", x, divisor), divisor))
    if setting(node, "fmod"):
        return rest
    sign = editor.op("Min", editor.op("Max", divisor, _like(x, -1)), _like(x, 1))
    differs = editor.op("Less", editor.op("Mul", rest, sign), _like(x, 0))
    return editor.op("Where", differs, editor.op("Add", rest, divisor), rest)


def _cast(editor: Editor, node: ir.Node) -> ir.Value | None:
    """A negative integer becomes false."""
    if setting(node, "to") != ir.DataType.BOOL or not _is_signed(x := operand(node)):
        return None
    return editor.op("Not", editor.op("Equal", x, _like(x, 0)))


def _from_the_end(editor: Editor, indices: ir.Value, length: float) -> ir.Value | None:
    """A negative index gives 0, where it should count from the end."""
    if not length > 0 or constant(indices) is not None or not _is_signed(indices):
        return None
    zero, end = _like(indices, 0), _like(indices, length)
    wrapped = editor.op("Add", indices, end)
    # One that lies before the start must stay outside.
    wrapped = editor.op("Where", editor.op("Less", wrapped, zero), end, wrapped)
    return editor.op("Where", editor.op("Less", indices, zero), wrapped, indices)


def _gather_elements(editor: Editor, node: ir.Node) -> ir.Value | None:
    shape = shape_of(x := operand(node))
    indices = _from_the_end(
        editor, operand(node, 1), shape[setting(node, "axis", 0)] if shape else 0
    )
    return indices and editor.again(node, [x, indices])


def _one_hot(editor: Editor, node: ir.Node) -> ir.Value | None:
    indices = _from_the_end(editor, operand(node), number(node.inputs[1]))
    return indices and editor.again(node, [indices, *node.inputs[1:]])


def _exp(editor: Editor, x: ir.Value) -> ir.Value:
    """Below -88 it can be any number, as at the masked scores of a spelled-out softmax."""
    return editor.op("Exp", editor.op("Max", x, _LEAST_EXPONENT))


def _softplus(editor: Editor, node: ir.Node) -> ir.Value:
    """It is wrong after a convolution, and coarse elsewhere."""
    x = operand(node)
    tail = _exp(editor, editor.op("Neg", editor.op("Abs", x)))
    return editor.op("Add", editor.op("Relu", x), editor.op("Log", editor.op("Add", tail, 1.0)))


def _average_pool(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Windows that reach past an edge are divided by the wrong count. A convolution sums them."""
    x, kernel = operand(node), list(setting(node, "kernel_shape"))
    shape, result = shape_of(x), shape_of(node.outputs[0])
    if not shape or not result or len(kernel) > 2 or {*setting(node, "dilations", [1])} != {1}:
        return None
    strides = list(setting(node, "strides", [1] * len(kernel)))
    overhang = np.maximum((np.array(result[2:]) - 1) * strides + kernel - shape[2:], 0)
    before = {"SAME_UPPER": overhang // 2, "SAME_LOWER": overhang - overhang // 2}.get(
        setting(node, "auto_pad"), np.array(setting(node, "pads", [0] * len(kernel))[: len(kernel)])
    )
    pads = [*before.tolist(), *np.maximum(overhang - before, 0).tolist()]
    if not any(pads):
        return None
    weights = np.full((shape[1], 1, *kernel), _like(x, 1 / np.prod(kernel)))
    mean = editor.op("Conv", x, weights, group=shape[1], strides=strides, pads=pads)
    ones, conv = np.ones(shape, weights.dtype), mean.producer()
    assert conv
    pooled, convolved = (_on_cpu(editor, own)(ones)[:1, :1] for own in (node, conv))
    if not convolved.all():
        return None
    factors = pooled / convolved
    return mean if np.allclose(factors, 1) else editor.op("Mul", mean, factors)


def _pad(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Edges that it should repeat can hold any number."""
    shape, pads = shape_of(x := operand(node)), constant(node.inputs[1])
    axes = constant(given) if (given := optional(node, 3)) else np.arange(len(shape))
    if setting(node, "mode") != "edge" or not shape or pads is None or axes is None:
        return None
    for axis, before, after in zip(axes.tolist(), *pads.reshape(2, -1), strict=True):
        if before or after:
            kept = np.arange(-before, shape[axis] + after).clip(0, shape[axis] - 1)
            x = editor.op("Gather", x, kept, axis=axis)
    return x


def _conv_transpose(editor: Editor, node: ir.Node) -> ir.Value | None:
    """Where the output reaches past the last window, it holds whatever was in memory."""
    shape, result = shape_of(operand(node))[2:], shape_of(node.outputs[0])[2:]
    weights, is_dilated = constant(node.inputs[1]), {*setting(node, "dilations", [1])} != {1}
    if weights is None or not shape or not result or is_dilated:
        return None
    covered = (np.array(shape) - 1) * setting(node, "strides", 1) + weights.shape[2:]
    before = np.array(setting(node, "pads", [0] * len(shape))[: len(shape)])
    beyond = before + result - covered
    pads_itself = setting(node, "output_shape") and (beyond.min() < 0 or before.any())
    if beyond.max() <= 0 or pads_itself or setting(node, "auto_pad", "NOTSET") != "NOTSET":
        return None
    wider = np.pad(weights, [(0, 0), (0, 0), *((0, count) for count in beyond.clip(0))])
    kept = {name: own for name, own in node.attributes.items() if name in ("group", "strides")}
    pads = [*before.tolist(), *(-beyond).clip(0).tolist()]
    return editor.op("ConvTranspose", node.inputs[0], wider, *node.inputs[2:], pads=pads, **kept)


def _resize(editor: Editor, node: ir.Node) -> ir.Value | None:
    """The device derives the scales from the sizes, and has its own way to round a position."""
    x, mode = operand(node), setting(node, "mode", "nearest")
    shape, result = shape_of(x), shape_of(node.outputs[0])
    crops = setting(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    is_fixed = shape and result and all(constant(v) is not None for v in node.inputs[1:] if v)
    if not is_fixed or crops or mode == "cubic" or setting(node, "antialias"):
        return None
    if x.dtype != ir.DataType.FLOAT or (mode == "linear" and _is_stretched_evenly(node)):
        return None
    resize, positions = _on_cpu(editor, node), {}
    # Resizing the indices along an axis shows where each value of the result comes from.
    for axis, indices in enumerate(np.indices(shape, np.float32, sparse=True)):
        line = tuple(slice(None) if other == axis else 0 for other in range(len(shape)))
        own = resize(np.broadcast_to(indices, shape).copy())[line]
        if len(own) != indices.size or not np.allclose(own, indices.ravel(), 0, 1e-4):
            positions[axis] = own
    repeated = (np.arange(shape[axis]).repeat(result[axis] // shape[axis]) for axis in positions)
    if mode == "nearest" and all(map(np.array_equal, positions.values(), repeated)):
        return None
    for axis, own in positions.items():
        x = _interpolated(editor, x, axis, own.clip(0, shape[axis] - 1), len(shape))
    return x


def _is_stretched_evenly(resize: ir.Node) -> bool:
    """Whether each scale is the ratio of the sizes."""
    before, after = np.array(shape_of(operand(resize))), np.array(shape_of(resize.outputs[0]))
    if ((after == 1) & (before > 1)).any():
        return False
    if (scales := constant(optional(resize, 2))) is None or not scales.size:
        return bool(setting(resize, "keep_aspect_ratio_policy", "stretch") == "stretch")
    return np.allclose((after / before)[list(setting(resize, "axes", range(len(after))))], scales)


def _interpolated(editor: Editor, x: ir.Value, axis: int, positions: Array, rank: int) -> ir.Value:
    below, above = np.floor(positions), np.ceil(positions)
    first = editor.op("Gather", x, below.astype(np.int64), axis=axis)
    if np.array_equal(below, above):
        return first
    step = editor.op("Sub", editor.op("Gather", x, above.astype(np.int64), axis=axis), first)
    shares = (positions - below).reshape(-1, *[1] * (rank - 1 - axis))
    return editor.op("Add", first, editor.op("Mul", step, shares))


def _on_cpu(editor: Editor, node: ir.Node) -> Callable[[Array], Array]:
    """The node as a function of its first input. Its other inputs are constants."""
    builder, dtype = Builder(onnx.GraphProto(name="node")), _like(operand(node), 0).dtype.name
    others = ("" if array is None else array for array in map(constant, node.inputs[1:]))
    builder.output(builder.op(node.op_type, builder.input("x", None, dtype), *others), None, dtype)
    builder.graph.node[0].attribute.extend(ir.serde.serialize_node(node).attribute)
    model = builder.model(editor.opset).SerializeToString()
    session = ort.InferenceSession(model, runtime.literal_options(), [runtime.CPU_PROVIDER])
    return lambda x: runtime.run_once(session, {"x": x})[0]


_EQUIVALENTS: dict[str, Callable[[Editor, ir.Node], ir.Value | None]] = {
    "AveragePool": _average_pool,
    "Cast": _cast,
    "ConvTranspose": _conv_transpose,
    "Exp": lambda editor, node: _exp(editor, operand(node)),
    "GatherElements": _gather_elements,
    "Mod": _modulo,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": _power,
    "Resize": _resize,
    "Softplus": _softplus,
}
