"""A simplified model in onnx-ir, with the few edits that the rewrites are written in."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.skim import INLINE_BYTES
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed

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


class Editor:
    """Only the main graph is edited. `samples` are inputs of the model as it was read."""

    def __init__(self, path: Path, samples: Sequence[Feed] = ()) -> None:
        self.model, self.samples, self._path = ir.load(path), samples, path
        self.graph = self.model.graph
        self.changed = False
        # The inputs and outputs whose channels were moved to the last axis.
        self.channels_last: set[str] = set()
        # The outputs that continue the one before them, and along which axis.
        self.continues: dict[str, int] = {}
        self._values = ir.convenience.create_value_mapping(self.graph)
        self._taken = {*self._values, *(node.name for node in self.graph)}
        self._stem, self._numbers = "", itertools.count()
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
        """Add a node. Its output has no shape, unless you give it one."""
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
        return node

    def again(self, node: ir.Node, inputs: Sequence[Operand], **changed: Any) -> ir.Value:
        """Add a node like this one, with other inputs and perhaps other attributes."""
        copy = self.node(node.op_type, inputs, {**node.attributes, **changed})
        copy.domain, copy.outputs[0].dtype = node.domain, node.outputs[0].dtype
        return copy.outputs[0]

    def reshape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        """It undoes earlier reshapes, so that a tensor which lay only between two is dropped."""
        if (array := constant(value)) is not None:
            return self.constant(array.reshape(shape))
        dtype = value.dtype
        while shape_of(value) != tuple(shape) and (node := producer(value, "Reshape")):
            value = operand(node)
        if shape_of(value) != tuple(shape):
            value = self.op("Reshape", value, list(shape))
            value.shape, value.dtype = ir.Shape(shape), dtype
        return value

    def split(self, value: ir.Value, axis: int, sizes: Sequence[int]) -> list[ir.Value]:
        if (array := constant(value)) is not None:
            return list(map(self.constant, np.split(array, np.cumsum(sizes)[:-1], axis)))
        pieces = list(self.node("Split", [value, sizes], {"axis": axis}, len(sizes)).outputs)
        for piece in pieces:
            piece.dtype = value.dtype
        return pieces

    def constant(self, array: Array) -> ir.Value:
        name = self._new_name("constant")
        value = ir.val(name, const_value=ir.tensor(np.asarray(array, order="C"), name=name))
        self.graph.register_initializer(value)
        return value

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """`new` takes over the uses, the shape and the name, which layer errors are matched by."""
        if new.producer() is None or new.is_graph_output() or new.name in self._values:
            new = self.op("Identity", new)
        new.shape, new.type = old.shape, old.type
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        name, old.name = old.name, self._new_name("replaced")
        new.name, self.changed = name, True

    def answers(self) -> list[list[Array]]:
        """The outputs for each sample, of the graph as it now is."""
        self.graph.sort()
        with files.written_beside(ir.to_proto(self.model), self._path) as path:
            session = runtime.open_literal(path)
        return [runtime.run_once(session, sample) for sample in self.samples]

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


def same_cut(shape: Shape, axis: int, other: Shape) -> int | None:
    """The axis of `other` at which a reshape of `shape` starts the values of `axis`."""
    before = math.prod(shape[:axis])
    starts = (i for i, size in enumerate(other) if size > 1 and math.prod(other[:i]) == before)
    return next(starts, None)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
