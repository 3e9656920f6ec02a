"""A search within its time budget, the confirmation of its winner, and what is handed over."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import replace

from npubench.analysis.words import counted
from npubench.commands.tune import evidence, verdict
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.offers import Offer, offers
from npubench.commands.tune.search import Search
from npubench.commands.tune.space import Candidate, Space, described
from npubench.commands.tune.trial import Trial, Trials
from npubench.commands.tune.winner import write_winner
from npubench.console import say
from npubench.errors import CellError
from npubench.planning import aliases
from npubench.report.plain import paragraphs

_CONFIRM_TIMING = {"rounds": 6}
_FINALISTS = 3
# Set-ups that take less than this are tried several at once, to waste less on Snakemake's start.
_QUICK_S, _BATCH = 3.0, 4
# Shares of the budget: for the estimate by part, and kept for the emulator's first run.
_FOR_PARTS, _FOR_FIRST_RUN = 0.025, 0.4
# The time of this many set-ups is kept for the offers and the winner's folder.
_CLOSING_STEPS = 4
_SLOWER_IN_FLOAT = 3


class Tuner:
    def __init__(self, space: Space, trials: Trials) -> None:
        self._space, self._trials = space, trials
        self._search = Search(space, measured=trials.measured)
        self._deadline = time.monotonic() + trials.budget_s
        # The mean seconds for screening a set-up, and those of the emulator's last run.
        self._step_s = 0.0
        self._run_s = 0.0 if trials.measured else _FOR_FIRST_RUN * trials.budget_s

    def run(self) -> str:
        """Returns the closing text. Raises CellError if there is nothing to recommend."""
        search, trials, start = self._search, self._trials, self._space.start
        finished, first = self._explore(), search.seen[start]
        # For the comparison. In float it may take the emulator far longer than the winner did.
        if not (first.finalist or first.fault) and self._in_time(_SLOWER_IN_FLOAT):
            self._emulate(start)
        # One that was wrong on the CPU was never compiled, and a report would have to.
        shown = {one: seen.finalist for one, seen in search.seen.items() if seen.compiled}
        searched = final = trials.run({start: trials.measured} | shown, None)
        if not (ranked := [one for one in search.ranked() if search.seen[one].ran]):
            raise CellError(
                "failed",
                f"None of {counted(len(search.seen), 'set-up')} has a result within the error "
                f"budget. The first: {search.seen[start].reason} See {searched.report}.",
            )
        winner = ranked[0]
        if trials.measured:
            final, winner = self._confirm(ranked)
        result, job = final.results[winner], final.job(winner)
        offered = self._price(offers(search, winner, result, job))
        story = verdict.Story(search, winner, result, final.results[start], offered, finished)
        study = trials.study({start: True, winner: True}) | {"name": f"{trials.name}-winner"}
        texts = {"changes.md": story.markdown(), "study.yaml": aliases.study_text(study, depth=3)}
        folder = write_winner(
            job, result, winner.mode, searched.plan.folder, trials.launcher, texts
        )
        places = [
            f"Model and program: {(folder / 'run.py').as_posix()}",
            f"Report: {searched.report}",
        ]
        return f"\n{story.text()}\n{paragraphs(places)}"

    def _explore(self) -> bool:
        """Search, and run the best set-up until one is right. Returns whether all was tried."""
        search = self._search
        self._screen([self._space.start])
        size = _BATCH if self._step_s < _QUICK_S else 1
        self._order_rewrites()
        batches, late_runs = search.batches(size), 0
        while True:
            while self._in_time() and (batch := next(batches, None)):
                self._screen(batch)
            finished = next(search.batches(size), None) is None
            best = next(iter(search.ranked()), None)
            if best is None or search.seen[best].ran:
                if finished or not self._in_time():
                    return finished
                batches = search.batches(size)
                continue
            late_runs += time.monotonic() > self._deadline
            if late_runs > _FINALISTS:
                return False
            self._emulate(best)

    def _in_time(self, runs: int = 1) -> bool:
        kept_s = runs * self._run_s + (1 + _CLOSING_STEPS) * self._step_s
        return time.monotonic() + kept_s < self._deadline

    def _screen(self, batch: list[Candidate]) -> None:
        began, count = time.monotonic(), len(self._search.seen)
        self._tell(self._trials.screen(batch))
        self._step_s = (self._step_s * count + time.monotonic() - began) / (count + len(batch))

    def _emulate(self, finalist: Candidate) -> None:
        began = time.monotonic()
        self._tell(self._trials.judge([finalist], runs=True))
        self._run_s = time.monotonic() - began

    def _tell(self, found: dict[Candidate, Seen]) -> None:
        self._search.seen |= found
        for one, seen in found.items():
            name = described(self._space.start, one, self._space.backend) or one.scheme
            say(f"{name}: {verdict.outcome(seen, measured=self._trials.measured)}")

    def _order_rewrites(self) -> None:
        start, seconds = self._space.start, _FOR_PARTS * self._trials.budget_s
        seen = self._search.seen[start]
        if seen.ms and len(seen.promising & set(self._space.rewrites)) > 1 and self._in_time():
            trial = self._trials.run({start: False}, "check", parts={"seconds": seconds})
            self._search.first = evidence.by_promise(trial.results[start].check.segments)

    def _confirm(self, ranked: list[Candidate]) -> tuple[Trial, Candidate]:
        """The search's own rounds favour whichever set-up was lucky. A new name gets new ones."""
        trials, plain = self._trials, replace(ranked[0], params={}, options={})
        fresh = {**trials.device, "name": f"{trials.device['name']}-{uuid.uuid4().hex[:4]}"}
        final = trials.run(
            dict.fromkeys([self._space.start, *ranked[:_FINALISTS], plain], True),
            None,
            name=f"{trials.name}-confirm",
            devices=[fresh],
            timing=_CONFIRM_TIMING,
        )
        results, gate = final.results, final.plan.settings.gate
        seen = {one: evidence.of_result(result, gate, runs=True) for one, result in results.items()}
        times_ms = {one: found.ms for one, found in seen.items() if found.ms and not found.fault}
        if not times_ms:
            raise CellError("failed", f"No finalist ran again. See {final.report}.")
        best = min(times_ms, key=times_ms.__getitem__)
        # A change that does nothing wins half of the time, so it has to prove itself.
        equals = [
            one
            for one in times_ms
            if one.scheme == best.scheme and not verdict.beats(results[best], results[one])
        ]
        return final, min(equals, key=lambda one: (one.changes, times_ms[one]))

    def _price(self, offered: Iterator[Offer]) -> dict[Offer, Seen | None]:
        """None for those that there was no time for."""
        found: dict[Offer, Seen | None] = {}
        # These studies must not replace the search's own.
        trials = replace(self._trials, name=f"{self._trials.name}-offers")
        for offer in offered:
            in_time = time.monotonic() + 2 * self._step_s < self._deadline
            found[offer] = trials.screen([offer.candidate])[offer.candidate] if in_time else None
        return found
