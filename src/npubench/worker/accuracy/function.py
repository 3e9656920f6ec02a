"""Call the measure that a user wrote."""

import inspect
import math
from collections.abc import Sequence
from pathlib import Path

from npubench.errors import CellError, unknown
from npubench.models import user_code
from npubench.models.graph import files
from npubench.models.graph.view import live_inputs
from npubench.models.runtime import Array
from npubench.specs import UserFunction
from npubench.store.records import Workload
from npubench.worker import tensors
from npubench.worker.jobs import float_model

_ARGUMENTS = ("outputs", "reference", "inputs", "labels")


class Scorer:
    def __init__(self, function: UserFunction, workload: Workload, folder: Path) -> None:
        self._folder, self._outputs = folder, [output.name for output in workload.outputs]
        self._inputs = [value.name for value in live_inputs(files.read_model(float_model(folder)))]
        self._function, self._title, self._call = function, function.title, user_code.load(function)
        parameters = inspect.signature(self._call).parameters
        self._wants = [name for name in parameters if name in _ARGUMENTS]
        for name, parameter in parameters.items():
            named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if named and name not in _ARGUMENTS and parameter.default is parameter.empty:
                raise CellError("failed", f"{self._title}: {unknown('argument', name, _ARGUMENTS)}")

    def score(self, sample: int, outputs: Sequence[Array]) -> float:
        reference = tensors.load(self._folder, "reference", sample)
        inputs = tensors.load(self._folder, "inputs", sample)
        given = {
            "outputs": dict(zip(self._outputs, outputs, strict=True)),
            "reference": dict(zip(self._outputs, reference, strict=True)),
            "inputs": dict(zip(self._inputs, inputs, strict=True)),
            "labels": tensors.load_labels(self._folder, sample),
        }
        if "labels" in self._wants and not given["labels"]:
            raise CellError(
                "failed",
                f"{self._title} wants labels, and there are none. Save them in the .npz file of "
                "`inputs`, under any name that is no input's.",
            )
        # Copies, since the function may change them.
        copies = {key: {n: a.copy() for n, a in given[key].items()} for key in self._wants}
        with user_code.blaming(self._function):
            score = float(self._call(**copies))
        if not math.isfinite(score):
            raise CellError("failed", f"{self._title} gave {score}. It must give a finite number.")
        return score
