"""The error of a model's outputs against the reference."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npubench.errors import CellError
from npubench.models.graph.shapes import shape_text
from npubench.models.runtime import Array
from npubench.store.records import Accuracy

# Beyond what 32-bit floats resolve. An exact answer gets this, and NaN or infinity its negative.
SNR_LIMIT_DB = 150.0
_CHUNK = 1 << 20


@dataclass
class _Sums:
    count: int = 0
    absolute_error: float = 0.0
    largest_error: float = 0.0
    squared_error: float = 0.0
    mean: float = 0.0
    # Squared deviations of the reference from its mean.
    variation: float = 0.0

    def add(self, actual: Array, expected: Array) -> None:
        # Infinities that the reference has too, as in an attention mask, are right.
        compared = np.isfinite(expected) | (actual != expected)
        if not compared.all():
            actual, expected = actual[compared], expected[compared]
        if not expected.size:
            return
        error = np.abs(actual - expected)
        self.absolute_error += float(error.sum())
        self.largest_error = max(self.largest_error, float(error.max()))
        self.squared_error += float(np.square(error).sum())
        shift = float(expected.mean()) - self.mean
        share = expected.size / (self.count + expected.size)
        self.variation += float(expected.var()) * expected.size + shift * shift * self.count * share
        self.mean += shift * share
        self.count += expected.size

    def snr_db(self) -> float:
        # The signal is the reference's variation. By its magnitude, a constant answer would get
        # 25 dB on the MatMul. Only a reference that doesn't vary is judged by its magnitude.
        signal = self.variation or self.mean * self.mean * self.count
        if self.squared_error == 0:
            return SNR_LIMIT_DB
        ratio = signal / self.squared_error
        if not ratio > 0:
            return -SNR_LIMIT_DB
        return min(max(10 * math.log10(ratio), -SNR_LIMIT_DB), SNR_LIMIT_DB)


class ErrorMeter:
    """Pools the error over samples. The signal-to-noise ratio is that of the worst output."""

    def __init__(self) -> None:
        self._outputs: dict[int, _Sums] = defaultdict(_Sums)

    def add(self, actual: Sequence[Array], expected: Sequence[Array]) -> None:
        for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
            if got.shape != wanted.shape:
                raise CellError(
                    "failed",
                    f"Output {index} is {shape_text(got.shape)}, where the reference is "
                    f"{shape_text(wanted.shape)}, so the two can't be compared.",
                )
            sums, pair = self._outputs[index], (got.reshape(-1), wanted.reshape(-1))
            with np.errstate(all="ignore"):
                for start in range(0, got.size, _CHUNK):
                    sums.add(*(side[start : start + _CHUNK].astype(np.float64) for side in pair))

    def result(self) -> Accuracy:
        outputs = self._outputs.values()
        mae = sum(o.absolute_error for o in outputs) / max(sum(o.count for o in outputs), 1)
        finite = math.isfinite(mae)
        return Accuracy(
            mae=mae if finite else None,
            max_error=max(o.largest_error for o in outputs) if finite else None,
            snr_db=min(o.snr_db() for o in outputs),
        )


def snr_db(actual: Array, expected: Array) -> float:
    meter = ErrorMeter()
    meter.add([actual], [expected])
    return meter.result().snr_db


def sample_positions(size: int, most: int) -> Array:
    """The same scattered positions every time. A stride would follow the tensor's layout."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).integers(0, size, most))


def thinned(outputs: Sequence[Array]) -> list[Array]:
    """A fixed sample of each output: enough to measure the error, and small enough to store."""
    return [output.reshape(-1)[sample_positions(output.size, 1 << 18)] for output in outputs]
