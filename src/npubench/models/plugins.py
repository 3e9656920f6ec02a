"""A user's own workloads, rewrites and schemes: functions that return an ONNX model."""

import copy
import inspect
import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx

from npubench.errors import CellError
from npubench.models import user_code
from npubench.models.graph import files
from npubench.models.graph.view import live_inputs
from npubench.models.runtime import Feed
from npubench.models.workloads import dimensions, onnx_model
from npubench.models.workloads.draft import Draft
from npubench.specs import UserFunction, Value, WorkloadSpec


def workload(function: UserFunction, params: Mapping[str, Value]) -> Draft:
    call = user_code.load(function)
    declared = inspect.signature(call).parameters
    # A parameter's value is a whole number or text, so a fraction or a flag travels as JSON.
    arguments = {
        name: json.loads(str(value)) if isinstance(declared[name].default, bool | float) else value
        for name, value in params.items()
    }
    with user_code.blaming(function):
        model = call(**arguments)
    draft = _draft(function, model)
    for name, shape in dimensions.signature(draft.model).items():
        if shape is None or not all(isinstance(size, int) for size in shape):
            raise CellError(
                "failed",
                f"{function.title} leaves the shape of the input '{name}' open. Give each of its "
                "dimensions a size, from a parameter of the function.",
            )
    return draft


def rewrite(function: UserFunction, source: Path, target: Path) -> None:
    if not _transform(function, source, target):
        raise CellError("unsupported", f"{function.title} found nothing to change in this model.")


def scheme(function: UserFunction, source: Path, target: Path, samples: Iterable[Feed]) -> None:
    _transform(function, source, target, [dict(sample) for sample in samples])


def _transform(function: UserFunction, source: Path, target: Path, *more: object) -> bool:
    """Write what the function makes of a model. Returns whether that differs from the model."""
    call, original = user_code.load(function), onnx.load(source)
    given = copy.deepcopy(original)
    with user_code.blaming(function):
        model = call(given, *more)
    changed = model != original
    draft = _draft(function, model)
    if (before := _ports(original)) != (after := _ports(draft.model)):
        raise CellError(
            "failed",
            f"{function.title} must keep the names and the order of the inputs and outputs. "
            f"It changed {before} to {after}.",
        )
    draft.write_weights(target.parent)
    files.write_model(draft.model, target)
    return bool(changed)


def _ports(model: onnx.ModelProto) -> str:
    sides = live_inputs(model), model.graph.output
    return " -> ".join(", ".join(value.name for value in side) for side in sides)


def _draft(function: UserFunction, model: object) -> Draft:
    """Through a file, so that it gets the same repairs as any user's model."""
    if not isinstance(model, onnx.ModelProto):
        kind = type(model).__name__
        raise CellError("failed", f"{function.title} must return an onnx.ModelProto, not {kind}.")
    scratch = tempfile.TemporaryDirectory()
    file = Path(scratch.name) / f"{function.name}.onnx"
    with user_code.blaming(function):
        files.write_with_weights(model, file)
    draft = onnx_model.draft(WorkloadSpec(name=function.title), file, scratch)
    dimensions.require_tensors(draft.model)
    return draft
