"""A graph as a device sees it: the operators that do work at run time."""

import copy
from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from npubench.models.graph import shapes
from npubench.models.graph.files import subgraphs
from npubench.models.graph.shapes import Tensor
from npubench.models.runtime import Array

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
# The domain of the nodes in the outline of a TFLite file.
TFLITE_DOMAIN = "tflite"
# These read only the shape of their input.
MEASURES = ("Shape", "Size")
_RANDOM = ("random", "bernoulli", "multinomial")
_Read = Callable[[str], Array]


class Graph:
    def __init__(self, model: onnx.ModelProto, tensors: Mapping[str, Tensor] | None = None) -> None:
        """`tensors` replaces what would be inferred."""
        self.model, self._given = model, tensors
        self.inputs = [value.name for value in live_inputs(model)]
        self.outputs = [value.name for value in model.graph.output]
        self._outputs = set(self.outputs)
        self.nodes = _reaching(model.graph)
        self.producer = {name: node for node in self.nodes for name in node.output if name}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                self.consumers[name].append(node)

    def tensor(self, name: str) -> Tensor:
        return self._tensors.get(name) or Tensor()

    @cached_property
    def _tensors(self) -> Mapping[str, Tensor]:
        return shapes.infer(self.model) if self._given is None else self._given

    @cached_property
    def stored(self) -> dict[str, onnx.TensorProto]:
        """The constants that the file spells out, as initializers or as Constant nodes."""
        nodes = (node for node in self.nodes if node.op_type == "Constant")
        spelled = {node.output[0]: a.t for node in nodes for a in node.attribute if a.HasField("t")}
        return spelled | {tensor.name: tensor for tensor in self.model.graph.initializer}

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that are known before the first run."""
        known = {tensor.name for tensor in self.model.graph.initializer}
        for node in self.nodes:
            if self.follows_from(node, known):
                known.update(name for name in node.output if name)
        return known

    def follows_from(self, node: onnx.NodeProto, constants: set[str]) -> bool:
        """Whether these constants and the known shapes decide a node's outputs."""
        if node.op_type in MEASURES:
            return self.tensor(node.input[0]).shape is not None
        return not is_random(node) and constants.issuperset(reads(node))

    def value(self, name: str, folder: str = "", read: _Read | None = None) -> Array:
        """Compute one of the `constants`. `folder` holds the weights, and `read` gives operands."""
        if name in self.stored:
            # Reading a side file would leave its bytes in the graph.
            return onnx.numpy_helper.to_array(copy.deepcopy(self.stored[name]), folder)
        # Imported here: it is slow to load, and few models need it.
        from onnx.reference import ReferenceEvaluator

        node = self.producer[name]
        if node.op_type in MEASURES:
            feed = {node.input[0]: np.broadcast_to(0, self.tensor(node.input[0]).shape or ())}
        else:
            feed = {n: read(n) if read else self.value(n, folder) for n in reads(node)}
        results: Any = ReferenceEvaluator(node, opsets={"": opset(self.model)}).run([name], feed)
        return np.asarray(results[0])

    @cached_property
    def operators(self) -> list[onnx.NodeProto]:
        """The nodes that count: neither constants nor Q/DQ that fold into a neighbour."""
        return [
            node
            for node in self.nodes
            if self.constants.isdisjoint(node.output) and not self.is_folded(node)
        ]

    def is_folded(self, node: onnx.NodeProto) -> bool:
        """Whether a Q or DQ node only marks the precision of the operator beside it.

        The Q on a float input and the DQ on a float output are real conversions.
        """
        if node.op_type == QUANTIZE:
            users = self.consumers[node.output[0]]
            return node.input[0] in self.producer and all(u.op_type == DEQUANTIZE for u in users)
        if node.op_type == DEQUANTIZE:
            source = self.producer.get(node.input[0])
            marked = source is None or source.op_type in (QUANTIZE, "Constant")
            return marked and node.output[0] not in self._outputs
        return False

    def source(self, name: str) -> str:
        """The tensor that is really read when an operator reads `name`."""
        node = self.producer.get(name)
        if node is not None and node.op_type == DEQUANTIZE and self.is_folded(node):
            return str(node.input[0])
        return name

    def result(self, name: str) -> str:
        """The tensor that is really written when an operator writes `name`."""
        users = self.consumers[name]
        if len(users) == 1 and users[0].op_type == QUANTIZE and self.is_folded(users[0]):
            return str(users[0].output[0])
        return name

    def ancestors(self, name: str, stop: Container[str] = ()) -> list[onnx.NodeProto]:
        """The nodes that a tensor is computed by, in order. It looks no further at `stop` types."""
        needed, nodes = {name}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                if node.op_type not in stop:
                    needed.update(reads(node))
        return nodes[::-1]

    def signature(self, node: onnx.NodeProto) -> str:
        """A node's shapes, as in `1x3x8x8, 4x3x1x1 -> 1x4x8x8`."""
        inputs = list(node.input[:1] if node.op_type in (QUANTIZE, DEQUANTIZE) else node.input)
        if node.op_type.startswith(("QLinear", "QGemm")):
            # Each operand comes with a scale and a zero point.
            inputs = inputs[:4:3] if len(inputs) > 5 else inputs[:1]
        sides = (
            ", ".join(str(self.tensor(n)) for n in side if n) for side in (inputs, node.output)
        )
        return " -> ".join(sides)


def live_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must feed. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def opset(model: onnx.ModelProto) -> int:
    return next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), 0)


def is_random(node: onnx.NodeProto) -> bool:
    """Whether it, or anything in its bodies, may draw random numbers."""
    training = node.op_type == "Dropout" and any(node.input[2:])
    inner = (inner for body in subgraphs(node) for inner in body.node)
    return training or node.op_type.lower().startswith(_RANDOM) or any(map(is_random, inner))


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and the outer tensors that its loop or branch bodies use."""
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        local = {value.name for value in body.input} | {weight.name for weight in body.initializer}
        local.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in reads(inner)]
        names += [name for name in (*used, *(v.name for v in body.output)) if name not in local]
    return names


def named(node: onnx.NodeProto | None) -> dict[str, str]:
    """The values by which a finding names its node. A model's input has none."""
    return {"name": node.name if node else "", "op_type": node.op_type if node else ""}


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    values = (onnx.helper.get_attribute_value(a) for a in node.attribute if a.name == name)
    value = next(values, default)
    return value.decode() if isinstance(value, bytes) else value


def _reaching(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that an output depends on, each after those that it reads."""
    nodes = list(graph.node)
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    sources = [[producer[n] for n in reads(node) if n in producer] for node in nodes]
    ends = [producer[value.name] for value in graph.output if value.name in producer]
    # The file's own order is kept where it is valid; some converters don't keep it valid.
    needed = sorted(_after_sources(ends, sources))
    return [nodes[index] for index in _after_sources(needed, sources)]


def _after_sources(wanted: list[int], sources: list[list[int]]) -> list[int]:
    order: dict[int, None] = {}
    entered, stack = set[int](), wanted[::-1]
    while stack:
        if (index := stack[-1]) in entered:
            order[stack.pop()] = None
        else:
            entered.add(index)
            stack += [source for source in sources[index] if source not in entered]
    return list(order)
