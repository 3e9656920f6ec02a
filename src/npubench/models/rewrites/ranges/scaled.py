"""The form in which each tensor is carried, and the nodes that turn one form into another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant
from npubench.models.rewrites.ranges.survey import LARGE, Survey

# A tensor's peak is put here. It may grow 64 times, and values 2 ** 24 times smaller stay precise.
_PEAK = 2.0**10
# A scale that leaves the peak between this and LARGE is not worth a node to change it.
_LEAST_PEAK = 2.0**6


@dataclass(frozen=True)
class Scaled:
    """The true values are (value * scale) ** degree. With degree 2, `value` is never negative."""

    value: ir.Value
    scale: float = 1.0
    degree: int = 1


class Scaler:
    def __init__(self, editor: Editor, survey: Survey) -> None:
        self.editor, self.survey = editor, survey
        self._held: dict[str | None, Scaled] = {}

    def hold(self, value: ir.Value, form: Scaled) -> None:
        self._held[value.name] = form

    def held(self, value: ir.Value) -> Scaled:
        return self._held.get(value.name) or Scaled(value)

    def concerns(self, node: ir.Node) -> bool:
        """Whether any of its tensors needs a scale, and the ranges of all of them are known."""
        values = [value for value in (*node.inputs, *node.outputs) if value]
        live = [v for v in values if v.dtype in (None, ir.DataType.FLOAT) and constant(v) is None]
        known = bool(live) and all(value.name in self.survey.peaks for value in live)
        needed = (v.name in self.survey.at_risk or self.held(v).degree == 2 for v in values)
        return not node.domain and known and any(needed)

    def degree(self, operands: Iterable[ir.Value]) -> int:
        """2 if each is a square, or a constant beside one that has a root."""
        arrays = {value: constant(value) for value in operands}
        degrees = {self.held(value).degree for value, array in arrays.items() if array is None}
        negative = (array.min(initial=0) < 0 for array in arrays.values() if array is not None)
        return 2 if degrees == {2} and not any(negative) else 1

    def peak(self, value: ir.Value, degree: int = 1) -> float:
        return float(self.survey.peaks.get(value.name, 0) ** (1 / degree))

    def scale_for(self, values: Sequence[ir.Value], degree: int = 1, *handy: float) -> float:
        """One that suits them all: if it can be, a handy one or one that any of them has."""
        live = [value for value in values if constant(value) is None]
        peak = max(self.peak(value, degree) for value in live)
        if not peak or (degree == 1 and self.survey.at_risk.isdisjoint(v.name for v in live)):
            return 1.0
        own = (form.scale for form in map(self.held, live) if form.degree == degree)
        suitable = (scale for scale in (*handy, *own) if _LEAST_PEAK <= peak / scale <= LARGE)
        return next(suitable, 2.0 ** math.ceil(math.log2(peak / _PEAK)))

    def at(self, value: ir.Value, scale: float, degree: int = 1) -> ir.Value:
        """One of the model's tensors in this form."""
        if (scale, degree) == (1, 1):
            return value
        if (array := constant(value)) is None:
            return self.convert(self.held(value), scale, degree)
        # A limit may be the largest float already.
        most = np.where(np.isfinite(array), np.finfo(np.float32).max, np.inf)
        scaled = np.clip(array.astype(float) ** (1 / degree) / scale, -most, most)
        return self.editor.constant(np.asarray(scaled, np.float32))

    def convert(self, form: Scaled, scale: float, degree: int = 1) -> ir.Value:
        if form.degree == degree:
            return self.editor.once(_times, form.value, form.scale / scale)
        root = self.editor.once(_times, form.value, form.scale / math.sqrt(scale))
        return self.editor.once(Editor.op, "Mul", root, root)


def _times(editor: Editor, value: ir.Value, factor: float) -> ir.Value:
    """In steps, if fp16 can't hold the factor itself."""
    while not math.isclose(factor, 1):
        step = min(max(factor, 2.0**-14), 2.0**15)
        value, factor = editor.op("Mul", value, step), factor / step
    return value
