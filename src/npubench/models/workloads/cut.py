"""Cut a user's model down to what they deploy: some inputs pinned, and only some outputs kept."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.errors import InputError, unknown
from npubench.models.graph import branches, edit
from npubench.models.graph.shapes import Tensor, declared
from npubench.models.graph.view import Graph, live_inputs
from npubench.models.runtime import Array
from npubench.models.workloads.arrays import as_type


def apply(
    model: onnx.ModelProto, outputs: Sequence[str], pins: Mapping[str, Sequence[str]]
) -> None:
    """Raises InputError. An input whose shape is still open is not pinned."""
    for value in live_inputs(model):
        if value.name in pins and (tensor := declared(value)).shape is not None:
            constant = _constant(value.name, pins[value.name], tensor)
            model.graph.initializer.append(numpy_helper.from_array(constant, value.name))
            model.graph.input.remove(value)
    branches.fold_conditions(model)
    if outputs:
        _set_outputs(model, outputs)
    if outputs or pins:
        edit.drop_unused(model)


def _constant(name: str, texts: Sequence[str], tensor: Tensor) -> Array:
    if len(texts) not in (1, tensor.elements):
        raise InputError(
            f"'{name}' is {tensor}, so pin it to one value or to {tensor.elements}, "
            f"not {len(texts)}."
        )
    numbers = np.array([int(text) if text.lstrip("-").isdigit() else float(text) for text in texts])
    if (values := as_type(numbers, tensor.dtype)) is None:
        raise InputError(f"'{name}' is {tensor.dtype}, which can't hold {', '.join(texts)}.")
    return np.resize(values, tensor.shape or ())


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
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            values.append(helper.make_tensor_value_info(name, kind, None))
    kept = onnx.GraphProto(output=values)
    del model.graph.output[:]
    model.graph.output.extend(kept.output)
    edit.forget_shapes(model.graph, names)
