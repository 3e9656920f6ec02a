"""From an ONNX graph, in floats or in Q/DQ form, to a TFLite file with the same scales."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from npubench.errors import CellError
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.tflite.constants import Constants, refusal
from npubench.models.tflite.encoding import FLOAT, Encoding
from npubench.models.tflite.lowering import Lowering, Value, in_order
from npubench.models.tflite.operators.catalog import FORMS
from npubench.models.tflite.operators.elementwise import clamped

# TFLite fixes a softmax's scale at 1/256, where ONNX has 1/255. That is not worth an operator.
_NEAR = 0.01
_CALLER_CONVERTS = "The file takes and gives integers: converting floats is the caller's job."
_CALLER_SHIFTS = "The file's inputs and outputs are signed: the caller flips their top bit."
_WIDENED = "TFLite computes in 32-bit floats, so the model's 16-bit ones were widened."
_SYMMETRIC = "TFLite's 16 bits have no zero point, which costs up to one bit."
_MOVES = frozenset(("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"))
_CLAMPS = frozenset(("Relu", "Clip"))
_RUN_TIME_SCHEMES = {"MatMulNBits", "DynamicQuantizeLinear"}


@dataclass(frozen=True)
class Written:
    content: bytes
    # Where each ONNX tensor is in the file.
    values: dict[str, Value]
    # The encoding of each input, and of each tensor that a Q or DQ node writes or reads.
    encodings: dict[str, Encoding]
    remarks: tuple[str, ...]


class Writer:
    """`folder` holds the weights. With `integer_edges`, floats are converted by the caller.

    The nodes and tensors named in `suspects` get a more exact form, which costs more operators.
    """

    def __init__(
        self, graph: Graph, folder: Path, *, integer_edges: bool, suspects: Collection[str]
    ) -> None:
        self._graph, self._integer_edges = graph, integer_edges
        self._w = Lowering(graph, Constants(graph, folder), suspects)
        self._nodes = [node for node in graph.nodes if graph.constants.isdisjoint(node.output)]
        self._encodings: dict[str, Encoding] = {}

    def write(self) -> Written:
        w = self._w
        self._require_writable()
        for node in (node for node in self._nodes if node.op_type in (QUANTIZE, DEQUANTIZE)):
            encoding = self._encodings[node.output[0]] = w.constants.encoding(node)
            if node.op_type == DEQUANTIZE:
                self._encodings.setdefault(node.input[0], encoding)
            if encoding.signed().scale != encoding.scale:
                w.remarks[_SYMMETRIC] = None
        inputs = [self._input(name) for name in self._graph.inputs]
        for node in self._nodes:
            w.label = node.name or node.output[0]
            results = self._lower(node)
            listed = results if isinstance(results, list) else [results]
            w.values.update(zip(node.output, listed, strict=False))
        outputs = [self._output(name) for name in self._graph.outputs]
        return Written(w.flat.finish(inputs, outputs), w.values, self._encodings, tuple(w.remarks))

    def _require_writable(self) -> None:
        known = {*FORMS, QUANTIZE, DEQUANTIZE}
        if missing := sorted({node.op_type for node in self._nodes} - known):
            cure = (
                "Give a .tflite file of your own instead"
                if _RUN_TIME_SCHEMES.isdisjoint(missing)
                else "Use a static scheme, such as s8 or a16w8"
            )
            message = f"The TFLite writer has no form for {', '.join(missing)}. {cure}."
            raise CellError("unsupported", message)
        for node in self._nodes:
            if not all(self._graph.tensor(name).elements for name in node.output if name):
                raise refusal(node, "its result is empty, or of a shape that is not known")
        for name in self._graph.constants.intersection(self._graph.outputs):
            raise CellError("unsupported", f"The TFLite writer can't give the constant '{name}'.")

    def _lower(self, node: onnx.NodeProto) -> Value | list[Value]:
        w = self._w
        if node.op_type == DEQUANTIZE:
            x, given = w.values[node.input[0]], self._encodings[node.output[0]]
            if given != self._encodings[node.input[0]]:
                raise refusal(node, "it reads integers at another scale than they were written in")
            # In 16 bits TFLite's range is the wider on one side, which loses a folded Clip.
            return clamped(w, x, given.low, given.high) if node.output[0] in w.suspects else x
        if node.op_type == QUANTIZE:
            x, wanted = w.values[node.input[0]], self._encodings[node.output[0]].signed()
            near = abs(x.encoding.scale / wanted.scale - 1) < _NEAR
            if near and replace(x.encoding, scale=wanted.scale) == wanted:
                return x
            return w.recoded(x, wanted)
        out = self._wanted(node.output[0])
        live = [w.values[name].encoding for name in node.input if name in w.values]
        if not out.is_float and any(encoding.is_float for encoding in live):
            out = FLOAT
        elif any(encoding.dtype == "int16" for encoding in live):
            out = out.widened()
        return FORMS[node.op_type](w, node, out)

    def _wanted(self, name: str, passed: Collection[str] = _MOVES | _CLAMPS) -> Encoding:
        """The encoding that the Q nodes after a tensor give it, looking through `passed` nodes."""
        wanted = {FLOAT} if name in self._graph.outputs else set()
        for user in self._graph.consumers[name]:
            if user.op_type == QUANTIZE:
                wanted.add(self._encodings[user.output[0]].signed())
            elif user.op_type in passed:
                after = self._wanted(user.output[0], passed)
                wanted.add(replace(after, rectified=after.rectified or user.op_type == "Relu"))
            elif user.op_type != "Shape":
                wanted.add(FLOAT)
        if len(wanted) > 1 and any(encoding.is_float for encoding in wanted):
            return FLOAT
        return max(wanted, key=lambda e: (-e.low, e.high, e.dtype), default=FLOAT)

    def _input(self, name: str) -> int:
        w = self._w
        encoding, wanted = self._edge(name), self._wanted(name)
        if self._wanted(name, _MOVES).is_float:
            # A ReLU further on is the file's work, not the caller's.
            wanted = replace(wanted, rectified=False)
        self._encodings.setdefault(name, wanted)
        if encoding.is_float and self._integer_edges and not wanted.is_float:
            encoding = wanted
            w.remarks[_CALLER_CONVERTS] = None
        shape = w.shape(name)
        index = w.flat.tensor(name, shape, encoding)
        w.values[name] = Value(index, shape, in_order(len(shape)), encoding)
        return index

    def _output(self, name: str) -> int:
        w = self._w
        w.label = name
        x, encoding = w.values[name], self._edge(name)
        x = w.arranged(x, in_order(x.rank))
        if encoding.is_float and self._integer_edges and not x.encoding.is_float:
            w.remarks[_CALLER_CONVERTS] = None
            return x.index
        return w.recoded(x, encoding).index

    def _edge(self, name: str) -> Encoding:
        """An input's or output's encoding, where the file keeps the model's interface."""
        dtype = self._graph.tensor(name).dtype
        if dtype in ("float32", "float16"):
            if dtype == "float16":
                self._w.remarks[_WIDENED] = None
            return FLOAT
        given = self._encodings.get(name)
        if given is None or given.signed().scale != given.scale:
            raise CellError(
                "unsupported",
                f"The TFLite writer can't take '{name}' in {dtype}. An input or output must be "
                "float, or quantized in 8 bits or in 16 symmetric ones.",
            )
        if dtype.startswith("u"):
            self._w.remarks[_CALLER_SHIFTS] = None
        return given.signed()
