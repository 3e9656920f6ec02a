"""Cut a user's model down to what they deploy: some inputs pinned, and only some outputs kept."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import onnx

from npubench.config import limits
from npubench.errors import InputError, unknown
from npubench.models.graph import branches, tidy
from npubench.models.graph.builder import Builder, value_info
from npubench.models.graph.shapes import Tensor, declared
from npubench.models.graph.view import Graph, live_inputs
from npubench.models.runtime import Array
from npubench.models.workloads.arrays import as_type

# It is written into the model's file, which protobuf limits to 2 GiB in all.
_MOST_PINNED_BYTES = 2**30


def apply(
    model: onnx.ModelProto, outputs: Sequence[str], pins: Mapping[str, Sequence[str]]
) -> None:
    """Raises InputError. An input whose shape is still open is not pinned."""
    for value in live_inputs(model):
        if value.name in pins and (tensor := declared(value)).shape is not None:
            constant = _constant(value.name, pins[value.name], tensor)
            Builder(model.graph).constant(value.name, constant)
            model.graph.input.remove(value)
    branches.fold_conditions(model)
    if outputs:
        _set_outputs(model, outputs)
    if outputs or pins:
        tidy.drop_unused(model)


def _constant(name: str, texts: Sequence[str], tensor: Tensor) -> Array:
    if len(texts) not in (1, tensor.elements):
        raise InputError(
            f"'{name}' is {tensor}, so pin it to one value or to {tensor.elements}, "
            f"not {len(texts)}."
        )
    what = f"the pinned input '{name}' has {{}} bytes"
    limits.require(tensor.nbytes or 0, _MOST_PINNED_BYTES, what, "Use smaller sizes.")
    if (values := _values(texts, tensor.dtype)) is None:
        raise InputError(f"'{name}' is {tensor.dtype}, which can't hold {', '.join(texts)}.")
    shape = tensor.shape or ()
    return np.full(shape, values[0]) if len(texts) == 1 else values.reshape(shape)


def _values(texts: Sequence[str], dtype: str) -> Array | None:
    """None if the type can't hold them."""
    if np.dtype(dtype).kind not in "iu":
        return as_type(np.array([float(text) for text in texts]), dtype)
    # Not through floats, which round whole numbers above 2**53.
    numbers, held = [Decimal(text) for text in texts], np.iinfo(dtype)
    if all(held.min <= number <= held.max and number == int(number) for number in numbers):
        return np.array([int(number) for number in numbers], dtype)
    return None


def _set_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    graph = Graph(model)
    own = {value.name: value for value in model.graph.output}
    values = []
    for name in names:
        if name in own:
            values.append(own[name])
        elif name not in graph.producer:
            raise InputError(
                f"{unknown('output', name, own)} A tensor inside the graph may be named too."
            )
        elif (dtype := graph.tensor(name).dtype) == "?":
            raise InputError(f"the type of '{name}' can't be inferred, so it can't be an output.")
        else:
            values.append(value_info(name, None, dtype))
    del model.graph.output[:]
    model.graph.output.extend(values)
    tidy.forget_shapes(model.graph, names)
