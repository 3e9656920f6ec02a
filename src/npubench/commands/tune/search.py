"""Change one thing at a time, cure what goes wrong, and go round again until nothing helps."""

import math
from collections.abc import Iterator, Mapping, Sequence

from npubench.analysis.best import Contender, beats, ranked
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.space import Candidate, Space, is_no_finer
from npubench.config.schema import Timing

# A value that is this many times slower than the best on its axis is not tried again.
_HOPELESS = 4
MARGIN_PCT = Timing().same_within_pct


class Search:
    """The caller judges the set-ups that `batches` gives, and puts what it finds into `seen`."""

    def __init__(self, space: Space, *, measured: bool) -> None:
        self.space, self._measured = space, measured
        self.seen: dict[Candidate, Seen] = {}
        # What each set-up was made from.
        self.parents: dict[Candidate, Candidate] = {}
        # The rewrites, in the order in which to try them.
        self.first: Sequence[str] = ()
        self._tried: set[tuple[str, str]] = set()
        self._dropped: set[tuple[str, str]] = set()

    def ranked(self) -> list[Candidate]:
        """Those that may win, the best first."""
        seen, may_win = self.seen, filter(self._may_win, self.seen)
        # Among equals, one that has run comes first, and then the more accurate.
        usable = sorted(may_win, key=lambda c: (not seen[c].ran, -(seen[c].snr_db or 0)))
        return ranked({c: self._contender(seen[c], c.changes) for c in usable}, MARGIN_PCT)

    def gains(self, before: Seen, after: Seen) -> bool:
        """Whether the difference is large enough to trust."""
        return beats(self._contender(after), self._contender(before), MARGIN_PCT)

    def batches(self, size: int) -> Iterator[list[Candidate]]:
        """It ends when no move from the best set-up is left to try."""
        count = -1
        while count < len(self.seen):
            count = len(self.seen)
            for axis in self.space.axes:
                yield from self._along(axis, size)

    def not_reached(self) -> list[tuple[str, str]]:
        """Each axis and value that could help, and was never tried."""
        moves = ((axis, *move) for axis in self.space.axes for move in self._moves(axis).items())
        return [
            (axis, value)
            for axis, value, move in moves
            if (axis, value) not in self._tried and move not in self.seen
        ]

    def ruled_out(self) -> list[str]:
        """The schemes that are not worth a try, because a finer one is wrong."""
        tried, wrong = {candidate.scheme for candidate in self.seen}, self._wrong_schemes()
        untried = (scheme for scheme in self.space.schemes if scheme not in tried)
        return [scheme for scheme in untried if any(is_no_finer(scheme, other) for other in wrong)]

    def lineage(self, last: Candidate) -> list[Candidate]:
        """From the start, each set-up that led to this one."""
        return [*self.lineage(self.parents[last]), last] if last in self.parents else [last]

    def _contender(self, seen: Seen, changes: int = 0) -> Contender:
        """Each counts as checked, since none wins before it has run."""
        return Contender(
            ms=seen.ms, measured=self._measured, falls_back=seen.falls_back, changes=changes
        )

    def _best(self) -> Candidate:
        return next(iter(self.ranked()), self.space.start)

    def _along(self, axis: str, size: int) -> Iterator[list[Candidate]]:
        taken: dict[str, Candidate] = {}
        while True:
            yield from self._cures()
            best, moves = self._best(), self._moves(axis)
            new = [v for v, move in moves.items() if v not in taken and move not in self.seen]
            if not new:
                break
            # Each rewrite is tried on top of the last one that helped.
            batch = {value: moves[value] for value in new[: 1 if axis == "rewrite" else size]}
            # One value of an axis replaces another, which is then no step on the way.
            again = axis != "rewrite" and best in taken.values()
            self.parents |= dict.fromkeys(batch.values(), self.parents[best] if again else best)
            yield list(dict.fromkeys(batch.values()))
            taken |= batch
            self._tried |= {(axis, value) for value in batch}
        self._drop_losers(axis, taken)

    def _cures(self) -> Iterator[list[Candidate]]:
        while cure := next(self._untried_cures(), None):
            self.parents[cure[1]] = cure[0]
            yield [cure[1]]

    def _untried_cures(self) -> Iterator[tuple[Candidate, Candidate]]:
        placed = any(not seen.fault and not seen.falls_back for seen in self.seen.values())
        for candidate, seen in self.seen.items():
            for_fallback = () if placed else seen.rewrites_for_fallback
            for name in filter(self.space.allows, (*for_fallback, *seen.rewrites_for_error)):
                if (cured := candidate.with_rewrite(name)) not in self.seen:
                    yield candidate, cured

    def _moves(self, axis: str) -> Mapping[str, Candidate]:
        best = self._best()
        moves = self.space.moves(axis, best)
        wanted = list(moves)
        if axis == "scheme":
            wanted = [scheme for scheme in moves if scheme not in self.ruled_out()]
        elif axis == "mixed":
            wanted = [scheme for scheme in moves if scheme in self._wrong_schemes()]
        elif axis == "rewrite":
            useful = self.seen[best].rewrites_for_speed | set(best.rewrites)
            wanted = [name for name in (*self.first, *moves) if name in moves and name in useful]
        return {value: moves[value] for value in wanted if (axis, value) not in self._dropped}

    def _drop_losers(self, axis: str, taken: Mapping[str, Candidate]) -> None:
        best = self._best()
        least_ms = self.seen[best].ms or math.inf
        for value, move in taken.items():
            slow = (self.seen[move].ms or 0) > _HOPELESS * least_ms
            if slow or (self.seen[move].fault and move not in self.lineage(best)):
                self._dropped.add((axis, value))

    def _wrong_schemes(self) -> set[str]:
        """Those that missed the gate, and have met it in no form."""
        plain = [candidate for candidate in self.seen if not candidate.mixed]
        wrong = {candidate.scheme for candidate in plain if self.seen[candidate].fault == "wrong"}
        return wrong - {candidate.scheme for candidate in plain if self._may_win(candidate)}

    def _may_win(self, candidate: Candidate) -> bool:
        """It is taken to fail a test that it has not had, where its like has failed that."""
        own, form = self.seen[candidate], (candidate.rewrites, candidate.params)
        if own.fault or own.held_out:
            return not own.fault
        return not any(
            seen.fault
            and (other.scheme, other.mixed) == (candidate.scheme, candidate.mixed)
            and not set(seen.rewrites_for_error) & set(candidate.rewrites)
            and (seen.by_scheme or (other.rewrites, other.params) == form)
            for other, seen in self.seen.items()
            if seen.finalist and (seen.held_out or not own.ran)
        )
