"""What each rule does: describe a job, hand it to a worker, and store what comes back."""

import random
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from npubench.labels import Labels
from npubench.records import Check, Failure, Model, Record, Round, Workload
from npubench.study import store
from npubench.study.launch import run_worker
from npubench.study.plan import Entry, Plan, sampling
from npubench.study.progress import Progress
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob, RoundJob

R = TypeVar("R", bound=Record)


class Stages:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.progress = Progress(plan)
        self._labels = Labels([entry.cell for entry in plan.entries])
        self._entries = {
            key: entry
            for entry in plan.runnable
            for key in (entry.workload_key, entry.model_key, entry.check_key)
        }

    def entry(self, key: str) -> Entry:
        """A cell that needs the record of this key."""
        return self._entries[key]

    def on_silicon(self, key: str) -> bool:
        return self.entry(key).cell.device.target.silicon

    def prepare(self, key: str) -> None:
        cell, path = self.entry(key).cell, store.workload_record(key)
        job = PrepareJob(spec=cell.workload, folder=path.parent.absolute())
        self._make(path, Workload, "prepare", job, self._labels.workload(cell))

    def build(self, key: str) -> None:
        entry = self.entry(key)
        source, path, _ = self._plan.records(entry)
        workload = store.read(source, Workload)
        job = BuildJob(
            scheme=entry.cell.scheme,
            workload=workload,
            workload_folder=source.parent.absolute(),
            folder=path.parent.absolute(),
        )
        self._make(path, Model, "build", workload.failure or job, self._labels.model(entry.cell))

    def check(self, key: str) -> None:
        entry = self.entry(key)
        job = self.check_job(entry)
        text = f"{self._labels.model(entry.cell)} on {entry.cell.device.name}"
        self._make(store.check_record(key), Check, "check", job.model.failure or job, text)

    def time(self, *, again: bool) -> list[Path]:
        """Time each round of every cell before the next round of any, so drift hits all alike."""
        jobs: dict[str, tuple[Entry, RoundJob]] = {}
        for entry in self._plan.runnable:
            if job := self._round_job(entry):
                jobs[entry.timing_key] = entry, job
            else:
                self.progress.drop(self._plan.rounds(entry))
        made = []
        count = self._plan.config.timing.rounds
        for number in range(1, count + 1):
            # In a new order each round, so that no cell always follows the same, hot, neighbour.
            for key in random.Random(number).sample(list(jobs), len(jobs)):
                entry, job = jobs[key]
                path = store.round_record(key, number)
                if again or not path.exists():
                    text = f"{self._labels.cell(entry.cell)}, round {number} of {count}"
                    self._make(path, Round, "time_round", job, text)
                made.append(path)
                if store.failure_in(path):
                    self.progress.drop(self._plan.rounds(entry))
                    del jobs[key]
        return made

    def check_job(self, entry: Entry) -> CheckJob:
        workload, model, _ = self._plan.records(entry)
        return CheckJob(
            target=entry.cell.device.target,
            workload=store.read(workload, Workload),
            workload_folder=workload.parent.absolute(),
            model=store.read(model, Model),
            model_folder=model.parent.absolute(),
        )

    def _round_job(self, entry: Entry) -> RoundJob | None:
        """None unless the check proved that real hardware ran the model."""
        if entry.cell.mode is None:
            return None
        check = store.read(store.check_record(entry.check_key), Check)
        if check.failure or check.evidence != "measured":
            return None
        return RoundJob(
            checked=self.check_job(entry),
            mode=entry.cell.mode,
            sampling=sampling(self._plan.config),
            device_nodes=check.device_nodes,
        )

    def _make(self, path: Path, kind: type[R], script: str, job: object, text: str) -> None:
        """Store the worker's record. A Failure in place of a job is an earlier stage's."""
        start = time.monotonic()
        verb = script.removesuffix("_round")
        log = store.STORE / "logs" / f"{verb}-{store.fingerprint(path.as_posix())}.log"
        if isinstance(job, Failure):
            store.write(path, kind(failure=job))
            self.progress.drop([path])
            return
        if isinstance(job, PrepareJob | BuildJob):
            # onnx would append to the side file of an attempt that was cut short.
            shutil.rmtree(job.folder, ignore_errors=True)
            job.folder.mkdir(parents=True, exist_ok=True)
        record, failure = run_worker(
            script,
            job,
            scratch=store.STORE / "tmp",
            timeout_s=self._plan.config.limits.timeout_s,
            log=log,
        )
        if failure and _complete(record):
            failure = None
        elif failure and failure.timed_out_s:
            failure = replace(failure, reason=f"{_doing(verb, record)} {failure.reason}")
        store.write(path, replace(record or kind(), failure=failure))
        note = f": {failure.status}. {failure.reason} Log: {log.as_posix()}" if failure else ""
        seconds = time.monotonic() - start
        self.progress.step(path, seconds, f"{verb} {text}{note}", always=bool(failure))


def _complete(record: Record | None) -> bool:
    """Whether all that a worker had still to add was an extra, such as tracing the error."""
    return record is not None and not (isinstance(record, Check) and record.accuracy is None)


def _doing(verb: str, record: Record | None) -> str:
    if verb == "check":
        return (
            "The model compiled, but its run did not end." if record else "The compile did not end."
        )
    return f"The {verb} step did not end."
