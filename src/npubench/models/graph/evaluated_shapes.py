"""Shapes that only evaluating the graph's constants can tell.

PyTorch's exporter works out a Pad's amounts with a Transpose, and an Expand's shape with a Where.
Shape inference loses the trail there. A cut needs them, since its inputs must have fixed shapes.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping

import onnx
from onnx.numpy_helper import from_array

from npubench.models.graph import tidy
from npubench.models.graph.builder import Builder, value_info
from npubench.models.graph.shapes import Tensor, declared, infer, stored
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array

# No operand that holds sizes is longer.
_MOST_ELEMENTS = 64


def view(model: onnx.ModelProto) -> Graph:
    # Symbolic inference is slow, and adds only the nodes that onnx's own doesn't know or refuses.
    for symbolically in (False, True):
        tensors = infer(model, symbolically=symbolically)
        if _complete(graph := Graph(model, tensors), tensors):
            break
    return graph


def record(graph: Graph) -> None:
    """Write the shapes that a view knows into its model, where every later view finds them."""
    body, tensors = graph.model.graph, {name: graph.tensor(name) for name in graph.producer}
    known = {n: value_info(n, t.shape, t.dtype) for n, t in tensors.items() if t.shape is not None}
    tidy.forget_shapes(body, known)
    for output in (output for output in body.output if output.name in known):
        output.type.CopyFrom(known.pop(output.name).type)
    body.value_info.extend(known.values())
    # The runtime doesn't fold a NonZero of constants, and would leave all after it to the CPU.
    counts = (node for node in graph.nodes if node.op_type == "NonZero")
    for node in (n for n in counts if n.output[0] in graph.constants and n.output[0] in known):
        values = Builder(body).constant(f"{node.output[0]}/values", graph.value(node.output[0]))
        node.op_type, node.input[0] = "Identity", values


def _complete(graph: Graph, tensors: dict[str, Tensor]) -> bool:
    """Add to the view's own `tensors`. False if onnx could not follow some node."""
    constants, followed = set(graph.stored), True

    @functools.cache
    def value(name: str) -> Array:
        return graph.value(name, read=value)

    for node in graph.nodes:
        if is_constant := graph.follows_from(node, constants):
            constants.update(node.output)
        unknown = [name for name in node.output if name and graph.tensor(name).shape is None]
        if not unknown or not all(graph.tensor(name).bits for name in node.input if name):
            continue
        try:
            if is_constant and node.op_type == "NonZero":
                learned = {unknown[0]: stored(from_array(value(unknown[0])))}
            else:
                learned = _inferred(graph, node, _small_constants(graph, node, constants, value))
        # Each of onnx's parts has exceptions of its own.
        except Exception:
            followed = False
        else:
            tensors.update((name, learned[name]) for name in unknown if name in learned)
    return followed


def _small_constants(
    graph: Graph, node: onnx.NodeProto, constants: set[str], value: Callable[[str], Array]
) -> dict[str, onnx.TensorProto]:
    operands = {}
    for name in constants.intersection(node.input):
        elements = graph.tensor(name).elements
        # It may be a piece of a weight, whose file is not read.
        with contextlib.suppress(Exception):
            if elements is not None and elements <= _MOST_ELEMENTS:
                operands[name] = from_array(value(name), name)
    return operands


def _inferred(
    graph: Graph, node: onnx.NodeProto, values: Mapping[str, onnx.TensorProto]
) -> dict[str, Tensor]:
    operands = {name: graph.tensor(name) for name in node.input if name}
    types = {name: value_info(name, t.shape, t.dtype).type for name, t in operands.items()}
    version = next(o.version for o in graph.model.opset_import if o.domain == node.domain)
    schema = onnx.defs.get_schema(node.op_type, version, node.domain)
    results = onnx.shape_inference.infer_node_outputs(schema, node, types, dict(values))
    return {name: declared(onnx.helper.make_value_info(name, t)) for name, t in results.items()}
