"""What a search has found so far, and which set-up leads."""

from collections.abc import Sequence
from dataclasses import dataclass

from npubench.analysis.best import Contender, beats, ranked
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.space import Candidate, Space, is_no_faster, is_no_finer
from npubench.config.schema import Timing

MARGIN_PCT = Timing().same_within_pct
# A search for the layers to widen takes as long as this many builds.
BUILDS_FOR_MIXED = 3


@dataclass(frozen=True)
class Move:
    """One change to a set-up."""

    axis: str
    value: str
    parent: Candidate
    candidate: Candidate
    # The share of the time that it is expected to save.
    gain: float

    @property
    def builds(self) -> int:
        """What it takes beside a compile. An option leaves the model as it is."""
        if self.axis not in ("scheme", "mixed", "edges", "rewrite", "cure", "form"):
            return 0
        return BUILDS_FOR_MIXED if self.candidate.mixed else 1

    def waits_for(self, other: "Move") -> bool:
        """Whether the other's result may show that this one is not worth a try."""
        if self.axis == other.axis == "scheme":
            return is_no_finer(self.value, other.value) or is_no_faster(self.value, other.value)
        return False


class Search:
    """The caller takes moves that moves.py offers, and puts what it finds into `seen`."""

    def __init__(self, space: Space, *, measured: bool) -> None:
        self.space, self.measured = space, measured
        self.seen: dict[Candidate, Seen] = {}
        self.taken: dict[Candidate, Move] = {}

    def ranked(self) -> list[Candidate]:
        """Those that may win, the best first."""
        seen, may_win = self.seen, filter(self._may_win, self.seen)
        # Among equals, one that has run comes first, and then the more accurate.
        usable = sorted(may_win, key=lambda c: (not seen[c].ran, -(seen[c].snr_db or 0)))
        return ranked({c: self._contender(seen[c], c.changes) for c in usable}, MARGIN_PCT)

    def gains(self, before: Seen, after: Seen) -> bool:
        """Whether the difference is large enough to trust."""
        if before.falls_back != after.falls_back and not self.measured:
            return before.falls_back
        return beats(self._contender(after), self._contender(before), MARGIN_PCT)

    def time_of(self, seen: Seen) -> float | None:
        """What set-ups are ranked by: the time if it is measured, and else that on the user's chip.

        An estimate is for another chip, and overstates what integers gain. So it is scaled as its
        prediction was. One with no prediction is given the least favourable scale of any.
        """
        if self.measured or not seen.ms:
            return seen.ms or (None if self.measured else seen.predicted_ms)
        scales = [other.on_chip for other in self.seen.values() if other.on_chip]
        return seen.ms * (seen.on_chip or max(scales, default=1))

    def take(self, move: Move) -> Candidate:
        self.taken[move.candidate] = move
        return move.candidate

    def builds(self, batch: Sequence[Candidate]) -> int:
        """How many builds' time these take side by side."""
        return max((self.taken[c].builds for c in batch if c in self.taken), default=0)

    def lineage(self, last: Candidate) -> list[Candidate]:
        """From the start, each set-up that led to this one."""
        if (move := self.taken.get(last)) is None:
            return [last]
        steps = self.lineage(move.parent)
        # One value of an axis replaces another, which is then no step on the way.
        replaced = self.taken.get(move.parent)
        if replaced and {move.axis, replaced.axis} <= {"scheme", "mixed"}:
            steps.pop()
        return [*steps, last]

    def _contender(self, seen: Seen, changes: int = 0) -> Contender:
        """Each counts as checked, since none wins before it has run."""
        # Of two that fall back and have no time, the one that leaves less to the CPU is better.
        changes += 100 * len(seen.on_cpu) * (not self.measured)
        return Contender(
            ms=self.time_of(seen),
            measured=self.measured,
            falls_back=seen.falls_back,
            changes=changes,
        )

    def best(self) -> Candidate:
        return next(iter(self.ranked()), self.space.start)

    def wrong_schemes(self) -> set[str]:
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
