"""A tensor's least and greatest value, and what they tell of it."""

from typing import NamedTuple

# A mask lowers a logit by at least this much.
_LEAST_MASK = 500


class Range(NamedTuple):
    low: float
    high: float

    @property
    def extreme(self) -> float:
        return max(self, key=abs)

    @property
    def peak(self) -> float:
        return abs(self.extreme)


def is_masked(low: float, high: float) -> bool:
    """Whether a tensor with these extremes holds a mask's constant beside ordinary values."""
    return low <= -_LEAST_MASK and high < -low / 16
