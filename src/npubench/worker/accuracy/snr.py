"""Signal to error, and the fixed samples of a tensor that it can be taken from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npubench.models.runtime import Array

# Beyond what 32-bit floats resolve. An exact answer gets this, and NaN or infinity its negative.
SNR_LIMIT_DB = 150.0
# A logit masked this deeply stays masked if fp16 turns it into its lowest value or into -inf.
_DEEP_MASK, _LOWEST_HALF = -1e6, -65504


@dataclass
class Sums:
    count: int = 0
    absolute_error: float = 0.0
    largest_error: float = 0.0
    squared_error: float = 0.0
    mean: float = 0.0
    # Squared deviations of the reference from its mean.
    variation: float = 0.0

    def add(self, actual: Array, expected: Array) -> None:
        if not expected.size:
            return
        error = np.abs(actual - expected).ravel()
        self.absolute_error += float(error.sum())
        self.largest_error = max(self.largest_error, float(error.max()))
        self.squared_error += float(np.einsum("i,i", error, error))
        shift = float(expected.mean()) - self.mean
        share = expected.size / (self.count + expected.size)
        self.variation += float(expected.var()) * expected.size + shift * shift * self.count * share
        self.mean += shift * share
        self.count += expected.size

    def snr_db(self, least_spread: float = 0) -> float:
        # The signal is the reference's variation. By its magnitude, a constant answer would get
        # 25 dB on the MatMul. Only a reference that doesn't vary is judged by its magnitude.
        variation = max(self.variation, least_spread**2 * self.count)
        return decibels(variation or self.mean * self.mean * self.count, self.squared_error)


def decibels(signal: float, error: float) -> float:
    if error == 0:
        return SNR_LIMIT_DB
    if not signal / error > 0:
        return -SNR_LIMIT_DB
    return min(max(10 * math.log10(signal / error), -SNR_LIMIT_DB), SNR_LIMIT_DB)


def comparable(actual: Array, expected: Array) -> Array:
    """False where both hold the same infinity, as in an attention mask: that is right."""
    if not expected.size or (expected.min() > _DEEP_MASK and expected.max() < math.inf):
        return np.array(True)
    masked = (expected <= _DEEP_MASK) & (actual <= _LOWEST_HALF)
    return np.asarray(~masked & (np.isfinite(expected) | (actual != expected)))


def snr_db(actual: Array, expected: Array) -> float:
    sums = Sums()
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        kept = comparable(actual, expected)
        sums.add(actual[kept], expected[kept])
    return sums.snr_db()


def sample_positions(size: int, most: int) -> Array:
    """The same scattered positions every time. A stride would follow the tensor's layout."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).integers(0, size, most))


def scattered(outputs: Sequence[Array], most: int = 1 << 18) -> list[Array]:
    """A fixed sample of each output: enough to measure the error, and small enough to store."""
    return [np.asarray(output.flat[sample_positions(output.size, most)]) for output in outputs]
