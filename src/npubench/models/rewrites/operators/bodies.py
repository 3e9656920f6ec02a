"""Write out a node's body in its place: the function that the standard defines it by, or its loop.

onnx's inliner would leave the body's arithmetic on shapes, and its branches, for the run. Here each
node is folded as it is copied, so that the next one has fixed shapes.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, has_bodies, is_fixed, setting, shape_of
from npubench.models.graph.view import is_random
from npubench.models.rewrites.folding import folded

# For one node. A longer loop would take the compiler many minutes.
_MOST_NODES = 5000
# Their functions need a computed scale or float64, which no NPU takes either.
_NO_GAIN = ("DynamicQuantizeLinear", "ReduceLogSumExp")
_Values = Sequence[ir.Value | None]
# Each value of a body, with the one that stands for it in the main graph.
_Scope = dict[ir.Value | None, ir.Value | None]


class _NotFixedError(Exception):
    """The data decides which nodes run, or there are too many."""


def expanded(editor: Editor, node: ir.Node) -> _Values:
    if node.domain or node.op_type in _NO_GAIN or not onnx.defs.has(node.op_type, editor.opset):
        return []
    schema = onnx.defs.get_schema(node.op_type, editor.opset)
    function = _function(schema, node, editor.opset)
    if function is None or not function.node:
        return []
    # A body that is fitted to its node lists the outputs that it leaves out, too.
    names, written = list(function.output), {name for own in function.node for name in own.output}
    function.output[:] = [name for name in names if name in written]
    defaults = (given.default_value for given in schema.attributes.values())
    settings = {own.name: ir.serde.deserialize_attribute(own) for own in defaults if own.name}
    with contextlib.suppress(_NotFixedError):
        copier = _Copier(editor, settings | dict(node.attributes))
        results = copier.body(ir.serde.deserialize_function(function), node.inputs, {})
        by_name = dict(zip(function.output, results, strict=True))
        return [value if is_fixed(value) else None for value in map(by_name.get, names)]
    return []


def unrolled(editor: Editor, node: ir.Node) -> _Values:
    """A Scan, a Loop whose number of turns is fixed, or an If whose condition is."""
    with contextlib.suppress(_NotFixedError):
        return _Copier(editor, {}).node(node, {})
    return []


def _function(schema: Any, node: ir.Node, opset: int) -> onnx.FunctionProto | None:
    """onnx's type stubs lack these methods of an `OpSchema`."""
    fixed = [version for version in schema.function_opset_versions if version <= opset]
    fitted = [v for v in schema.context_dependent_function_opset_versions if v <= opset]
    if not (fixed or fitted) or is_random(proto := ir.serde.serialize_node(node)):
        return None
    if fixed:
        written = schema.get_function_with_opset_version(max(fixed))
    else:
        types = [ir.serde.serialize_value(x).type if x else onnx.TypeProto() for x in node.inputs]
        written = schema.get_context_dependent_function_with_opset_version(
            max(fitted), proto.SerializeToString(), [kind.SerializeToString() for kind in types]
        )
    return onnx.FunctionProto.FromString(written)


class _Copier:
    """`settings` are the attributes that a function's nodes refer to."""

    def __init__(self, editor: Editor, settings: Mapping[str, ir.Attr]) -> None:
        self._editor, self._settings, self._copied = editor, settings, 0

    def body(self, body: ir.Graph | ir.Function, inputs: _Values, outer: _Scope) -> _Values:
        scope = outer | dict(itertools.zip_longest(body.inputs, inputs[: len(body.inputs)]))
        for weight in body.initializers.values() if isinstance(body, ir.Graph) else ():
            scope[weight] = self._editor.once(_lifted, weight)
        for node in body:
            scope.update(zip(node.outputs, self.node(node, scope), strict=False))
        return [scope.get(value, value) for value in body.outputs]

    def node(self, node: ir.Node, scope: _Scope) -> _Values:
        editor, inputs = self._editor, [scope.get(value, value) for value in node.inputs]
        self._copied += 1
        if self._copied > _MOST_NODES:
            raise _NotFixedError
        if has_bodies(node):
            return self._control_flow(node, inputs, scope)
        op_type, attributes = node.op_type, self._attributes(node)
        if op_type == "CastLike" and inputs[1] and inputs[1].dtype:
            op_type, attributes = "Cast", attributes | {"to": ir.AttrInt64("to", inputs[1].dtype)}
            del inputs[1]
        keeps_type = op_type == "Cast" and inputs[0] and inputs[0].dtype == attributes["to"].value
        if op_type == "Identity" or keeps_type:
            return inputs
        copy = editor.node(op_type, inputs, attributes, len(node.outputs))
        copy.domain = node.domain
        if (array := constant(copy.outputs[0])) is not None:
            return [editor.constant(array)]
        return folded(editor, copy) or copy.outputs

    def _attributes(self, node: ir.Node) -> dict[str, ir.Attr]:
        given = {
            name: self._settings.get(own.ref_attr_name) if own.ref_attr_name else own
            for name, own in node.attributes.items()
        }
        return {name: ir.Attr(name, own.type, own.value) for name, own in given.items() if own}

    def _control_flow(self, node: ir.Node, inputs: _Values, scope: _Scope) -> _Values:
        match node.op_type:
            case "If":
                branch = setting(node, "then_branch" if _known(inputs[0]) else "else_branch")
                return self.body(branch, [], scope)
            case "Loop":
                return self._loop(setting(node, "body"), inputs, scope)
            case "Scan":
                return self._scan(node, inputs, scope)
        raise _NotFixedError

    def _loop(self, body: ir.Graph, inputs: _Values, scope: _Scope) -> _Values:
        editor, (most, goes_on, *state), turns = self._editor, inputs, list[_Values]()
        goes_on = goes_on or editor.constant(np.array(True))
        while (most is None or len(turns) < _known(most)) and _known(goes_on):
            if len(turns) > _MOST_NODES:
                raise _NotFixedError
            turn = editor.constant(np.array(len(turns), np.int64))
            goes_on, *results = self.body(body, [turn, goes_on, *state], scope)
            state = results[: len(state)]
            turns.append(results[len(state) :])
        return [*state, *(stacked(editor, rows, 0) for rows in zip(*turns, strict=True))]

    def _scan(self, node: ir.Node, inputs: _Values, scope: _Scope) -> _Values:
        editor, count, turns = self._editor, setting(node, "num_scan_inputs"), list[_Values]()
        state, scanned = inputs[:-count], inputs[-count:]

        def layouts(side: str) -> Iterator[tuple[int, int]]:
            names = f"scan_{side}_axes", f"scan_{side}_directions"
            return zip(
                *(setting(node, name) or itertools.repeat(0) for name in names), strict=False
            )

        columns = [
            unstacked(editor, value, axis)[:: -1 if backwards else 1]
            for value, (axis, backwards) in zip(scanned, layouts("input"), strict=False)
        ]
        for rows in zip(*columns, strict=True):
            results = self.body(setting(node, "body"), [*state, *rows], scope)
            state = results[: len(state)]
            turns.append(results[len(state) :])
        outputs = zip(zip(*turns, strict=True), layouts("output"), strict=False)
        return [
            *state,
            *(stacked(editor, rows[:: -1 if back else 1], axis) for rows, (axis, back) in outputs),
        ]


def stacked(editor: Editor, rows: _Values, axis: int) -> ir.Value:
    """Joined along a new axis."""
    return editor.op("Concat", *(editor.op("Unsqueeze", row, [axis]) for row in rows), axis=axis)


def unstacked(editor: Editor, value: ir.Value | None, axis: int) -> list[ir.Value]:
    shape = shape_of(value)
    if value is None or not shape or not 0 < shape[axis] <= _MOST_NODES:
        raise _NotFixedError
    axis %= len(shape)
    rows = editor.split(value, axis, [1] * shape[axis]) if shape[axis] > 1 else [value]
    return [editor.reshape(row, (*shape[:axis], *shape[axis + 1 :])) for row in rows]


def _known(value: ir.Value | None) -> int:
    if (array := constant(value)) is None:
        raise _NotFixedError
    return int(array.item())


def _lifted(editor: Editor, weight: ir.Value) -> ir.Value:
    return editor.constant(np.asarray(constant(weight)))
