"""The error of a model's outputs against the reference, pooled over the samples."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from npubench.models.graph.shapes import shape_text
from npubench.models.runtime import Array
from npubench.store.records import Accuracy, Output, OutputError
from npubench.worker.accuracy.slices import SliceFinder
from npubench.worker.accuracy.snr import SNR_LIMIT_DB, Sums, comparable, decibels
from npubench.worker.accuracy.vectors import Vectors

# Small enough to stay in the processor's cache.
_CHUNK = 1 << 16


class ErrorMeter:
    """Without `detailed`, it finds only the SNR and the absolute errors."""

    def __init__(self, outputs: Sequence[Output], *, detailed: bool = True) -> None:
        self._meters = [_OutputMeter(output, detailed) for output in outputs]
        # Slices of whole numbers are judged as an output of their own.
        self._whole = {
            index: _OutputMeter(Output(name=_sliced_name(output), discrete=True), detailed)
            for index, output in enumerate(outputs)
            if output.whole_indices and output.compared and detailed
        }
        self._sample_errors: list[float] = []

    def add(
        self, actual: Sequence[Array], expected: Sequence[Array], real: Sequence[Array]
    ) -> None:
        """`real` broadcasts to each output, and is false at its padded positions."""
        errors, sides = [], zip(self._meters, actual, expected, real, strict=True)
        with np.errstate(all="ignore"):
            for index, (meter, own, right, counts) in enumerate(sides):
                if index in self._whole and own.size == right.size:
                    whole = whole_slices(meter.output, right.shape)
                    errors.append(self._whole[index].add(own, right, counts & whole))
                    # A mistake counts once. A smaller error still counts as any value's does.
                    counts = counts & ~(whole & (own.reshape(right.shape).round() != right))
                if meter.output.compared:
                    errors.append(meter.add(own, right, counts))
        self._sample_errors.append(float(np.nan_to_num(sum(errors), nan=math.inf)))

    @property
    def worst_sample(self) -> int:
        return int(np.argmax(self._sample_errors))

    def result(self) -> Accuracy:
        meters = [m for m in (*self._meters, *self._whole.values()) if m.output.compared]
        with np.errstate(all="ignore"):
            outputs = tuple(meter.result() for meter in meters)
        sums = [meter.sums for meter in meters]
        mae = sum(own.absolute_error for own in sums) / max(sum(own.count for own in sums), 1)
        known = math.isfinite(mae) and not any(output.shapes for output in outputs)
        return Accuracy(
            mae=mae if known else None,
            max_error=max(own.largest_error for own in sums) if known else None,
            snr_db=min(output.snr_db for output in outputs),
            outputs=outputs,
        )


def whole_slices(output: Output, shape: tuple[int, ...]) -> Array:
    """A mask of the slices that hold whole numbers. It broadcasts to the output."""
    lengths = [size if axis == output.whole_axis else 1 for axis, size in enumerate(shape)]
    return np.isin(np.arange(math.prod(lengths)), output.whole_indices).reshape(lengths)


def _sliced_name(output: Output) -> str:
    """A name for the slices that hold whole numbers, such as `y[:, :, 5]`."""
    indices = output.whole_indices
    shown = ", ".join(map(str, indices if len(indices) <= 4 else (*indices[:3], "...")))
    places = [*[":"] * output.whole_axis, shown if len(indices) == 1 else f"[{shown}]"]
    return f"{output.name}[{', '.join(places)}]"


class _OutputMeter:
    def __init__(self, output: Output, detailed: bool) -> None:
        self.output, self.sums = output, Sums()
        self._detailed = detailed and not output.discrete
        self._vectors, self._slices = Vectors(), SliceFinder(output)
        self._shapes: tuple[str, str] | None = None
        # For integers and booleans: how many were equal, and how often the reference has each.
        self._equal: int | None = None
        self._classes: Counter[int] = Counter()

    def add(self, actual: Array, expected: Array, real: Array) -> float:
        """Returns the sample's squared error."""
        if np.squeeze(actual).shape != np.squeeze(expected).shape:
            self._shapes = self._shapes or (shape_text(actual.shape), shape_text(expected.shape))
            return math.inf
        if not expected.size:
            return 0.0
        actual, before = actual.reshape(expected.shape), self.sums.squared_error
        kept = np.broadcast_to(real & comparable(actual, expected), expected.shape)
        if expected.dtype.kind in "biu" or self.output.discrete:
            # A quantized float stands for the nearest whole number.
            equal = (actual.round() if expected.dtype.kind == "f" else actual) == expected
            self._equal = (self._equal or 0) + int(np.count_nonzero(equal & kept))
        if self.output.discrete:
            self._classes += dict(zip(*np.unique(expected[kept], return_counts=True), strict=True))
        # Trailing axes of size 1, as after a global pooling, hold no vector.
        length = next((size for size in reversed(expected.shape) if size != 1), 1)
        rows = [side.reshape(-1, length) for side in (actual, expected, kept)]
        step = _CHUNK // length + 1
        for start in range(0, len(rows[0]), step):
            got, wanted, counts = (side[start : start + step] for side in rows)
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            self.sums.add(*((got, wanted) if counts.all() else (got[counts], wanted[counts])))
            if self._detailed:
                self._vectors.add(got, wanted, counts)
        # Integers are rounded in the reference too, so their small values can't be judged alone.
        if self._detailed and expected.dtype.kind == "f":
            self._slices.add(actual, expected, kept)
        return self.sums.squared_error - before

    def result(self) -> OutputError:
        name, count = self.output.name, self.sums.count
        if self._shapes:
            return OutputError(name=name, snr_db=-SNR_LIMIT_DB, shapes=self._shapes)
        snr_db = self.sums.snr_db(self.output.spread)
        if self.output.discrete and count:
            # As for real numbers, the best constant answer scores 0 dB.
            missed_by_constant = count - int(max(self._classes.values()))
            snr_db = decibels(missed_by_constant or count, count - (self._equal or 0))
        return OutputError(
            name=name,
            snr_db=snr_db,
            discrete=self.output.discrete,
            exact_agreement=self._equal / count if self._equal is not None and count else None,
            part=self._slices.worst(),
            **self._vectors.measures(),
        )
