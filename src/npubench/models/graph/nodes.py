"""What a rewrite asks of the nodes and values of an `Editor`'s graph."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from npubench.models.runtime import Array

Shape = tuple[int, ...]

# Each value of the output follows from the inputs' values at the same position.
ELEMENTWISE = frozenset(
    (
        *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Where", "PRelu", "Clip", "Cast"),
        *("Relu", "LeakyRelu", "Elu", "Gelu", "Erf", "Sigmoid", "HardSigmoid", "HardSwish"),
        *("Tanh", "Softplus", "Exp", "Log", "Sqrt", "Reciprocal", "Neg", "Abs", "Sin", "Cos"),
        *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "And", "Or", "Not"),
    )
)
# The output holds the first input's values, in the same order.
RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")


def shape_of(value: ir.Value | None) -> Shape:
    """Empty for a scalar, and where any size is unknown."""
    known = value is not None and value.shape is not None and value.shape.is_static()
    return tuple(value.shape.numpy()) if known else ()  # type: ignore[union-attr]


def is_fixed(value: ir.Value | None) -> bool:
    """Whether it is a tensor whose type and sizes are all known."""
    if value is None or not isinstance(value.type, ir.TensorType):
        return False
    return value.shape is not None and value.shape.is_static()


def dtype_of(value: ir.Value | None) -> np.dtype:
    """Of a value that `is_fixed`."""
    assert value is not None and value.dtype is not None
    return value.dtype.numpy()


def is_float(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_floating_point()


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def number(value: ir.Value | None) -> float:
    """NaN, unless it is one constant number."""
    array = constant(value)
    return float(array.item()) if array is not None and array.size == 1 else math.nan


def stored(value: ir.Value | None) -> Array | None:
    """A constant, or the integers behind it in a quantized model."""
    encoded = producer(value, "DequantizeLinear")
    return constant(operand(encoded) if encoded else value)


def operand(node: ir.Node, position: int = 0) -> ir.Value:
    """An input that the operator requires."""
    value = node.inputs[position]
    assert value is not None
    return value


def optional(node: ir.Node, position: int) -> ir.Value | None:
    """An input that may be left out."""
    return node.inputs[position] if position < len(node.inputs) else None


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def only_user(value: ir.Value, *op_types: str) -> ir.Node | None:
    users = value.consumers()
    return users[0] if len(users) == 1 and users[0].op_type in op_types else None


def setting(node: ir.Node, name: str, default: Any = None) -> Any:
    """An attribute's value."""
    return node.attributes[name].value if name in node.attributes else default


def has_bodies(node: ir.Node) -> bool:
    return any(given.type == ir.AttributeType.GRAPH for given in node.attributes.values())


def padding_before(window: ir.Node, axis: int, missing: int) -> int:
    """Along an axis of the image, for a convolution or pool whose windows need `missing` more."""
    by_mode = {"SAME_UPPER": missing // 2, "SAME_LOWER": missing - missing // 2, "VALID": 0}
    given = setting(window, "pads")
    return by_mode.get(setting(window, "auto_pad"), given[axis] if given else 0)


def permutation(transpose: ir.Node) -> list[int]:
    return list(setting(transpose, "perm") or reversed(range(len(shape_of(transpose.outputs[0])))))


def reduced_axes(reduction: ir.Node) -> list[int] | None:
    """The axes that it reduces, counted from the first. None where they are not known."""
    rank, given = len(shape_of(operand(reduction))), optional(reduction, 1)
    axes = setting(reduction, "axes", ()) if given is None else constant(given)
    if axes is None or not rank:
        return None
    if len(axes) or setting(reduction, "noop_with_empty_axes"):
        return [int(axis) % rank for axis in axes]
    return list(range(rank))


def same_cut(shape: Shape, axis: int, other: Shape) -> int | None:
    """The axis of `other` at which a reshape of `shape` starts the values of `axis`."""
    before = math.prod(shape[:axis])
    starts = (i for i, size in enumerate(other) if size > 1 and math.prod(other[:i]) == before)
    return next(starts, None)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
