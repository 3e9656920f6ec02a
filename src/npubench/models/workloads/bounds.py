"""Give a fixed shape to a tensor whose size the data decides, so that a compiler can plan for it.

Shorter data is padded, and longer data is cut off. That may change the answer, so
worker/original.py judges the result against the model as it was.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from npubench.errors import InputError
from npubench.models.graph import evaluated_shapes, tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.shapes import shape_text
from npubench.models.graph.view import Graph

# The first opset in which Pad takes every type.
OPSET = 13
# The position of the operand that holds the output's shape.
_SHAPE_OPERANDS = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1}


def apply(model: onnx.ModelProto, bounds: Mapping[str, tuple[int, ...]]) -> None:
    """Raises InputError. Each name must be a node's output."""
    inferred = onnx.shape_inference.infer_shapes(model).graph
    for value in (*inferred.value_info, *inferred.output):
        if value.name in bounds and value.type.tensor_type.HasField("shape"):
            require_rank(value.name, bounds[value.name], len(value.type.tensor_type.shape.dim))
    graph = evaluated_shapes.view(model)
    # Before any edit, since the graph evaluates only when it is asked.
    dtypes = {name: graph.tensor(name).dtype for name in bounds}
    ends = {name: _slice_ends(graph, graph.producer[name], bounds[name]) for name in bounds}
    for name, shape in bounds.items():
        position, node = next((i, n) for i, n in enumerate(model.graph.node) if name in n.output)
        builder = Builder(model.graph, f"{name}/bound/", at=position + 1)
        sizes = builder.constant(f"{name}/bound", np.array(shape, np.int64))
        if node.op_type in _SHAPE_OPERANDS:
            node.input[_SHAPE_OPERANDS[node.op_type]] = sizes
            continue
        node.output[list(node.output).index(name)] = unbounded = f"{name}/unbounded"
        if node.op_type == "Range":
            # It counts on: a model masks the positions beyond a length, and zeros are not beyond.
            steps = builder.op("Mul", np.arange(shape[0], dtype=dtypes[name]), node.input[2])
            builder.op("Add", node.input[0], steps, outputs=[name])
            continue
        if (fixed_ends := ends[name]) is not None:
            node.input[2] = builder.constant(f"{name}/bound/ends", fixed_ends)
        zeros = np.zeros(len(shape), np.int64)
        kept = builder.op("Slice", unbounded, zeros, sizes)
        missing = builder.op("Sub", sizes, builder.op("Shape", kept))
        padded = builder.op("Pad", kept, builder.op("Concat", zeros, missing, axis=0))
        builder.op("Reshape", padded, sizes, outputs=[name])
    tidy.forget_sizes(model)


def settles(graph: Graph, node: onnx.NodeProto) -> bool:
    """Whether a bound leaves no trace of the open size. Other nodes stay on the CPU, and pad."""
    return node.op_type in ("Range", *_SHAPE_OPERANDS) or _slice_starts(graph, node) is not None


def require_rank(name: str, bound: tuple[int, ...], rank: int) -> None:
    if len(bound) != rank:
        example = "x".join(["1"] * (rank - 1) + [str(max(bound))])
        raise InputError(
            f"'{name}' has rank {rank}, so its bound needs a size for each axis, such as "
            f"{example}, and not {shape_text(bound)}."
        )


def _slice_starts(graph: Graph, node: onnx.NodeProto) -> np.ndarray | None:
    """For a Slice that goes forward in steps of 1 from a fixed place, so only its end is open."""
    if node.op_type != "Slice" or len(node.input) < 3:
        return None
    if not graph.constants.issuperset(filter(None, [node.input[1], *node.input[3:]])):
        return None
    starts = graph.value(node.input[1])
    in_steps = any((graph.value(steps) != 1).any() for steps in node.input[4:] if steps)
    return None if in_steps or (starts < 0).any() else starts


def _slice_ends(graph: Graph, node: onnx.NodeProto, bound: tuple[int, ...]) -> np.ndarray | None:
    if (starts := _slice_starts(graph, node)) is None:
        return None
    axes = graph.value(node.input[3]) if any(node.input[3:4]) else np.arange(len(starts))
    # A bound of the wrong rank is refused once a run has shown the right one.
    return np.asarray(starts + np.take(bound, axes, mode="wrap"), starts.dtype)
