"""Rewire a graph: a model in onnx-ir, with the few edits that the rewrites are written in.

onnx-ir is slow to import, so only a build that rewrites loads this. See also builder.py.
"""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import RemoveUnusedNodesPass

from npubench.models.graph import files
from npubench.models.graph.nodes import RESHAPES, constant, has_bodies, operand, producer, shape_of
from npubench.models.graph.skim import INLINE_BYTES
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Samples
from npubench.specs import Rules

# A list becomes an int64 constant, and a float takes the type of the first typed operand.
Operand = ir.Value | Array | Sequence[int] | float | None


class Editor:
    """Only the main graph is edited. `samples` gives inputs of the model as it was read.

    `rules` are the device's. `quantizes` says that a quantizer comes next, on those samples.
    """

    def __init__(
        self, path: Path, samples: Samples, rules: Rules, *, quantizes: bool = False
    ) -> None:
        self.model, self.samples, self._path = ir.load(path), samples, path
        self.rules, self.quantizes = rules, quantizes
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
        types = (given.dtype for given in inputs if isinstance(given, ir.Value) and given.dtype)
        dtype = next((kind for kind in types if kind.is_floating_point()), None)
        operands = [self._operand(given, dtype or ir.DataType.FLOAT) for given in inputs]
        name = self._new_name(op_type)
        node = ir.node(op_type, operands, attributes, num_outputs=outputs, name=name)
        for index, value in enumerate(node.outputs):
            value.name = f"{name}_output_{index}"
        self.graph.append(node)
        _infer(node, self.opset)
        return node

    def infer(self, node: ir.Node) -> None:
        """Find its shapes again, since more is now known of its inputs."""
        if not node.domain and not has_bodies(node):
            _infer(node, self.opset)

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
        if new.is_initializer() and not old.is_graph_output():
            # Behind an Identity, later edits would not see that it is a constant.
            old.replace_all_uses_with(new)
            self.changed = True
            return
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
        return files.open_edited(ir.to_proto(self.model), self._path)

    def drop_unused(self) -> None:
        """Such as the nodes that were replaced."""
        self.graph.sort()
        RemoveUnusedNodesPass()(self.model)

    def save(self, path: Path) -> None:
        """With its weights in a side file."""
        self.drop_unused()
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
        inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, sizes)
        for value in node.outputs:
            if (kind := inferred.get(value.name or "")) is not None:
                value.type = ir.serde.deserialize_type_proto_for_type(kind)
                value.shape = ir.serde.deserialize_type_proto_for_shape(kind)
