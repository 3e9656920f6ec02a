"""One tuning session: the search, the confirmation, and what is said of the winner."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npubench.analysis import latency
from npubench.analysis.frontier import unbeaten
from npubench.analysis.status import judge
from npubench.analysis.summary import demands
from npubench.analysis.words import counted, decibels, estimate, number
from npubench.errors import CellError
from npubench.labels import Labels
from npubench.records import Result
from npubench.report.plain import grid, paragraphs
from npubench.study import snake
from npubench.study.config import Limits
from npubench.study.document import from_values
from npubench.study.plan import Plan, make_plan
from npubench.study.progress import say
from npubench.study.results import load_study
from npubench.study.stages import Stages
from npubench.tuning.search import search
from npubench.tuning.space import Candidate, Space
from npubench.tuning.winner import write_winner

# Enough to drop the clear losers. The few that are left then get rounds enough for an interval.
_SEARCH_TIMING = {"rounds": 2, "seconds": 0.1}
_CONFIRM_TIMING = {"rounds": 6}
_FINALISTS = 3
_LEAST_TIMEOUT_S = 30.0
_COARSE_MS = 0.02


@dataclass(frozen=True, kw_only=True)
class Tuner:
    name: str
    # What every candidate's sweep starts from, and the one device.
    base: Mapping[str, Any]
    device: Mapping[str, Any]
    space: Space
    min_snr_db: float
    budget_s: float

    def run(self) -> str:
        """Returns the closing text. Raises CellError if there is nothing to recommend."""
        deadline = time.monotonic() + self.budget_s
        # No one compile may eat much more than the budget.
        timeout_s = min(Limits().timeout_s, max(self.budget_s, _LEAST_TIMEOUT_S))

        def results(candidates: Sequence[Candidate], *, publish: bool = False, **more: Any) -> _Run:
            study = {
                "name": self.name,
                "sweeps": [candidate.sweep(self.base) for candidate in candidates],
                "devices": [dict(self.device)],
                "timing": _SEARCH_TIMING,
                "accuracy": {"min_snr_db": self.min_snr_db},
                "limits": {"timeout_s": timeout_s},
            }
            return _Run(study | more, publish)

        def times(candidates: Sequence[Candidate]) -> list[float | None]:
            run = results(candidates)
            found = [self._time(result) for result in run.results]
            best = min(filter(None, found), default=None)
            so_far = (
                f"the best {run.clock} so far is {run.form(best)} ms"
                if best
                else "none is usable yet"
            )
            say(f"{counted(len(found), 'set-up')} tried; {so_far}")
            return found

        outcome = search(self.space, times, lambda: time.monotonic() < deadline)
        searched = results(outcome.tried, publish=True)
        if not outcome.ranked:
            _, reason = judge(searched.results[0], self.min_snr_db)
            raise CellError(
                "failed",
                f"None of {counted(len(outcome.tried), 'set-up')} has a figure within the error "
                f"budget. The first: {reason} See {searched.report}.",
            )
        final, candidates = searched, outcome.tried
        if searched.measured:
            # The search's own rounds favour whichever set-up was lucky. A new name gets new ones.
            candidates = [outcome.tried[0]]
            candidates += [one for one in outcome.ranked[:_FINALISTS] if one not in candidates]
            fresh = {**self.device, "name": f"{self.device['name']}-{uuid.uuid4().hex[:4]}"}
            final = results(
                candidates,
                publish=True,
                name=f"{self.name}-confirm",
                devices=[fresh],
                timing=_CONFIRM_TIMING,
            )
        figures = {i: ms for i, result in enumerate(final.results) if (ms := self._time(result))}
        if not figures:
            raise CellError("failed", f"No finalist ran again. See {final.report}.")
        # Of equal figures, as estimates often are, the more accurate one wins.
        errors = {i: -(a.snr_db if (a := final.results[i].check.accuracy) else 0) for i in figures}
        index = min(figures, key=lambda i: (figures[i], errors[i]))
        folder = searched.plan.folder / "winner"
        job = Stages(final.plan).check_job(final.plan.entries[final.positions[index]])
        write_winner(job, final.results[index], candidates[index].mode, folder)
        ending = "nothing more helped" if outcome.finished else "the time budget ran out"
        lines = [
            f"Tried {counted(len(outcome.tried), 'set-up')}, until {ending}.",
            *_verdict(final.results[index], final.results[0]),
            f"Model and program: {(folder / 'run.py').as_posix()}",
            f"Report: {searched.report}",
        ]
        return f"\n{self._frontier(searched)}\n\n{paragraphs(lines)}"

    def _time(self, result: Result) -> float | None:
        usable = judge(result, self.min_snr_db)[0] in ("ok", "fallback")
        return latency.time_of(result) if usable else None

    def _frontier(self, run: "_Run") -> str:
        results = run.results
        labels = Labels(result.cell for result in results)
        points = [
            (ms, result.check.accuracy.snr_db, labels.cell(result.cell))
            for result in results
            if (ms := latency.time_of(result)) and result.check.accuracy
        ]
        rows = [
            (label, run.form(ms), decibels(snr_db), "yes" if snr_db >= self.min_snr_db else "no")
            for ms, snr_db, label in (points[i] for i in unbeaten([p[:2] for p in points]))
        ]
        clock = "Search ms" if run.measured else "Estimated ms"
        return grid(("Frontier of speed and error", clock, "SNR dB", "In budget"), rows, (1, 2))


class _Run:
    """A study with one sweep for each candidate, run to its end."""

    def __init__(self, study: dict[str, Any], publish: bool) -> None:
        self.plan: Plan = make_plan(from_values(snake.without_gaps(study)))
        flags = [] if publish else ["--until", "time"]
        if snake.run(snake.write_study(study, self.plan.folder), flags, shown=[]):
            raise CellError("failed", "The study stopped, so the search can't go on.")
        # Candidates may share a cell, as those that differ in their mode do on an emulator.
        self.positions = [positions[0] for positions in self.plan.by_sweep]
        every = load_study(self.plan).results
        self.results = [every[position] for position in self.positions]
        self.measured = self.results[0].cell.device.target.silicon
        self.clock = "time" if self.measured else "estimate"
        self.form: Callable[[Any], str] = number if self.measured else estimate
        self.report = (self.plan.folder / "report.html").as_posix()


def _verdict(winner: Result, start: Result) -> list[str]:
    name = Labels([winner.cell, start.cell]).cell(winner.cell)
    ms, before = latency.time_of(winner) or 0, latency.time_of(start)
    times, first = latency.measured(winner), latency.measured(start)
    if times:
        bounds = f"{number(times.latency_lo_ms)} to {number(times.latency_hi_ms)}"
        lines = [f"Winner: {name}, {number(ms)} ms in fresh rounds (95% interval {bounds})."]
    else:
        chip = winner.check.estimate and winner.check.estimate.chip
        lines = [
            f"Winner: {name}, an estimated {estimate(ms)} ms on {chip}.",
            "There is no chip here, so this ranks by the compiler's estimate, not by time.",
        ]
    if not times and ms < _COARSE_MS:
        lines.append("Estimates come in whole microseconds, too coarse to rank a model this small.")
    if before and winner is not start:
        overlap = times and first and (times.latency_hi_ms or 0) >= (first.latency_lo_ms or 0)
        theirs = (number if times else estimate)(before)
        doubt = ", but their intervals overlap" if overlap else ""
        lines.append(
            f"The starting point, {start.cell.scheme}, has {theirs} ms: "
            f"{number(before / ms, 2)}x as long{doubt}."
        )
    asks = demands(winner)
    return [*lines, *([f"It asks the caller for: {'; '.join(asks)}."] if asks else [])]
