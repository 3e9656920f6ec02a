"""Which set-up to try next: cures first, and then the change that promises most for its time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from npubench.analysis.best import Contender, beats, ranked
from npubench.commands.tune import prospects
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.prospects import SLIGHT
from npubench.commands.tune.space import Candidate, Space, is_no_faster, is_no_finer
from npubench.config.schema import Timing
from npubench.models.schemes.catalog import SCHEMES, quantizes

MARGIN_PCT = Timing().same_within_pct
# A change that made a set-up this many times slower is not tried on another. The best form of a
# generated workload depends far more on its scheme than a network's does.
_HOPELESS, _HOPELESS_WITH_FORMS = 1.1, 4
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
    """The caller takes some of the `moves`, and puts what it finds into `seen`."""

    def __init__(self, space: Space, *, measured: bool) -> None:
        self.space, self._measured = space, measured
        self.seen: dict[Candidate, Seen] = {}
        self._taken: dict[Candidate, Move] = {}

    def ranked(self) -> list[Candidate]:
        """Those that may win, the best first."""
        seen, may_win = self.seen, filter(self._may_win, self.seen)
        # Among equals, one that has run comes first, and then the more accurate.
        usable = sorted(may_win, key=lambda c: (not seen[c].ran, -(seen[c].snr_db or 0)))
        return ranked({c: self._contender(seen[c], c.changes) for c in usable}, MARGIN_PCT)

    def gains(self, before: Seen, after: Seen) -> bool:
        """Whether the difference is large enough to trust."""
        if before.falls_back != after.falls_back and not self._measured:
            return before.falls_back
        return beats(self._contender(after), self._contender(before), MARGIN_PCT)

    def time_of(self, seen: Seen) -> float | None:
        """What set-ups are ranked by: the time if it is measured, and else that on the user's chip.

        An estimate is for another chip, and overstates what integers gain. So it is scaled as its
        prediction was. One with no prediction is given the least favourable scale of any.
        """
        if self._measured or not seen.ms:
            return seen.ms or (None if self._measured else seen.predicted_ms)
        scales = [other.on_chip for other in self.seen.values() if other.on_chip]
        return seen.ms * (seen.on_chip or max(scales, default=1))

    def moves(self) -> list[Move]:
        """All that is worth trying now, the most gain for its work first. Cures go alone."""
        if cures := list(self._cures()):
            return cures[:1]
        best = self._best()
        moves = (move for axis in self.space.axes for move in self._along(axis, best))
        worthwhile = {move.candidate: move for move in moves if move.gain > 0}
        return sorted(worthwhile.values(), key=lambda move: -move.gain / (1 + move.builds))

    def take(self, move: Move) -> Candidate:
        self._taken[move.candidate] = move
        return move.candidate

    def builds(self, batch: Sequence[Candidate]) -> int:
        """How many builds' time these take side by side."""
        return max((self._taken[c].builds for c in batch if c in self._taken), default=0)

    def ruled_out(self) -> dict[str, list[str]]:
        """The schemes that were not worth a try: as too `coarse`, or as too `wide`."""
        tried, reasons = {candidate.scheme for candidate in self.seen}, dict[str, list[str]]()
        for scheme in (scheme for scheme in self.space.schemes if scheme not in tried):
            if reason := self._why_not(scheme):
                reasons.setdefault(reason, []).append(scheme)
        return reasons

    def lineage(self, last: Candidate) -> list[Candidate]:
        """From the start, each set-up that led to this one."""
        if (move := self._taken.get(last)) is None:
            return [last]
        steps = self.lineage(move.parent)
        # One value of an axis replaces another, which is then no step on the way.
        replaced = self._taken.get(move.parent)
        if replaced and {move.axis, replaced.axis} <= {"scheme", "mixed"}:
            steps.pop()
        return [*steps, last]

    def _contender(self, seen: Seen, changes: int = 0) -> Contender:
        """Each counts as checked, since none wins before it has run."""
        # Of two that fall back and have no time, the one that leaves less to the CPU is better.
        changes += 100 * len(seen.on_cpu) * (not self._measured)
        return Contender(
            ms=self.time_of(seen),
            measured=self._measured,
            falls_back=seen.falls_back,
            changes=changes,
        )

    def _best(self) -> Candidate:
        return next(iter(self.ranked()), self.space.start)

    def _cures(self) -> Iterator[Move]:
        placed = any(not seen.fault and not seen.falls_back for seen in self.seen.values())
        # The latest first, since one cure may uncover the next fault.
        for candidate, seen in reversed(self.seen.items()):
            for_fallback = () if placed else seen.rewrites_for_fallback
            for name in filter(self.space.allows, (*for_fallback, *seen.rewrites_for_error)):
                cured = self._at_its_best(candidate.with_rewrite(name))
                if name not in candidate.rewrites and cured not in self.seen:
                    yield Move("cure", name, candidate, cured, 1)

    def _at_its_best(self, candidate: Candidate) -> Candidate:
        """With the options that predictions are for, which spares it a compile."""
        options = self.space.backend.options.best
        untested = not any(self._slowdown(name, value) > 1 for name, value in options.items())
        is_plain = untested and not any(self._undid(name) for name in options)
        return (
            replace(candidate, options={**options, **candidate.options}) if is_plain else candidate
        )

    def _undid(self, option: str) -> bool:
        """Whether a set-up has gone back to this option's default, and leads."""
        lineage = filter(None, map(self._taken.get, self.lineage(self._best())))
        return any((move.axis, move.value) == (option, "default") for move in lineage)

    def _along(self, axis: str, best: Candidate) -> Iterator[Move]:
        is_option = axis in self.space.backend.options.tuned
        for value, changed in self.space.moves(axis, best).items():
            candidate = changed if is_option else self._at_its_best(changed)
            if changed != best and candidate not in self.seen:
                kind = "form" if axis in self.space.forms else axis
                named = f"{axis} {value}" if kind == "form" else value
                move = Move(kind, named, best, candidate, 0)
                yield replace(move, gain=self._expected(move))

    def _expected(self, move: Move) -> float:
        """0 for a move that is not worth a try."""
        prior = self._prior(move)
        alike = (m for m in self._taken.values() if (m.axis, m.value) == (move.axis, move.value))
        earlier = [m for m in alike if m.candidate in self.seen and _adds(m) == _adds(move)]
        if not prior or not earlier:
            return prior
        if self.seen[earlier[-1].candidate].fault:
            # It may have been the set-up beneath it that was at fault.
            return prior if self._was_at_fault(earlier[-1].parent, move) else 0
        slowdown = self._slowdown(move.axis, move.value, move)
        if slowdown > (_HOPELESS_WITH_FORMS if self.space.forms else _HOPELESS):
            return 0
        # A rewrite that changed nothing once won't the next time.
        is_idle = move.axis == "rewrite" and abs(1 - slowdown) < SLIGHT
        return 0 if is_idle else max(1 - slowdown, SLIGHT)

    def _was_at_fault(self, parent: Candidate, move: Move) -> bool:
        is_numeric = move.axis in ("scheme", "mixed")
        return not is_numeric and bool(self.seen[parent].fault) and parent != move.parent

    def _slowdown(self, axis: str, value: str, now: Move | None = None) -> float:
        """The time with this change over that without it, when it was last made. 1 if unknown."""
        for move in reversed(self._taken.values()):
            if (move.axis, move.value) == (axis, value) and move.candidate in self.seen:
                without = move.parent
                if now and axis in ("scheme", "mixed"):
                    # Against the scheme that leads now, and not the one that led then.
                    twin = move.candidate.in_scheme(now.parent.scheme, mixed=now.parent.mixed)
                    without = twin if twin in self.seen else without
                after, before = (self.time_of(self.seen[c]) for c in (move.candidate, without))
                return after / before if after and before else 1
        return 1

    def _prior(self, move: Move) -> float:
        space, best, seen = self.space, move.parent, self.seen[move.parent]
        match move.axis:
            case "scheme":
                return 0 if self._why_not(move.value) else self._of_scheme(move.value, best)
            case "mixed":
                return self._of_mixed(move.value, best)
            case "rewrite":
                if not _adds(move):
                    # It may have helped only in the scheme that it was tried in.
                    added = (m for m in self._taken.values() if m.value == move.value)
                    sure = (m.axis == "cure" or m.candidate.scheme == best.scheme for m in added)
                    return 0 if any(sure) else SLIGHT
                slow = any(
                    move.value in other.rewrites_for_slowness for other in self.seen.values()
                )
                return 0.6 if slow else space.rewrite_gains.get(move.value, 0)
            case "form" | "edges":
                return 0.1
            case option if option in space.backend.options.best:
                # A prediction is for the vendor's value, so it can't tell that another is better.
                if move.value == space.backend.options.best[option]:
                    return 0.08
                return 0 if seen.predicted_ms and not self._measured else SLIGHT
            case option if option in space.backend.options.for_hardware and not self._measured:
                return 0
        return 0.03

    def _of_scheme(self, scheme: str, best: Candidate) -> float:
        space = self.space
        if scheme in space.mixable and best.scheme == scheme:
            # The leader without its mix, which is what was wrong.
            return 0
        return prospects.of_scheme(
            scheme, best.scheme, accelerator=space.accelerator, has_attention=space.has_attention
        )

    def _of_mixed(self, scheme: str, best: Candidate) -> float:
        """Only for a scheme that is wrong, and whose widest form could be both right and faster."""
        wrong = self._wrong_schemes()
        finer = (other for other in wrong & set(self.space.mixable) if other != scheme)
        if scheme not in wrong or any(is_no_finer(scheme, other) for other in finer):
            return 0
        if not quantizes(SCHEMES[best.scheme]):
            return 0.2
        return 0 if self._is_wide(scheme) else 0.02

    def _why_not(self, scheme: str) -> str:
        wrong = self._wrong_schemes()
        tables = self.space.has_tables
        if any(is_no_finer(scheme, other, has_tables=tables) for other in wrong):
            return "coarse"
        return "wide" if self._is_wide(scheme) else ""

    def _is_wide(self, scheme: str) -> bool:
        """Whether a scheme that can only be faster is known to be right, and wholly placed."""
        space, seen = self.space, self.seen
        sound = (c.scheme for c in self.ranked() if not (c.mixed or seen[c].falls_back))
        return (
            space.accelerator
            and not space.forms
            and any(is_no_faster(scheme, other, has_tables=space.has_tables) for other in sound)
        )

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


def _adds(move: Move) -> bool:
    """False for one that takes a rewrite away again."""
    return move.axis != "rewrite" or move.value in move.candidate.rewrites
