"""The inputs of a user's model, and giving their open dimensions a size."""

import math
from collections.abc import Collection, Mapping, Sequence

import onnx

from npubench.errors import CellError
from npubench.models.graph import tidy
from npubench.models.graph.view import live_inputs
from npubench.models.workloads import formulas
from npubench.specs import Signature

# numpy's limits. It counts an array's bytes in 63 bits.
_MOST_AXES, _MOST_ELEMENTS = 64, 2**60 - 1


def signature(model: onnx.ModelProto) -> Signature:
    return {value.name: _dimensions(value) for value in live_inputs(model)}


def open_axes(inputs: Signature, reshaped: Collection[str] = ()) -> dict[str, set[int]]:
    """For each input, the axes whose size the study gives, and not the file."""
    return {
        name: {axis for axis, size in enumerate(dims) if isinstance(size, str) or name in reshaped}
        for name, dims in inputs.items()
        if dims
    }


def require_tensors(model: onnx.ModelProto) -> None:
    for side, values in (("input", live_inputs(model)), ("output", model.graph.output)):
        for value in values:
            kind = str(value.type.WhichOneof("value")).removesuffix("_type")
            text = value.type.tensor_type.elem_type == onnx.TensorProto.STRING
            if text or kind not in ("tensor", "None"):
                raise CellError(
                    "unsupported",
                    f"The {side} '{value.name}' is a {'string tensor' if text else kind}; "
                    "only tensors of numbers can be benchmarked.",
                )


def fix(
    model: onnx.ModelProto, sizes: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """Write the sizes into the graph. An NPU compiler takes no graph with an open dimension."""
    changed = False
    for value in live_inputs(model):
        old = _dimensions(value)
        new = shapes.get(value.name) or [
            formulas.size_of(d, sizes) if isinstance(d, str) else d for d in old or ()
        ]
        if old is not None or value.name in shapes:
            _require_possible(value.name, new)
            changed |= list(new) != old
            fixed = onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, new)
            value.type.CopyFrom(fixed)
    if changed:
        # Shapes recorded for other sizes would contradict what is inferred from these.
        tidy.forget_sizes(model)


def _require_possible(name: str, shape: Sequence[int | str]) -> None:
    # An empty axis doesn't make the others any easier to count.
    elements = math.prod(size for size in shape if isinstance(size, int) and size)
    if len(shape) > _MOST_AXES or elements > _MOST_ELEMENTS:
        raise CellError(
            "failed",
            f"The shape of the input '{name}' is larger than any tensor can be. Use smaller sizes, "
            f"and at most {_MOST_AXES} axes.",
        )


def _dimensions(value: onnx.ValueInfoProto) -> list[int | str] | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip("?") or f"{value.name}_{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]
