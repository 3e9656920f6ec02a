"""More samples for a case, and its values in other types and sizes.

A test of onnx's has one sample, often of a few round numbers. Its output may be one number, or the
same throughout, and no error can be judged against that.
"""

from collections.abc import Callable

import numpy as np

from npubench.models.runtime import Array

# Like a token's id. fp16 holds only every 16th whole number of this size.
_LARGE_INTEGER = 30_000
# fp16 holds these, and not their squares.
_TINY, _HUGE = 1e-4, 2e4


def uneven(values: Array, rng: np.random.Generator) -> Array:
    """Floats that are all alike, as many tests' weights are, would hide a wrong order."""
    if values.dtype.kind != "f" or values.size < 2 or (values != values.flat[0]).any():
        return values
    return np.asarray(values * rng.uniform(0.25, 1.75, values.shape), values.dtype)


def resampled(values: Array, rng: np.random.Generator, *, is_data: bool) -> Array:
    """Other values within the same range, which the operator is known to take.

    Only the data is shuffled throughout. Rows of indices and of coordinates stay whole.
    """
    if values.ndim == 0:
        return np.asarray(~values) if values.dtype.kind == "b" else values
    mixed = rng.permutation(values.ravel() if is_data else values).reshape(values.shape)
    if mixed.dtype.kind != "f" or not np.isfinite(mixed).any():
        return mixed
    # A shuffle alone would leave a sum or a maximum as it was.
    centre = rng.choice(mixed[np.isfinite(mixed)])
    shrunk = centre + (mixed - centre) * rng.uniform(0.5, 1)
    # A device that rounds its inputs to fp16 must not flip a Floor or a comparison by that alone.
    with np.errstate(over="ignore"):
        rounded = shrunk.astype(np.float16)
    in_range = np.isfinite(rounded) & (rounded != 0)
    return np.asarray(np.where(in_range, rounded, shrunk), values.dtype)


def _unit(values: Array) -> Array:
    return np.asarray(values / (np.abs(values).max(initial=0) or 1), np.float32)


def _small_integers(values: Array) -> Array:
    """From -8 to 8, so that some are equal. None is 0, which can't divide."""
    return np.asarray(np.copysign(np.ceil(8 * np.abs(_unit(values))).clip(1), values), np.int64)


def _with_zeros(values: Array) -> Array:
    zeros = values.copy()
    zeros.flat[::3], zeros.flat[::6] = 0.0, -0.0
    return zeros


# The other changes decide which inputs are live.
OF_VALUES: dict[str, Callable[[Array], Array]] = {
    "float32": lambda values: values.astype(np.float32),
    "float16": lambda values: values.astype(np.float16),
    "float64": lambda values: values.astype(np.float64),
    "bool": lambda values: values > np.median(values),
    "int32": lambda values: _small_integers(values).astype(np.int32),
    "int64_large": lambda values: _small_integers(values) + _LARGE_INTEGER,
    "int64_huge": lambda values: _small_integers(values) + 2**40,
    # For a test whose large, positive values saturate its gates or leave only noise in a spectrum.
    "centred": lambda values: _unit(values - values.mean()),
    # Quantizing a value that lies on a step would move it to either side.
    "no_ties": lambda values: np.floor(2 * values) / 2 + np.float32(0.25),
    "minus_zero": _with_zeros,
    "tiny": lambda values: _unit(values) * np.float32(_TINY),
    "huge": lambda values: _unit(values) * np.float32(_HUGE),
}
# The others change the constants of the data's type too.
OF_LIVE_VALUES = ("no_ties", "minus_zero", "tiny", "huge")
