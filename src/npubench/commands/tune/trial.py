"""The small studies of a search."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npubench.analysis.best import Contender, contenders_of
from npubench.commands import studies
from npubench.commands.tune import evidence
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.space import Candidate, definitions
from npubench.commands.tune.stock import Stock
from npubench.config.schema import Limits
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.models import formats
from npubench.planning.plan import Plan
from npubench.store.index import study_of
from npubench.store.records import Model, Workload
from npubench.store.results import Result, Study
from npubench.store.store import Store
from npubench.worker.jobs import MODEL_FILE, SCORE, CheckJob
from npubench.worker.task_run import EMULATED_MACS_PER_S, emulated_samples
from npubench.workflow import slots, steps
from npubench.workflow.context import check_job

# Enough to drop the clear losers. The few that are left then get rounds enough for an interval.
_SEARCH_TIMING = {"rounds": 2, "seconds": 0.1}


@dataclass(frozen=True)
class Trial:
    """A study with one sweep for each candidate."""

    plan: Plan
    study: Study
    results: Mapping[Candidate, Result]
    contenders: Mapping[Candidate, Contender]
    written: Future[None] | None
    # It stays locked while the trial lives, so that no other command clears its files away.
    store: Store

    @property
    def report(self) -> str:
        """Its path, once it is written."""
        assert self.written
        self.written.result()
        return (self.plan.folder / "report.html").as_posix()

    def seen(self, *, runs: bool) -> dict[Candidate, Seen]:
        seen = {c: evidence.of_result(r, self.study, runs=runs) for c, r in self.results.items()}
        return seen | {c: evidence.TOO_FAST for c in seen if self.contenders[c].too_fast}

    def job(self, candidate: Candidate) -> CheckJob:
        (position, *_) = self.plan.by_sweep[list(self.results).index(candidate)]
        return check_job(self.plan, self.store, self.plan.cells[position])

    def model_file(self) -> Path | None:
        """The workload's own, if it has one that a rewrite could change."""
        first = self.study.results[0]
        if first.check.failure or first.workload.failure:
            return None
        file = self.store.root / Path(self.plan.cells[0].workload).with_name(MODEL_FILE)
        return file if formats.of_stored(file).editable else None


@dataclass(frozen=True, kw_only=True)
class Trials:
    name: str
    # What every candidate's sweep starts from, and the one device.
    base: Mapping[str, Any]
    device: Mapping[str, Any]
    # Whether that is real hardware.
    measured: bool
    # The study's sections of these names.
    accuracy: Mapping[str, Any]
    report: Mapping[str, Any] = field(default_factory=dict)
    budget_s: float
    least_timeout_s: float = 30.0
    launcher: Launcher
    # The candidates that are judged on the held-out samples.
    held_out: Collection[Candidate] = ()
    stock: Stock = field(default_factory=Stock)
    # It writes a report while the search goes on.
    background: ThreadPoolExecutor = field(default_factory=ThreadPoolExecutor)

    def study(
        self, candidates: Mapping[Candidate, bool], winner: Candidate | None = None
    ) -> dict[str, Any]:
        """Each candidate comes with whether to run it. The others are only compiled."""
        sweeps = [
            candidate.sweep(self.base)
            | ({} if runs else {"compile_only": True})
            | ({"split": "held_out"} if candidate in self.held_out else {})
            | ({"winner": True} if candidate == winner else {})
            for candidate, runs in candidates.items()
        ]
        return {
            "name": self.name,
            "kind": "search",
            "sweeps": sweeps,
            "schemes": definitions(candidates),
            "devices": [dict(self.device)],
            "accuracy": dict(self.accuracy),
            "report": dict(self.report),
        }

    def run(
        self,
        candidates: Mapping[Candidate, bool],
        until: str | None,
        *,
        winner: Candidate | None = None,
        with_files: bool = False,
        **more: Any,
    ) -> Trial:
        """`until` is the last rule. With none, the study's report is written too.

        A discarded model is built again if a later rule reads it, or with `with_files`.
        """
        # No one step may eat much more than the budget.
        limits = {"timeout_s": max(min(Limits().timeout_s, self.budget_s), self.least_timeout_s)}
        study = self.study(candidates, winner) | {"timing": _SEARCH_TIMING, "limits": limits} | more
        context = studies.planned(study, self.launcher)
        if not until:
            context = studies.open_folder(context, study)
        # Candidates may share a cell, as those that differ in their mode do on an emulator.
        places = {c: own[0] for c, own in zip(candidates, context.plan.by_sweep, strict=True)}
        entries = {candidate: context.plan.cells[place] for candidate, place in places.items()}
        needed = with_files if until in ("prepare", "build") else None
        context = self.stock.adopt(context, entries, with_files=needed)
        plan, store, written = context.plan, context.store, None
        steps.make_records(context, slots.usual_total(), until or "time")
        if not until:
            written = self.background.submit(studies.write_outputs, context)
            if self.measured:
                # Nothing may run beside the rounds that follow.
                written.result()
        stored = study_of(plan.stored_index(store), lambda n, kind: store.recall(n, kind) or kind())
        results = {candidate: stored.results[place] for candidate, place in places.items()}
        by_place = contenders_of(stored)
        contenders = {candidate: by_place[place] for candidate, place in places.items()}
        return Trial(plan, stored, results, contenders, written, store)

    def for_size(self, workload: Workload) -> "Trials":
        """A winner must run on the device, even if a study would find it too large to emulate."""
        macs, asked = workload.macs or 0, self.accuracy.get("device_samples")
        if self.measured or not workload.task or asked or emulated_samples(macs):
            return self
        run_s = macs / EMULATED_MACS_PER_S
        say(
            f"This model is large: each run on the emulator may take {run_s / 60:.0f} minutes, "
            "and a winner needs two. So the search may overrun its budget. Smaller sizes (--dim) "
            "are quicker."
        )
        accuracy = {**self.accuracy, "device_samples": 1}
        return replace(self, accuracy=accuracy, least_timeout_s=4 * run_s)

    def screen(self, candidates: Sequence[Candidate]) -> dict[Candidate, Seen]:
        """Run each on the CPU, and compile those that are right there. Real hardware times them."""
        faults = self.faults_on_cpu(candidates)
        left = [candidate for candidate in candidates if candidate not in faults]
        return faults | (self.judge(left, runs=self.measured) if left else {})

    def faults_on_cpu(self, candidates: Sequence[Candidate]) -> dict[Candidate, Seen]:
        # The user's function is run on the model itself.
        scored = bool(self.accuracy.get("function"))
        built = self.run(dict.fromkeys(candidates, True), "build", with_files=scored)
        gate = built.plan.settings.gate
        faults = {c: evidence.of_model(self._scored(built, c), gate) for c in candidates}
        return {candidate: seen for candidate, seen in faults.items() if seen}

    def judge(self, candidates: Sequence[Candidate], *, runs: bool) -> dict[Candidate, Seen]:
        trial = self.run(dict.fromkeys(candidates, runs), "time" if self.measured else "check")
        return trial.seen(runs=runs)

    def _scored(self, built: Trial, candidate: Candidate) -> Result:
        """With the study's own measure of a converted model, if there is a gate on that."""
        result, settings = built.results[candidate], built.plan.settings
        accuracy = result.model.accuracy
        if settings.gate.min_score is None or not accuracy or not result.model.converted:
            return result
        if built.plan.function is None:
            accuracy = replace(accuracy, score=accuracy.task.score if accuracy.task else None)
            return replace(result, model=replace(result.model, accuracy=accuracy))
        task = Task(SCORE, built.job(candidate), settings.limits.timeout_s)
        model, _ = self.launcher.run(task, Model)
        # The check reports a function that fails.
        return result if model.failure else replace(result, model=model)
