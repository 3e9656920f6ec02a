"""The set-ups that no other beats in both speed and error."""

import math
from collections.abc import Sequence

# Errors this close are the same error.
_SAME_DB = 0.1


def unbeaten(points: Sequence[tuple[float, float]]) -> list[int]:
    """Positions among (milliseconds, signal-to-error) pairs, the fastest first."""
    kept, best = [], -math.inf
    for index in sorted(range(len(points)), key=lambda i: (points[i][0], -points[i][1])):
        if points[index][1] > best + _SAME_DB:
            kept.append(index)
            best = points[index][1]
    return kept
