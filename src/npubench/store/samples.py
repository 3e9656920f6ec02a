"""Small sums over samples. Timing workers import this, so it stays light."""

import math
import statistics
from collections.abc import Sequence

# For normal values: the standard deviation in median absolute deviations, and how much more a
# median scatters than a mean.
_SIGMA_PER_MAD, _MEDIAN_PER_MEAN = 1.4826, 1.2533


def spread(values: Sequence[float]) -> float:
    """A standard deviation that outliers don't move."""
    centre = statistics.median(values)
    return _SIGMA_PER_MAD * statistics.median(abs(value - centre) for value in values)


def median_error(values: Sequence[float]) -> float:
    """The standard error of the median of independent values."""
    return _MEDIAN_PER_MEAN * spread(values) / math.sqrt(len(values))


def thinned(times: list[int], most: int) -> list[int]:
    """Evenly spaced, so that a trivial model's record stays small."""
    return times[:: -(-len(times) // most) or 1]
