"""A user's ONNX file as a workload. The file is only ever read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from npubench.models.graph import edit, files
from npubench.models.workloads import dimensions
from npubench.models.workloads.draft import Draft
from npubench.specs import WorkloadSpec

# The opsets that ONNX Runtime 1.32 loads. onnx itself writes a newer one by default.
_OLDEST_OPSET, _NEWEST_OPSET = 7, 28


def draft(spec: WorkloadSpec, file: Path) -> Draft:
    model = files.read_model(file)
    files.inline_small_tensors(model, file)
    inputs = dimensions.live_inputs(model)
    # A weight that is also an input could be overridden, so the runtime won't fold or pack it.
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    dimensions.fix(model, {name: int(size) for name, size in spec.params.items()}, spec.shapes)
    _retype(model, spec.types)
    newest_ir = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", _NEWEST_OPSET)])
    # Before IR version 4 every weight had to be an input.
    model.ir_version = min(max(model.ir_version, 4), newest_ir)
    if edit.opset(model) > _NEWEST_OPSET:
        model = edit.with_opset(model, _NEWEST_OPSET)
    elif 0 < edit.opset(model) < _OLDEST_OPSET:
        model = edit.with_opset(model, 13)
    edit.name_nodes(model)

    def write_weights(folder: Path) -> None:
        files.side_files(model, file)
        files.copy_weights(model, file, folder)

    return Draft(model=model, write_weights=write_weights)


def _retype(model: onnx.ModelProto, types: Mapping[str, str]) -> None:
    """Take an input in another element type, and cast it to the one that the graph expects."""
    for value in (value for value in model.graph.input if value.name in types):
        expected = value.type.tensor_type.elem_type
        given = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(types[value.name]))
        if given != expected:
            cast = f"{value.name}_cast"
            edit.rename(model, {value.name: cast})
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [value.name], [cast], cast, to=expected)
            )
            value.type.tensor_type.elem_type = given
