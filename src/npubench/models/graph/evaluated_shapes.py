"""Shapes that only evaluating the graph's constants can tell.

PyTorch's exporter works out a Pad's amounts with a Transpose, and an Expand's shape with a Where.
Shape inference loses the trail there. This takes a second or two, so only bounds and cuts use it.
"""

import contextlib
import functools

import numpy as np
import onnx

from npubench.models.graph import tidy
from npubench.models.graph.builder import value_info
from npubench.models.graph.shapes import Tensor, declared, stored
from npubench.models.graph.view import MEASURES, Graph, is_random, reads
from npubench.models.runtime import Array

# No operand that holds sizes is longer.
_MOST_ELEMENTS = 64


def view(graph: Graph) -> Graph:
    """The same graph, knowing more shapes."""
    names = (*graph.inputs, *graph.stored, *graph.producer)
    tensors = {name: graph.tensor(name) for name in names}
    completed, constants = Graph(graph.model, tensors), set(graph.stored)
    versions = {entry.domain: entry.version for entry in graph.model.opset_import}

    @functools.cache
    def value(name: str) -> Array:
        return completed.value(name, read=value)

    def inferred(node: onnx.NodeProto) -> dict[str, Tensor]:
        if constants.issuperset(node.output) and node.op_type == "NonZero":
            return {name: stored(onnx.numpy_helper.from_array(value(name))) for name in node.output}
        operands = {name: tensors[name] for name in node.input if name}
        types = {n: value_info(n, t.shape, t.dtype).type for n, t in operands.items()}
        small = (n for n, t in operands.items() if (t.elements or np.inf) <= _MOST_ELEMENTS)
        data = {n: onnx.numpy_helper.from_array(value(n), n) for n in small if n in constants}
        schema = onnx.defs.get_schema(node.op_type, versions[node.domain], node.domain)
        results = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        return {n: declared(onnx.helper.make_value_info(n, kind)) for n, kind in results.items()}

    for node in graph.nodes:
        if node.op_type in MEASURES:
            is_constant = completed.tensor(node.input[0]).shape is not None
        else:
            is_constant = not is_random(node) and constants.issuperset(reads(node))
        if is_constant:
            constants.update(node.output)
        if any(tensors[name].shape is None for name in node.output if name):
            # Such as an operator that onnx doesn't know. Its shapes stay unknown.
            with contextlib.suppress(Exception):
                tensors.update((n, t) for n, t in inferred(node).items() if t.shape is not None)
    return completed


def record(model: onnx.ModelProto) -> None:
    """Write them into the graph, where every later view of it finds them."""
    plain = Graph(model)
    graph = view(plain)
    learned = {
        name: value_info(name, tensor.shape, tensor.dtype)
        for name in graph.producer
        if (tensor := graph.tensor(name)).shape != plain.tensor(name).shape
    }
    tidy.forget_shapes(model.graph, learned)
    for output in (output for output in model.graph.output if output.name in learned):
        output.type.CopyFrom(learned.pop(output.name).type)
    model.graph.value_info.extend(learned.values())
