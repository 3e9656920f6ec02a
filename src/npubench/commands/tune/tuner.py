"""A search within its time budget, the confirmation of its winner, and what is handed over."""

import contextlib
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.analysis.best import best
from npubench.analysis.words import counted
from npubench.commands.tune import verdict
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.handover import Handover
from npubench.commands.tune.moves import Moves
from npubench.commands.tune.offers import Offer, offers
from npubench.commands.tune.search import BUILDS_FOR_MIXED, MARGIN_PCT, Move, Search
from npubench.commands.tune.space import Candidate, Space
from npubench.commands.tune.trial import Trial, Trials
from npubench.console import say
from npubench.errors import CellError
from npubench.models.schemes.catalog import SCHEMES, quantizes
from npubench.planning import aliases
from npubench.worker.protocol import REPORTING
from npubench.workflow import slots

_CONFIRM_TIMING = {"rounds": 6}
_FINALISTS = 3
# The first winner waits for changes that promise this much, but only for this share of the budget.
_LARGE_GAIN, _OPENING = 0.25, 0.125
_QUICK = 0.025


@dataclass(frozen=True)
class Outcome:
    winner: Candidate
    # What was still worth trying when the time ran out, and the seconds that were left.
    not_reached: Sequence[Move]
    left_s: float
    # The study of every set-up, and the one that has the winner's last records.
    searched: Trial
    final: Trial


class Tuner:
    def __init__(self, space: Space, trials: Trials, handover: Handover) -> None:
        self._began, self._handover = time.monotonic(), handover
        prepared = trials.run({space.start: True}, "prepare")
        first = prepared.results[space.start]
        self._trials = trials.for_size(first.workload)
        spec, self._holds_out = first.cell.workload, first.workload.held_out > 0
        # Ranges from noise would clip real inputs, and one sample can't both set and test them.
        if spec.file and not first.workload.quantized and not (spec.inputs and self._holds_out):
            space = space.in_float()
        self._space = space.knowing(prepared.model_file())
        self._search = Search(self._space, measured=trials.measured)
        self._moves = Moves(self._search)
        # The seconds that each kind of step has taken.
        self._took_s: dict[str, list[float]] = {
            "build": [],
            "compile": [],
            "prove": [],
            "write": [],
        }

    def run(self) -> Outcome:
        """Search, and confirm the winner. Raises CellError if there is nothing to recommend."""
        search, start = self._search, self._space.start
        self._explore()
        left, left_s = self._moves.worthwhile(), self._left_s()
        if not self._proved() and start in search.ranked():
            self._prove(start)
        winner = next(iter(self._proved()), None)
        final = None
        if winner and self._trials.measured:
            usable = search.ranked()
            final, winner = self._confirm(usable[usable.index(winner) :])
        searched = self._report(winner)
        if winner is None:
            raise CellError(
                "failed",
                f"None of {counted(len(search.seen), 'set-up')} has a result within the error "
                f"budget. The first: {search.seen[start].reason} See {searched.report}.",
            )
        return Outcome(winner, left, left_s, searched, final or searched)

    def hand_over(self, outcome: Outcome) -> verdict.Story:
        """Try the offers, write the winner's folder, and discard the losers' models."""
        search, winner, final = self._search, outcome.winner, outcome.final
        self._trials_for([winner]).run({winner: True}, "build", with_files=True)
        offered = self._price(
            list(offers(search, winner, final.results[winner], final.job(winner)))
        )
        story = verdict.Story(search, winner, final, offered, outcome.not_reached, outcome.left_s)
        self._write(final, winner, story.markdown())
        self._trials.stock.keep_only([winner], final=True)
        return story

    def _explore(self) -> None:
        """Get a tested winner early, improve on it while there is time, and test the new leader."""
        # The first steps leave a core free for the report's imports.
        self._trials.launcher.pool.start_ahead(None, REPORTING)
        self._screen([self._space.start])
        late_proofs = 0
        while True:
            batch, leader = self._next_batch(), next(iter(self._search.ranked()), None)
            is_first = not self._proved()
            if leader and self._is_worth_a_test(leader) and (not batch or self._is_due(batch)):
                late_proofs += self._left_s() < 0
                if late_proofs > _FINALISTS:
                    return
                self._prove(leader)
                if is_first and leader in self._proved() and self._next_batch():
                    self._hand_over_early(leader)
            elif batch:
                self._screen([self._search.take(move) for move in batch])
            else:
                return

    def _is_worth_a_test(self, leader: Candidate) -> bool:
        """One that is only plainer than the winner, and no faster, gets a test if that is quick."""
        proved, seen = self._proved(), self._search.seen
        if leader in proved:
            return False
        is_quick = self._usual_s("prove") < _QUICK * self._trials.budget_s
        return not proved or is_quick or self._search.gains(seen[proved[0]], seen[leader])

    def _is_due(self, batch: Sequence[Move]) -> bool:
        """Whether the first winner is to be tested before these moves."""
        if self._proved() or batch[0].axis == "cure":
            return False
        is_late = self._left_s() < (1 - _OPENING) * self._trials.budget_s
        tried_one = len(self._search.seen) > 1
        return tried_one and (
            is_late or max(m.gain for m in self._moves.worthwhile()) < _LARGE_GAIN
        )

    def _next_batch(self) -> list[Move]:
        """The best moves that there is time to try and then to test, to be run side by side."""
        build_s, compile_s = self._usual_s("build", "compile"), self._usual_s("compile")
        # A winner that is not yet known to be right is taken to need two compiles and a run.
        closing_s = (self._usual_s("prove") or 3 * compile_s) + self._usual_s("write", "compile")
        batch: list[Move] = []
        for move in self._moves.worthwhile():
            is_needed = move.axis == "cure" and self._left_s() > 0
            fits = move.builds * build_s + compile_s + closing_s < self._left_s()
            # The shorter of two builds would only wait for the longer.
            unlike = batch and move.candidate.mixed != batch[0].candidate.mixed
            if (fits or is_needed) and not unlike and not any(map(move.waits_for, batch)):
                batch.append(move)
        return batch[: slots.usual_total()]

    def _proved(self) -> list[Candidate]:
        """Those that may win and have passed every test, the best first."""
        seen = self._search.seen
        ran = (candidate for candidate in self._search.ranked() if seen[candidate].ran)
        return [candidate for candidate in ran if seen[candidate].held_out or not self._holds_out]

    def _left_s(self) -> float:
        return self._began + self._trials.budget_s - time.monotonic()

    def _usual_s(self, *kinds: str) -> float:
        """The mean of the last few steps, of the first of these kinds that has had any."""
        last = next((self._took_s[kind][-3:] for kind in kinds if self._took_s[kind]), [0.0])
        return sum(last) / len(last)

    @contextlib.contextmanager
    def _timing(self, kind: str, count: int = 1) -> Iterator[None]:
        """`count` is how many steps of that kind this is. With 0 it tells nothing."""
        began = time.monotonic()
        yield
        if count:
            self._took_s[kind].append((time.monotonic() - began) / count)

    def _screen(self, batch: Sequence[Candidate]) -> None:
        """Run each on the CPU, and compile those that are right there. Real hardware times them."""
        trials = self._trials
        with self._timing("build", self._search.builds(batch)):
            self._tell(faults := trials.faults_on_cpu(batch))
        if left := [candidate for candidate in batch if candidate not in faults]:
            with self._timing("compile"):
                self._tell(trials.judge(left, runs=trials.measured))
        trials.stock.keep_only([*self._search.ranked()[:_FINALISTS], *self._proved()[:1]])

    def _prove(self, finalist: Candidate) -> None:
        """Run it on the device, on the held-out samples if there are any."""
        final = self._trials_for([finalist])
        # The CPU rules one out far sooner than the emulator would.
        if self._holds_out and (fault := final.faults_on_cpu([finalist]).get(finalist)):
            self._tell({finalist: replace(fault, held_out=True, finalist=True, by_scheme=True)})
            return
        with self._timing("prove"):
            tested = final.judge([finalist], runs=True)[finalist]
        if tested.fault == "wrong" and quantizes(SCHEMES[finalist.scheme]):
            # With a try for each of its forms, one would pass by luck.
            tested = replace(tested, by_scheme=True)
        self._tell({finalist: replace(tested, held_out=self._holds_out)})

    def _hand_over_early(self, winner: Candidate) -> None:
        """So that a search which is stopped has still given a model."""
        if self._handover.has_winner:
            return
        with self._timing("write"):
            trial = self._trials_for([winner]).run({winner: True}, "build", with_files=True)
            folder = self._write(trial, winner, verdict.UNFINISHED)
        took_s = time.monotonic() - self._began
        say(f"After {took_s:.0f} s there is a usable winner in {folder.as_posix()}. Going on.")

    def _trials_for(self, finalists: Collection[Candidate]) -> Trials:
        return replace(self._trials, held_out=finalists if self._holds_out else ())

    def _write(self, trial: Trial, winner: Candidate, changes: str) -> Path:
        """With a study of the start and the winner, to run on another machine."""
        both = dict.fromkeys([self._space.start, winner], True)
        trials = self._trials_for(both if self._trials.measured else [winner])
        study = trials.study(both, winner) | {"name": f"{trials.name}-winner"}
        texts = {"changes.md": changes, "study.yaml": aliases.study_text(study, depth=3)}
        return self._handover.write(trial.job(winner), trial.results[winner], winner, texts)

    def _tell(self, judged: dict[Candidate, Seen]) -> None:
        self._search.seen |= judged
        for candidate, seen in judged.items():
            outcome = verdict.outcome(seen, measured=self._trials.measured)
            say(f"{self._space.name(candidate)}: {outcome}")

    def _report(self, winner: Candidate | None) -> Trial:
        """The study of every set-up. It runs nothing new."""
        search, trials = self._search, self._trials
        tested, usable = [c for c, seen in search.seen.items() if seen.held_out], search.ranked()
        # One that was wrong on the CPU was never compiled, and a report would have to. One whose
        # like failed on the held-out samples must not lead it as if it were right.
        shown = {
            candidate: seen.finalist and (bool(seen.fault) or candidate in usable)
            for candidate, seen in search.seen.items()
            if seen.compiled
        }
        candidates = {self._space.start: trials.measured} | shown
        return replace(trials, held_out=tested).run(candidates, None, winner=winner)

    def _confirm(self, ranked: list[Candidate]) -> tuple[Trial, Candidate]:
        """The search's own rounds favour whichever set-up was lucky. A new name gets new ones."""
        search, plain = self._search, replace(ranked[0], params={}, options={})
        if plain not in search.seen:
            self._screen([search.take(Move("options", "default", ranked[0], plain, 0))])
        finalists = [self._space.start, *ranked[:_FINALISTS], plain]
        trials = self._trials_for(finalists)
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
        tested = replace(seen[winner], ms=search.seen[winner].ms, held_out=self._holds_out)
        search.seen[winner] = tested
        return final, winner

    def _price(self, offered: Sequence[Offer]) -> dict[Offer, Seen | None]:
        """None for those that there was no time for."""
        priced: dict[Offer, Seen | None] = dict.fromkeys(offered)
        trials, size = self._trials, slots.usual_total()
        # What quantizing would gain is always told.
        for offer in (offer for offer in offered if not offer.judged):
            if not any(priced.values()) or self._has_time_for_an_offer():
                seen = trials.judge([offer.candidate], runs=trials.measured)[offer.candidate]
                priced[offer] = replace(seen, fault="") if seen.fault == "wrong" else seen
        judged = [offer for offer in offered if offer.judged]
        for batch in (judged[first : first + size] for first in range(0, len(judged), size)):
            if self._has_time_for_an_offer(batch[0].candidate):
                found = trials.screen([offer.candidate for offer in batch])
                priced |= {offer: found[offer.candidate] for offer in batch}
        return priced

    def _has_time_for_an_offer(self, *candidates: Candidate) -> bool:
        builds = BUILDS_FOR_MIXED if any(candidate.mixed for candidate in candidates) else 1
        build_s = builds * self._usual_s("build")
        return build_s + 2 * self._usual_s("compile") < self._left_s()
