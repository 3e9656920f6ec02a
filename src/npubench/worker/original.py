"""A user's model as it was before `bound` and `after` changed it.

It takes the samples. One run of it gives both the inputs of the part after a cut and the right
answers, so the two agree even if the part before the cut draws random numbers.
"""

import copy
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.errors import CellError, InputError
from npubench.finding import Finding
from npubench.models import runtime
from npubench.models.graph import evaluated_shapes, files, flow
from npubench.models.graph.builder import Builder
from npubench.models.graph.shapes import shape_text
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.workloads import bounds
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec
from npubench.store.records import Output, Port, Workload
from npubench.worker import work_shares
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.jobs import MODEL_FILE

# Sums in another order differ by less than this share of the largest value.
_ROUNDING = 1e-3


class Original:
    def __init__(self, spec: WorkloadSpec, changed: Graph) -> None:
        self._spec, self._changed = spec, changed
        self.draft = load_draft(replace(spec, bounds={}, after=()))
        self.graph = evaluated_shapes.view(self.draft.model)
        self.file = Path(tempfile.mkdtemp(dir=Path.cwd()), MODEL_FILE)
        self.draft.write_weights(self.file.parent)
        files.write_model(self.draft.model, self.file)

        probed = copy.deepcopy(self.draft.model)
        builder = Builder(probed.graph, "npubench/")
        self._at_cut = [name for name in changed.inputs if name not in self.graph.inputs]
        for name in (name for name in self._at_cut if name not in self.graph.outputs):
            builder.output(name, dtype=changed.tensor(name).dtype)
        self._shapes = {
            name: builder.output(builder.op("Shape", name), dtype="int64") for name in spec.bounds
        }
        self._names = [value.name for value in probed.graph.output]
        with runtime.failing_as("unsupported", "ONNX Runtime can't load the model: {cause}."):
            self._session = files.open_edited(probed, self.file)
        self._meter = ErrorMeter([Output(name=name) for name in changed.outputs])
        # For each sample, the shapes that the bounded tensors have without their bounds.
        self._needed: list[dict[str, Array]] = []
        self._is_same = True

    def run(self, feed: Feed) -> tuple[Feed, Feed]:
        """The changed model's inputs, and the values of this model's outputs and probes."""
        values = dict(zip(self._names, runtime.run_once(self._session, feed), strict=True))
        for name, probe in self._shapes.items():
            try:
                bounds.require_rank(name, self._spec.bounds[name], len(values[probe]))
            except InputError as error:
                raise CellError("failed", str(error)) from error
        given, changed = {**feed, **values}, self._changed
        return {n: _fitted(given[n], changed.tensor(n).shape or ()) for n in changed.inputs}, values

    def expected(
        self, values: Feed, outputs: Sequence[Array], real: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        """A run's answers in the shapes of the changed model's, and the positions that count."""
        originals = [values[name] for name in self._changed.outputs]
        expected, counted = [], []
        for right, own, counts in zip(originals, outputs, real, strict=True):
            expected.append(_fitted(right, own.shape))
            counted.append(counts & _fitted(np.ones(right.shape, bool), own.shape))
        self._meter.add(outputs, expected, counted)
        self._is_same &= all(map(_agree, originals, outputs))
        self._needed.append({name: values[probe] for name, probe in self._shapes.items()})
        return expected, counted

    def described(self, workload: Workload, feed: Feed) -> Workload:
        """With what its readers must know, once `expected` has seen every sample."""
        changed = self._changed
        # Ports tell the later steps that another model is the reference.
        names = (*changed.inputs, *changed.outputs)
        ports = tuple(Port(name=name, dtype=changed.tensor(name).dtype) for name in names)
        is_compared = all(output.compared for output in workload.outputs)
        changes = tuple(self._changes(feed, is_compared=is_compared))
        return replace(workload, ports=ports, changes=changes)

    def _changes(self, feed: Feed, *, is_compared: bool) -> Iterator[Finding]:
        spec = self._spec
        if spec.after:
            share = work_shares.of_run(self.graph, self.file, feed)
            macs_pct = 100 * share(flow.downstream(self.graph, spec.after))
            yield Finding.of("cut", after=tuple(f"'{n}'" for n in spec.after), macs_pct=macs_pct)
        if spec.bounds:
            spare = [np.hstack([spec.bounds[n] - own[n] for n in own]) for own in self._needed]
            most = (np.max([own[name] for own in self._needed], axis=0) for name in spec.bounds)
            is_tested = is_compared and np.any(spare)
            error = self._meter.result() if is_tested else None
            yield Finding.of(
                "bounded",
                shapes=tuple(f"'{n}' at {shape_text(shape)}" for n, shape in spec.bounds.items()),
                needed=tuple(shape_text(tuple(shape)) for shape in most),
                samples=len(spare),
                longer=sum(bool(sizes.min() < 0) for sizes in spare) or None,
                same=bool(error) and self._is_same,
                snr_db=error.snr_db if error else None,
                least_db=error.least_snr_db if error and not self._is_same else None,
                seeded=not spec.inputs,
            )


def _agree(right: Array, own: Array) -> bool:
    """Whether two answers differ only by rounding, as far as both go."""
    both = tuple(map(slice, map(min, right.shape, own.shape)))
    if right.dtype.kind != "f":
        return np.array_equal(own[both], right[both])
    tolerance = _ROUNDING * np.abs(right[np.isfinite(right)]).max(initial=0)
    return np.allclose(own[both], right[both], rtol=0, atol=tolerance, equal_nan=True)


def _fitted(array: Array, shape: tuple[int, ...]) -> Array:
    """Cut off, or padded with zeros, at the end of each axis."""
    if array.ndim != len(shape):
        raise CellError("failed", "The bound changes the rank of a tensor. Check its sizes.")
    fitted, both = np.zeros(shape, array.dtype), tuple(map(slice, map(min, array.shape, shape)))
    fitted[both] = array[both]
    return fitted
