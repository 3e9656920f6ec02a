"""What each rule does: describe a job, hand it to a worker, and store what comes back."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from npubench.execution import launcher
from npubench.execution.process import Outcome
from npubench.planning.plan import Entry, Plan
from npubench.specs import HERE, Host
from npubench.store import store
from npubench.store.labels import Labels
from npubench.store.records import Check, Energy, Failure, Model, Record, Round, Workload
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob
from npubench.workflow.progress import Progress

_VERBS = {Workload: "prepare", Model: "build", Check: "check", Round: "time", Energy: "energy"}


class Stages:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.progress = Progress(plan)
        self.labels = Labels([entry.cell for entry in plan.entries])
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
        job = PrepareJob(spec=cell.workload, folder=_emptied(path.parent))
        self._make(path, Workload, job, self.labels.workload(cell))

    def build(self, key: str) -> None:
        entry = self.entry(key)
        source, path, _ = self.plan.records(entry)
        workload = store.read(source, Workload)
        job = BuildJob(
            scheme=entry.cell.scheme,
            workload=workload,
            workload_folder=source.parent.absolute(),
            folder=_emptied(path.parent),
        )
        self._make(path, Model, workload.failure or job, self.labels.model(entry.cell))

    def check(self, key: str) -> None:
        entry = self.entry(key)
        job = self.check_job(entry)
        text = f"{self.labels.model(entry.cell)} on {entry.cell.device.name}"
        self._make(
            store.check_record(key), Check, job.model.failure or job, text, entry.cell.device.host
        )

    def make_missing(self) -> None:
        """All that comes before timing, in this process and with no Snakemake."""
        for entry in self.plan.runnable:
            keys = entry.workload_key, entry.model_key, entry.check_key
            steps = self.prepare, self.build, self.check
            for path, step, key in zip(self.plan.records(entry), steps, keys, strict=True):
                if not path.exists():
                    step(key)

    def check_job(self, entry: Entry) -> CheckJob:
        workload, model, _ = self.plan.records(entry)
        return CheckJob(
            target=entry.cell.device.target,
            workload=store.read(workload, Workload),
            workload_folder=workload.parent.absolute(),
            model=store.read(model, Model),
            model_folder=model.parent.absolute(),
        )

    def keep(
        self, path: Path, kind: type[Record], outcome: Outcome, text: str, start: float, **more: Any
    ) -> float:
        """Store a worker's record, with `more` fields. Returns the start of the next step."""
        verb = _VERBS[kind]
        log = store.STORE / "logs" / f"{verb}-{store.fingerprint(path.as_posix())}.log"
        record, failure = launcher.opened(outcome, log)
        if failure and _complete(record):
            failure = None
        elif failure and failure.timed_out_s:
            # As the study's limit, which a later run's is compared with.
            limit = self.plan.config.limits.timeout_s
            failure = Failure("failed", f"{_doing(verb, record)} {failure.reason}", limit)
        if kind in (Workload, Model) and not failure:
            more["file_bytes"] = {
                f.name: f.stat().st_size for f in path.parent.iterdir() if f.is_file()
            }
        # A board that is off must not cost the rounds that --forcerun was to replace.
        if not (failure and failure.passing and path.exists()):
            made = replace(record or kind(), failure=failure, **more)
            store.write(path, launcher.signed(made, outcome))
        # A machine with no sensor is no news, and the report says so once.
        failure = None if kind is Energy else failure
        note = f": {failure.status}. {failure.reason}" if failure else ""
        note += f" Log: {log.as_posix()}" if failure and outcome.log else ""
        now = time.monotonic()
        self.progress.step(path, now - start, f"{verb} {text}{note}", always=bool(failure))
        return now

    def _make(
        self, path: Path, kind: type[Record], job: object, text: str, host: Host = HERE
    ) -> None:
        """A Failure in place of a job is an earlier stage's."""
        if isinstance(job, Failure):
            store.write(path, kind(failure=job))
            self.progress.drop([path])
            return
        start = time.monotonic()
        task = launcher.task(_VERBS[kind], job, self.plan.config.limits.timeout_s, host)
        self.keep(path, kind, launcher.perform_one(task, host), text, start)


def _emptied(folder: Path) -> Path:
    # onnx would append to the side file of an attempt that was cut short.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()


def _complete(record: Record | None) -> bool:
    """Whether all that a worker had still to add was an extra, such as tracing the error."""
    return record is not None and not (isinstance(record, Check) and record.accuracy is None)


def _doing(verb: str, record: Record | None) -> str:
    if verb == "check":
        return (
            "The model compiled, but its run did not end." if record else "The compile did not end."
        )
    return f"The {verb} step did not end."
