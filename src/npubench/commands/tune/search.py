"""Change one thing at a time, keep what helps, and go round again until nothing does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from npubench.commands.tune.space import Candidate, Space

# The budget is looked at between batches. Larger ones waste less on Snakemake's start-up.
_BATCH = 4
# A value that is this many times slower than the best on its axis is not tried again.
_HOPELESS = 4

# Each candidate's milliseconds; None if it failed, has no time, or missed the error budget.
Judge = Callable[[Sequence[Candidate]], Sequence[float | None]]


@dataclass(frozen=True)
class Searched:
    tried: list[Candidate]
    # Those within the error budget, the fastest first.
    ranked: list[Candidate]
    finished: bool


def search(space: Space, judge: Judge, in_time: Callable[[], bool]) -> Searched:
    """`judge` is always given all that was tried, and must run only what is new."""
    tried = [Candidate(space.schemes[0], space.modes[0])]
    times = judge(tried)

    def ranked() -> list[Candidate]:
        pairs = sorted(zip(times, tried, strict=True), key=lambda pair: pair[0] or math.inf)
        return [candidate for ms, candidate in pairs if ms]

    count = 0
    dropped: set[tuple[str, str | None]] = set()
    while count < len(tried):
        count = len(tried)
        for axis in space.axes:
            best = next(iter(ranked()), tried[0])
            moves = [m for m in space.moves(axis, best) if (axis, m.value(axis)) not in dropped]
            new = [move for move in moves if move not in tried]
            for start in range(0, len(new), _BATCH):
                if not in_time():
                    return Searched(tried, ranked(), finished=False)
                tried += new[start : start + _BATCH]
                times = judge(tried)
            found = {move.value(axis): times[tried.index(move)] for move in moves}
            if least := min(filter(None, found.values()), default=None):
                dropped |= {
                    (axis, v) for v, ms in found.items() if not ms or ms > _HOPELESS * least
                }
    return Searched(tried, ranked(), finished=True)
