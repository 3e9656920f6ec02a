"""The search, and then the confirmation of its winner."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npubench.analysis import latency
from npubench.analysis.status import reason_of, status_of, unchecked_reason
from npubench.analysis.words import counted
from npubench.commands.tune.search import search
from npubench.commands.tune.space import Candidate, Space
from npubench.commands.tune.trial import Trial
from npubench.commands.tune.verdict import beats, frontier, verdict
from npubench.commands.tune.winner import write_winner
from npubench.config.schema import Limits
from npubench.console import say
from npubench.errors import CellError
from npubench.execution.launcher import Launcher
from npubench.report.plain import paragraphs
from npubench.store.results import Result
from npubench.store.store import Store
from npubench.workflow.context import check_job

# Enough to drop the clear losers. The few that are left then get rounds enough for an interval.
_SEARCH_TIMING = {"rounds": 2, "seconds": 0.1}
_CONFIRM_TIMING = {"rounds": 6}
_FINALISTS = 3
_LEAST_TIMEOUT_S = 30.0


@dataclass(frozen=True, kw_only=True)
class Tuner:
    name: str
    # What every candidate's sweep starts from, and the one device.
    base: Mapping[str, Any]
    device: Mapping[str, Any]
    space: Space
    # The study's section of that name.
    accuracy: Mapping[str, Any]
    budget_s: float
    launcher: Launcher

    def run(self) -> str:
        """Returns the closing text. Raises CellError if there is nothing to recommend."""
        deadline = time.monotonic() + self.budget_s
        # No one compile may eat much more than the budget.
        timeout_s = min(Limits().timeout_s, max(self.budget_s, _LEAST_TIMEOUT_S))

        def trial(candidates: Sequence[Candidate], *, publish: bool = False, **more: Any) -> Trial:
            study = {
                "name": self.name,
                "sweeps": [candidate.sweep(self.base) for candidate in candidates],
                "devices": [dict(self.device)],
                "timing": _SEARCH_TIMING,
                "accuracy": dict(self.accuracy),
                "limits": {"timeout_s": timeout_s},
            }
            return Trial(study | more, self.launcher, publish)

        def times(candidates: Sequence[Candidate]) -> list[float | None]:
            run = trial(candidates)
            found = [_time(run, result) for result in run.results]
            best = min(filter(None, found), default=None)
            so_far = (
                f"the best {run.clock} so far is {run.form(best)} ms"
                if best
                else "none is usable yet"
            )
            say(f"{counted(len(found), 'set-up')} tried; {so_far}")
            return found

        outcome = search(self.space, times, lambda: time.monotonic() < deadline)
        searched = trial(outcome.tried, publish=True)
        if not outcome.ranked:
            reason = reason_of(searched.results[0], searched.study)
            raise CellError(
                "failed",
                f"None of {counted(len(outcome.tried), 'set-up')} has a result within the error "
                f"budget. The first: {reason} See {searched.report}.",
            )
        final, candidates = searched, outcome.tried
        if searched.measured:
            # The search's own rounds favour whichever set-up was lucky. A new name gets new ones.
            candidates = [outcome.tried[0]]
            candidates += [one for one in outcome.ranked[:_FINALISTS] if one not in candidates]
            plain = replace(outcome.ranked[0], params={}, options={})
            if plain not in candidates:
                candidates.append(plain)
            fresh = {**self.device, "name": f"{self.device['name']}-{uuid.uuid4().hex[:4]}"}
            final = trial(
                candidates,
                publish=True,
                name=f"{self.name}-confirm",
                devices=[fresh],
                timing=_CONFIRM_TIMING,
            )
        times_ms = {i: ms for i, result in enumerate(final.results) if (ms := _time(final, result))}
        if not times_ms:
            raise CellError("failed", f"No finalist ran again. See {final.report}.")
        # Of equal times, as estimates often are, the more accurate one wins.
        errors = {i: -(a.snr_db if (a := final.results[i].check.accuracy) else 0) for i in times_ms}
        index = min(times_ms, key=lambda i: (times_ms[i], errors[i]))
        if final.measured:
            # An option that does nothing wins half of the time, so it has to prove itself.
            best, scheme = final.results[index], candidates[index].scheme
            equals = [
                i
                for i in times_ms
                if candidates[i].scheme == scheme and not beats(best, final.results[i])
            ]
            index = min(equals, key=lambda i: (candidates[i].changes, times_ms[i]))
        job = check_job(final.plan, Store(), final.plan.cells[final.positions[index]])
        folder = write_winner(
            job, final.results[index], candidates[index].mode, searched.plan.folder
        )
        ending = "nothing more helped" if outcome.finished else "the time budget ran out"
        lines = [
            f"Tried {counted(len(outcome.tried), 'set-up')}, until {ending}.",
            *verdict(final.results[index], final.results[0]),
            f"Model and program: {(folder / 'run.py').as_posix()}",
            f"Report: {searched.report}",
        ]
        return f"\n{frontier(searched)}\n\n{paragraphs(lines)}"


def _time(run: Trial, result: Result) -> float | None:
    """None unless its answer was compared, and passed."""
    usable = status_of(result, run.study.gate) in ("ok", "fallback")
    return (
        latency.time_of(result) if usable and not unchecked_reason(result, run.study.gate) else None
    )
