"""A search within its time budget, the confirmation of its winner, and what is handed over."""

import time
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from npubench.analysis.best import best
from npubench.analysis.words import counted
from npubench.commands.tune import evidence, verdict
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.offers import Offer, offers
from npubench.commands.tune.search import MARGIN_PCT, Search
from npubench.commands.tune.space import Candidate, Space
from npubench.commands.tune.trial import Trial, Trials
from npubench.commands.tune.winner import write_winner
from npubench.console import say
from npubench.errors import CellError
from npubench.planning import aliases
from npubench.report.plain import paragraphs
from npubench.worker.protocol import REPORTING
from npubench.workflow import slots

_CONFIRM_TIMING = {"rounds": 6}
_FINALISTS = 3
# Shares of the budget: for the estimate by part, and kept for the emulator's first run.
_FOR_PARTS, _FOR_FIRST_RUN = 0.025, 0.4
# The time of this many set-ups is kept for the offers and the winner's folder.
_CLOSING_STEPS = 4
_SLOWER_IN_FLOAT = 3


@dataclass(frozen=True)
class Outcome:
    winner: Candidate
    # False if the time ran out first.
    finished: bool
    # The study of every set-up, and the one that has the winner's last records.
    searched: Trial
    final: Trial
    # A study of the start and the winner, to run on another machine.
    study: dict[str, Any]


class Tuner:
    def __init__(self, space: Space, trials: Trials) -> None:
        self._deadline = time.monotonic() + trials.budget_s
        first = trials.run({space.start: True}, "prepare").results[space.start]
        spec, self._holds_out = first.cell.workload, first.workload.held_out > 0
        # Ranges from noise would clip real inputs, and one sample can't both set and test them.
        if spec.file and not first.workload.quantized and not (spec.inputs and self._holds_out):
            space = space.in_float()
        self._space, self._trials = space, trials
        self._search = Search(space, measured=trials.measured)
        # The mean seconds for screening a set-up, and those of the last finalist's runs.
        self._step_s = 0.0
        self._run_s = 0.0 if trials.measured else _FOR_FIRST_RUN * trials.budget_s

    def run(self) -> Outcome:
        """Search, and confirm the winner. Raises CellError if there is nothing to recommend."""
        search, start = self._search, self._space.start
        finished, first = self._explore(), search.seen[start]
        if not self._proved() and start in search.ranked():
            self._prove(start)
        # For the comparison. In float it may take the emulator far longer than the winner did.
        elif not (first.finalist or first.fault) and self._in_time(_SLOWER_IN_FLOAT):
            self._tell(self._trials.judge([start], runs=True))
        tested = [candidate for candidate, seen in search.seen.items() if seen.held_out]
        trials, usable = replace(self._trials, held_out=tested), search.ranked()
        # One that was wrong on the CPU was never compiled, and a report would have to. One whose
        # like failed on the held-out samples must not lead it as if it were right.
        shown = {
            candidate: seen.finalist and (bool(seen.fault) or candidate in usable)
            for candidate, seen in search.seen.items()
            if seen.compiled
        }
        searched = final = trials.run({start: trials.measured} | shown, None)
        if not (proved := self._proved()):
            raise CellError(
                "failed",
                f"None of {counted(len(search.seen), 'set-up')} has a result within the error "
                f"budget. The first: {search.seen[start].reason} See {searched.report}.",
            )
        winner = proved[0]
        if trials.measured:
            final, winner = self._confirm(usable[usable.index(winner) :])
            trials = self._on_held_out([start, winner])
        study = trials.study({start: True, winner: True}) | {"name": f"{trials.name}-winner"}
        return Outcome(winner, finished, searched, final, study)

    def hand_over(self, outcome: Outcome) -> str:
        """Try the offers, write the winner's folder, and return the closing text."""
        search, winner, final = self._search, outcome.winner, outcome.final
        result, job = final.results[winner], final.job(winner)
        offered = self._price(offers(search, winner, result, job))
        start, gate = final.results[self._space.start], final.plan.settings.gate
        story = verdict.Story(search, winner, result, start, offered, outcome.finished, gate)
        study = aliases.study_text(outcome.study, depth=3)
        texts = {"changes.md": story.markdown(), "study.yaml": study}
        folder = write_winner(
            job, result, winner.mode, outcome.searched.plan.folder, self._trials.launcher, texts
        )
        places = [
            f"Model and program: {(folder / 'run.py').as_posix()}",
            f"Report: {outcome.searched.report}",
        ]
        return f"\n{story.text()}\n{paragraphs(places)}"

    def _explore(self) -> bool:
        """Search, and run the best set-up until one is right. Returns whether all was tried."""
        search = self._search
        # The first steps leave a core free for the report's imports.
        self._trials.launcher.pool.start_ahead(None, REPORTING)
        self._screen([self._space.start])
        # As many set-ups as can be built and compiled side by side.
        size = slots.usual_total()
        self._order_rewrites()
        batches, late_runs = search.batches(size), 0
        while True:
            while self._in_time() and (batch := next(batches, None)):
                self._screen(batch)
            finished = next(search.batches(size), None) is None
            leader = next(iter(search.ranked()), None)
            if leader is None or leader in self._proved():
                if finished or not self._in_time():
                    return finished
                batches = search.batches(size)
                continue
            late_runs += time.monotonic() > self._deadline
            if late_runs > _FINALISTS:
                return False
            self._prove(leader)

    def _proved(self) -> list[Candidate]:
        """Those that may win and have passed every test, the best first."""
        seen = self._search.seen
        ran = (candidate for candidate in self._search.ranked() if seen[candidate].ran)
        return [candidate for candidate in ran if seen[candidate].held_out or not self._holds_out]

    def _in_time(self, runs: int = 1) -> bool:
        kept_s = runs * self._run_s + (1 + _CLOSING_STEPS) * self._step_s
        return time.monotonic() + kept_s < self._deadline

    def _screen(self, batch: list[Candidate]) -> None:
        began, count = time.monotonic(), len(self._search.seen)
        self._tell(self._trials.screen(batch))
        self._step_s = (self._step_s * count + time.monotonic() - began) / (count + len(batch))

    def _prove(self, finalist: Candidate) -> None:
        """Run it on the device: on the search's samples, and then on those that were held out."""
        began, seen, final = time.monotonic(), self._search.seen, self._on_held_out([finalist])
        # The CPU rules one out far sooner than the emulator would.
        if self._holds_out and (fault := final.faults_on_cpu([finalist]).get(finalist)):
            self._tell({finalist: replace(fault, held_out=True, finalist=True, by_scheme=True)})
            return
        if not seen[finalist].ran:
            self._tell(self._trials.judge([finalist], runs=True))
        if self._holds_out and not seen[finalist].fault:
            tested = final.judge([finalist], runs=True)[finalist]
            self._tell({finalist: replace(tested, held_out=True)})
        self._run_s = time.monotonic() - began

    def _on_held_out(self, candidates: Collection[Candidate]) -> Trials:
        return replace(self._trials, held_out=candidates if self._holds_out else ())

    def _tell(self, judged: dict[Candidate, Seen]) -> None:
        self._search.seen |= judged
        for candidate, seen in judged.items():
            outcome = verdict.outcome(seen, measured=self._trials.measured)
            say(f"{self._space.name(candidate)}: {outcome}")

    def _order_rewrites(self) -> None:
        start, seconds = self._space.start, _FOR_PARTS * self._trials.budget_s
        seen = self._search.seen[start]
        useful = seen.rewrites_for_speed & set(self._space.rewrites)
        if seen.rewrites_for_slowness:
            self._search.first = seen.rewrites_for_slowness
        elif seen.ms and len(useful) > 1 and self._in_time():
            trial = self._trials.run({start: False}, "check", parts={"seconds": seconds})
            self._search.first = evidence.by_promise(trial.results[start].check.segments)

    def _confirm(self, ranked: list[Candidate]) -> tuple[Trial, Candidate]:
        """The search's own rounds favour whichever set-up was lucky. A new name gets new ones."""
        search, plain = self._search, replace(ranked[0], params={}, options={})
        if plain not in search.seen:
            search.parents[plain] = ranked[0]
            self._screen([plain])
        finalists = [self._space.start, *ranked[:_FINALISTS], plain]
        trials = self._on_held_out(finalists)
        fresh = {**trials.device, "name": f"{trials.device['name']}-{uuid.uuid4().hex[:4]}"}
        final = trials.run(
            dict.fromkeys(finalists, True),
            None,
            name=f"{trials.name}-confirm",
            devices=[fresh],
            timing=_CONFIRM_TIMING,
        )
        seen, usable = final.seen(runs=True), search.ranked()
        right = {c: final.contenders[c] for c in usable if c in seen and not seen[c].fault}
        if not right:
            raise CellError("failed", f"No finalist ran again. See {final.report}.")
        winner = best(right, MARGIN_PCT)
        snr_db = seen[winner].snr_db
        search.seen[winner] = replace(search.seen[winner], snr_db=snr_db, held_out=self._holds_out)
        return final, winner

    def _price(self, offered: Iterator[Offer]) -> dict[Offer, Seen | None]:
        """None for those that there was no time for."""
        priced: dict[Offer, Seen | None] = {}
        trials = self._trials
        for offer in offered:
            in_time = time.monotonic() + 2 * self._step_s < self._deadline
            # What quantizing would gain is always told.
            if not in_time and (offer.judged or priced):
                priced[offer] = None
            elif offer.judged:
                priced[offer] = trials.screen([offer.candidate])[offer.candidate]
            else:
                seen = trials.judge([offer.candidate], runs=trials.measured)[offer.candidate]
                priced[offer] = replace(seen, fault="") if seen.fault == "wrong" else seen
        return priced
