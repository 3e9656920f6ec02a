"""A simplified model in onnx-ir, with the few edits that the rewrites are written in."""

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import RemoveUnusedNodesPass

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.skim import INLINE_BYTES
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Samples

Shape = tuple[int, ...]
# A list becomes an int64 constant, and a float takes the type of the first typed operand.
Operand = ir.Value | Array | Sequence[int] | float | None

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


class Editor:
    """Only the main graph is edited. `samples` gives inputs of the model as it was read.

    `quantizes` says that a quantizer comes next, and is calibrated on those samples.
    """

    def __init__(self, path: Path, samples: Samples, *, quantizes: bool = False) -> None:
        self.model, self.samples, self._path = ir.load(path), samples, path
        self.quantizes = quantizes
        self.graph = self.model.graph
        self.changed, self.opset = False, self.graph.opset_imports.get("", 1)
        # The inputs and outputs whose channels were moved to the last axis.
        self.channels_last: set[str] = set()
        # The outputs that continue the one before them, and along which axis.
        self.continues: dict[str, int] = {}
        self._values = ir.convenience.create_value_mapping(self.graph)
        self._taken = {*self._values, *(node.name for node in self.graph)}
        self._stem, self._numbers = "", itertools.count()
        self._made: dict[Hashable, ir.Value] = {}
        self.view = Graph(files.read_model(path))
        for name, value in self._values.items():
            if (tensor := self.view.tensor(name)).shape is not None and tensor.dtype != "string":
                value.shape = ir.Shape(tensor.shape)
                value.dtype = ir.DataType.from_numpy(np.dtype(tensor.dtype))

    def nodes(self, *op_types: str) -> Iterator[ir.Node]:
        """Those of these types, or all. New nodes are named after the one that was given last."""
        for node in list(self.graph):
            if not op_types or node.op_type in op_types:
                self._stem = node.name or ""
                yield node

    def op(self, op_type: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        """Add a node. Its output has a type and a shape where onnx can infer them."""
        return self.node(op_type, inputs, attributes).outputs[0]

    def node(
        self, op_type: str, inputs: Sequence[Operand], attributes: Any, outputs: int = 1
    ) -> ir.Node:
        types = (one.dtype for one in inputs if isinstance(one, ir.Value) and one.dtype)
        dtype = next((one for one in types if one.is_floating_point()), None)
        operands = [self._operand(one, dtype or ir.DataType.FLOAT) for one in inputs]
        name = self._new_name(op_type)
        node = ir.node(op_type, operands, attributes, num_outputs=outputs, name=name)
        for index, value in enumerate(node.outputs):
            value.name = f"{name}_output_{index}"
        self.graph.append(node)
        _infer(node, self.opset)
        return node

    def once(self, make: Callable[..., ir.Value], *arguments: Hashable) -> ir.Value:
        """`make(editor, *arguments)`, shared by all callers with the same arguments."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(self, *arguments)
        return self._made[key]

    def again(self, node: ir.Node, inputs: Sequence[Operand], **changed: Any) -> ir.Value:
        """Add a node like this one, with other inputs and perhaps other attributes."""
        copy = self.node(node.op_type, inputs, {**node.attributes, **changed})
        copy.domain, copy.outputs[0].type = node.domain, node.outputs[0].type
        return copy.outputs[0]

    def reshape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        """It undoes earlier reshapes, so that a tensor which lay only between two is dropped."""
        if (array := constant(value)) is not None:
            return self.constant(array.reshape(shape))
        kind = value.type
        while shape_of(value) != tuple(shape) and (node := producer(value, *RESHAPES)):
            value = operand(node)
        if shape_of(value) != tuple(shape):
            value = self.op("Reshape", value, list(shape))
            value.shape, value.type = ir.Shape(shape), kind or value.type
        return value

    def split(self, value: ir.Value, axis: int, sizes: Sequence[int]) -> list[ir.Value]:
        if (array := constant(value)) is not None:
            return list(map(self.constant, np.split(array, np.cumsum(sizes)[:-1], axis)))
        return list(self.node("Split", [value, sizes], {"axis": axis}, len(sizes)).outputs)

    def reduce(self, op_type: str, value: ir.Value, axes: Sequence[int]) -> ir.Value:
        """The reduced axes stay, with size 1."""
        if self.opset >= (13 if op_type == "ReduceSum" else 18):
            return self.op(op_type, value, axes)
        return self.op(op_type, value, axes=axes)

    def constant(self, array: Array) -> ir.Value:
        name = self._new_name("constant")
        value = ir.val(name, const_value=ir.tensor(np.asarray(array, order="C"), name=name))
        self.graph.register_initializer(value)
        return value

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """`new` takes over the uses, the shape and the name, which layer errors are matched by."""
        if new.producer() is None or new.is_graph_output() or new.name in self._values:
            new = self.op("Identity", new)
        if shape_of(old) or not shape_of(new):
            new.shape = old.shape
        new.type = old.type or new.type
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        name, old.name = old.name, self._new_name("replaced")
        new.name, self.changed = name, True

    def session(self) -> ort.InferenceSession:
        """It runs the graph as it now is."""
        self.graph.sort()
        with files.written_beside(ir.to_proto(self.model), self._path) as path:
            return runtime.open_literal(path)

    def save(self, path: Path) -> None:
        """With its weights in a side file, and without the nodes that were replaced."""
        self.graph.sort()
        RemoveUnusedNodesPass()(self.model)
        ir.save(
            self.model, path, external_data=f"{path.name}.data", size_threshold_bytes=INLINE_BYTES
        )

    def _operand(self, given: Operand, dtype: ir.DataType) -> ir.Value | None:
        if given is None or isinstance(given, ir.Value):
            return given
        if isinstance(given, float):
            return self.constant(np.array(given, dtype.numpy()))
        return self.constant(given if isinstance(given, np.ndarray) else np.array(given, np.int64))

    def _new_name(self, kind: str) -> str:
        names = (f"{self._stem}/{kind}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)


def _infer(node: ir.Node, opset: int) -> None:
    given = {value.name or "": value for value in node.inputs if value is not None}
    if not all(value.type for value in given.values()):
        return
    types = {name: ir.serde.serialize_value(value).type for name, value in given.items()}
    sizes = {
        name: ir.serde.serialize_tensor(value.const_value)
        for name, value in given.items()
        if value.const_value is not None and value.dtype == ir.DataType.INT64
    }
    # ONNX Runtime's own operators have no schema in onnx, or that of another operator.
    unknown = onnx.defs.SchemaError, onnx.checker.ValidationError
    with contextlib.suppress(*unknown, onnx.shape_inference.InferenceError):
        schema, proto = onnx.defs.get_schema(node.op_type, opset), ir.serde.serialize_node(node)
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, sizes)
        for value in node.outputs:
            if (kind := found.get(value.name or "")) is not None:
                value.type = ir.serde.deserialize_type_proto_for_type(kind)
                value.shape = ir.serde.deserialize_type_proto_for_shape(kind)


def shape_of(value: ir.Value | None) -> Shape:
    """Empty for a scalar, and where any size is unknown."""
    known = value is not None and value.shape is not None and value.shape.is_static()
    return tuple(value.shape.numpy()) if known else ()  # type: ignore[union-attr]


def constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def operand(node: ir.Node, position: int = 0) -> ir.Value:
    """An input that the operator requires."""
    value = node.inputs[position]
    assert value is not None
    return value


def optional(node: ir.Node, position: int) -> ir.Value | None:
    """An input that may be left out."""
    return node.inputs[position] if position < len(node.inputs) else None


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def only_user(value: ir.Value, *op_types: str) -> ir.Node | None:
    users = value.consumers()
    return users[0] if len(users) == 1 and users[0].op_type in op_types else None


def setting(node: ir.Node, name: str, default: Any = None) -> Any:
    """An attribute's value."""
    return node.attributes[name].value if name in node.attributes else default


def permutation(transpose: ir.Node) -> list[int]:
    return list(setting(transpose, "perm") or reversed(range(len(shape_of(transpose.outputs[0])))))


def reduced_axes(reduction: ir.Node) -> list[int] | None:
    """Counted from the first. None where they are not known."""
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
