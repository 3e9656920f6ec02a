"""The element type and shape of every tensor in a graph."""

import math
from dataclasses import dataclass

import onnx

from npubench.models.best_effort import best_effort

# ONNX Runtime's CPU kernels for its blocked layout. No library can infer their shapes.
_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


@dataclass(frozen=True)
class Tensor:
    # A numpy name, or "?" for what is no tensor or could not be inferred.
    dtype: str = "?"
    bits: int = 0
    # None if any dimension is unknown.
    shape: tuple[int, ...] | None = None

    @property
    def elements(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def nbytes(self) -> int | None:
        return None if self.elements is None else math.ceil(self.elements * self.bits / 8)

    def __str__(self) -> str:
        return shape_text(self.shape)


def shape_text(shape: tuple[int, ...] | None) -> str:
    return "?" if shape is None else "x".join(map(str, shape)) or "scalar"


def stored(tensor: onnx.TensorProto) -> Tensor:
    return _tensor(tensor.data_type, tuple(tensor.dims))


def declared(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
    known = kind.HasField("shape") and min(dims, default=0) >= 0
    return _tensor(kind.elem_type, tuple(dims) if known else None)


def infer(model: onnx.ModelProto, *, symbolically: bool = True) -> dict[str, Tensor]:
    """Every tensor of the main graph that can be inferred, by name."""
    # Either library may reject a graph that the runtime accepts; what is known so far stands.
    with best_effort("Shape inference"):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    tensors = listed(model.graph)
    nodes = (node for node in model.graph.node if node.domain != _BLOCKED_DOMAIN)
    produced = (name for node in nodes for name in node.output if name)
    fixed = all(declared(value).shape is not None for value in model.graph.input)
    is_open = any(tensors.get(name, Tensor()).shape is None for name in produced)
    if symbolically and fixed and is_open:
        # Imported here: it takes a second to load, and most graphs don't need it.
        from npubench.models.graph import symbolic_shapes

        with best_effort("Symbolic shape inference"):
            tensors |= {n: t for n, t in listed(symbolic_shapes.inferred(model)).items() if t.bits}
    return tensors


def listed(graph: onnx.GraphProto) -> dict[str, Tensor]:
    """The tensors whose types the graph itself gives."""
    values = (*graph.value_info, *graph.input, *graph.output)
    return {value.name: declared(value) for value in values} | {
        tensor.name: stored(tensor) for tensor in graph.initializer
    }


def _tensor(element_type: int, shape: tuple[int, ...] | None) -> Tensor:
    if element_type == onnx.TensorProto.UNDEFINED:
        return Tensor()
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type)
    name = "string" if element_type == onnx.TensorProto.STRING else dtype.name
    return Tensor(name, _PACKED_BITS.get(name, dtype.itemsize * 8), shape)
