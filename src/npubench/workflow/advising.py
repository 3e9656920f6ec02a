"""The `advise` step: try remedies on the faulty cells, within a time limit.

An attempt is an ordinary cell with ordinary records. A user who follows the advice finds them in
the store, unless the time limit cut them short.
"""

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from npubench import gate
from npubench.analysis.attempts import Change, Search
from npubench.analysis.words import counted
from npubench.config.scenarios import BACK_TO_BACK
from npubench.execution.process import Task
from npubench.planning.contents import Files
from npubench.planning.entries import Entries
from npubench.planning.environments import Environments
from npubench.planning.plan import Plan, rule_of
from npubench.planning.planner import builders
from npubench.planning.remedies import remedied
from npubench.specs import HERE, Host
from npubench.store.index import Entry, study_of
from npubench.store.records import Advice, Check, Failure, Record
from npubench.store.results import Result, Study
from npubench.store.store import Store
from npubench.worker.jobs import CheckJob
from npubench.workflow import slots, steps
from npubench.workflow.context import Context
from npubench.workflow.progress import Progress
from npubench.workflow.rounds import time_cells
from npubench.workflow.todo import find_todo

# By default, for each model. A large one gets more, or not even one attempt would end.
_LEAST_S, _S_PER_MB = 45.0, 0.45
_CPU_PASSES = 8
_SHORTEST_STEP_S, _BETWEEN_LINES_S = 1.0, 20.0
_HURRIED = Failure("failed", "The time for trying advice ran out.", _SHORTEST_STEP_S, True)


def advise(context: Context) -> None:
    plan, store = context.plan, context.store
    study = _stored(plan, store)
    pairs = zip(plan.cells, study.results, strict=True)
    searches = {e.advice: Search(r, study) for e, r in pairs if e.advice and e.advice in plan.todo}
    faulty = [(plan.entry_of[name], own) for name, own in searches.items() if own.pending()]
    seconds = _seconds(plan, [search.result for _, search in faulty])
    if faulty:
        cells = counted(len(faulty), "cell")
        context.progress.say(f"Trying advice on {cells}, for at most {seconds:,.0f} s.")
        _search(context, faulty, seconds)
    for name, search in searches.items():
        unfinished = search.pending() or any(attempt.out_of_time for attempt in search.attempts)
        ran_out_s = seconds if unfinished else None
        advice = Advice(attempts=tuple(search.attempts), ran_out_s=ran_out_s, failure=search.mishap)
        store.write(name, advice)


def _seconds(plan: Plan, results: Sequence[Result]) -> float:
    def usual_s(result: Result) -> float:
        weights_mb = max(result.workload.file_bytes.values(), default=0) / 1e6
        for_model_s = max(_LEAST_S, min(_S_PER_MB * weights_mb, plan.settings.limits.timeout_s))
        began_s, _, ended_s = result.workload.span_unix_s or (0, 0, 0)
        # Each attempt answers all of a task's samples on the CPU, as `prepare` did.
        return for_model_s + (_CPU_PASSES * (ended_s - began_s) if result.workload.task else 0)

    asked_s = plan.settings.advice.seconds if plan.settings.advice else None
    models = {result.cell.workload.digest: result for result in results}
    return sum(asked_s or usual_s(result) for result in models.values())


def _search(context: Context, searches: Sequence[tuple[Entry, Search]], seconds: float) -> None:
    """Every cell gets its first attempts before any gets its next ones."""
    plan, store = context.plan, context.store
    began = last_line = time.monotonic()
    config = plan.settings.model_copy(update={"advice": None, "energy": None, "parts": None})
    environments = Environments(store, context.launcher, plan.cluster)
    entries, files = Entries(config, plan.function, builders(), environments, store), Files(store)

    def say(_: str) -> None:
        """An attempt's own lines would name remedies that then fail."""
        nonlocal last_line
        if (now := time.monotonic()) - last_line >= _BETWEEN_LINES_S:
            last_line = now
            context.progress.say(f"Trying advice ({now - began:.0f} s so far).")

    while time.monotonic() + _SHORTEST_STEP_S < began + seconds:
        batch = [(e, search, *step) for e, search in searches for step in search.pending()]
        if not batch:
            return
        cells = [remedied(entry, change, entries, files) for entry, _, change, _ in batch]
        store.flush()
        own = replace(plan, cells=cells, config=config.model_dump(), retry_failed=False)
        todo = find_todo(own, store, launcher=context.launcher)
        # The study's own records are never made again in a hurry.
        own = replace(own, todo={n: why for n, why in todo.items() if n not in plan.entry_of})
        progress = Progress(own, say)
        hurried = _Hurried(own, store, context.launcher, progress, context.log, began + seconds)
        study = _run(hurried, [(search, change) for _, search, change, _ in batch])
        for (_, search, change, parent), result in zip(batch, study.results, strict=True):
            search.add(change, parent, result, study)


def _run(context: "_Hurried", trials: Sequence[tuple[Search, Change]]) -> Study:
    """There is a trial for each of the plan's cells. Only a right answer is timed."""
    plan, store = context.plan, context.store

    def only(rules: Sequence[str], wanted: Iterable[bool]) -> Context:
        cells = list(itertools.compress(plan.cells, wanted))
        names = {name for entry in cells for name in entry.names if rule_of(name) in rules}
        todo = {name: why for name, why in plan.todo.items() if name in names}
        return replace(context, plan=replace(plan, cells=cells, todo=todo))

    def is_worth_timing(result: Result) -> bool:
        # Cures are compared back to back, and another scenario's round may take minutes.
        can_be_timed = result.check.can_be_timed and result.cell.scenario == BACK_TO_BACK
        return can_be_timed and not gate.shortfalls(result, plan.settings.gate)

    every = itertools.repeat(True)
    steps.make_records(only(["prepare", "build"], every), slots.usual_total(), "build")
    built = _stored(plan, store)
    compiles = [
        search.is_worth_compiling(change, result, built)
        for (search, change), result in zip(trials, built.results, strict=True)
    ]
    steps.make_records(only(["check"], compiles), slots.usual_total(), "check")
    time_cells(only(["time"], map(is_worth_timing, _stored(plan, store).results)))
    study = _stored(plan, store)
    results = [
        result if compiled else replace(result, check=Check(accuracy=result.model.accuracy))
        for result, compiled in zip(study.results, compiles, strict=True)
    ]
    return replace(study, results=results)


def _stored(plan: Plan, store: Store) -> Study:
    """What is not made yet is empty."""
    return study_of(plan.stored_index(store), lambda name, kind: store.recall(name, kind) or kind())


@dataclass(frozen=True)
class _Hurried(Context):
    """Its jobs end at the deadline. What that cuts short is made again by a run that has time."""

    deadline: float = 0

    @property
    def left_s(self) -> float:
        return max(self.deadline - time.monotonic(), _SHORTEST_STEP_S)

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def task(self, function: str, job: object, host: Host = HERE) -> Task:
        if isinstance(job, CheckJob):
            # The rest is for its estimate, and for the next attempt.
            job = replace(job, limit_s=min(job.limit_s or self.left_s, self.left_s / 2))
        task = super().task(function, job, host)
        return replace(task, timeout_s=min(task.timeout_s, self.left_s), is_extended=False)

    def _judged(self, name: str, record: Record) -> Record:
        timed_out = record.failure is not None and record.failure.timed_out_s is not None
        is_judged = isinstance(record, Check) and (record.is_finished or record.compile_only)
        if isinstance(record, Check) and is_judged and (timed_out or record.samples_left):
            return replace(record, failure=None, cut_short=_HURRIED)
        return replace(record, failure=_HURRIED) if timed_out else super()._judged(name, record)
