"""What a step works with, whether a rule calls it, a command, or a user by hand."""

import contextlib
import functools
import shutil
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TextIO

from npubench.analysis.fallbacks import failure_finding
from npubench.analysis.wording.catalog import detail
from npubench.errors import InputError
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.planning.plan import Plan, rule_of
from npubench.specs import HERE, Host
from npubench.store.index import Entry, kind_of
from npubench.store.records import Check, Energy, Failure, Model, Record, Round, Workload
from npubench.store.store import Store
from npubench.worker.jobs import CheckJob
from npubench.workflow.progress import Progress

WRITE_PLAN = "A dry run writes no plan, so run `snakemake --cores 1 --until plan` first."


@dataclass(frozen=True)
class Context:
    plan: Plan
    store: Store
    launcher: Launcher
    progress: Progress
    log: TextIO = field(default_factory=lambda: sys.stderr)
    # For a search, by each model's record: the folder that it shares with other builds, and the
    # record of the same model as it was judged on other samples.
    shared: Mapping[str, Path] = field(default_factory=dict, kw_only=True)
    same_models: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def is_out_of_time(self) -> bool:
        """Only a trial of advice has a deadline."""
        return False

    @contextlib.contextmanager
    def logging_to(self, path: Path) -> Iterator["Context"]:
        """For one job. None starts once the run has been stopped."""
        self.launcher.children.require_running()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as log:
            try:
                yield replace(self, log=log)
            except Exception:
                traceback.print_exc(file=log)
                raise

    def entry(self, path: str) -> Entry:
        """A cell that needs the record at this path."""
        name = Path(path).as_posix().removeprefix(f"{self.store.root.as_posix()}/")
        if name not in self.plan.entry_of:
            raise InputError(f"the plan has no {path}. {WRITE_PLAN}")
        return self.plan.entry_of[name]

    def folder(self, name: str) -> Path:
        """Where the files of a workload or a model are."""
        return (self.store.root / name).parent.absolute()

    def empty_folder(self, name: str) -> Path:
        # onnx would append to the side file of an attempt that was cut short.
        shutil.rmtree(self.folder(name), ignore_errors=True)
        self.folder(name).mkdir(parents=True, exist_ok=True)
        return self.folder(name)

    def task(self, function: str, job: object, host: Host = HERE) -> Task:
        return Task(function, job, self.plan.settings.limits.timeout_s, host.python)

    def run(self, name: str, task: Task, host: Host = HERE) -> Record:
        """Have a worker make the record of this name. The caller then saves it."""
        if not host.ssh:
            task = replace(task, hear=functools.partial(self.progress.hear, name))
        with self.progress.running([name]):
            record, log = self.launcher.run(task, kind_of(name), host)
        self.log.write(log)
        return record

    def pass_on(self, name: str, failure: Failure) -> None:
        """Store an earlier step's failure as this one's, and run nothing."""
        self.store.write(name, kind_of(name)(failure=failure))
        self.progress.drop([name])

    def save(self, name: str, record: Record) -> None:
        record = self._judged(name, record)
        if isinstance(record, Workload | Model) and not record.failure:
            files = (file for file in self.folder(name).iterdir() if file.is_file())
            sizes = {
                file.name: file.stat().st_size for file in files if file.name != Path(name).name
            }
            record = replace(record, file_bytes=sizes)
        # A board that is off must not cost the good rounds that --forcerun was to replace.
        lost = isinstance(record, Round | Energy) and record.failure and record.failure.transient
        stored = self.store.recall(name, type(record)) if lost else None
        if stored is None or stored.failure:
            self.store.write(name, record)
        # A machine with no sensor is no news, and the report says so once.
        if record.failure and not isinstance(record, Energy):
            log = f" Log: {self.log.name}" if self.log is not sys.stderr else ""
            self.progress.done(name, f"{detail(failure_finding(record.failure))}{log}")
        else:
            self.progress.done(name)

    def _judged(self, name: str, record: Record) -> Record:
        """Drop a failure that cost only an extra, such as tracing the error. Explain a time-out."""
        if not record.failure:
            return record
        # The study's own limit, since a later run's is compared with it.
        limit_s = self.plan.settings.limits.timeout_s
        if isinstance(record, Check) and (record.is_finished or record.compile_only):
            cause = replace(record.failure, timed_out_s=record.failure.timed_out_s and limit_s)
            return replace(record, failure=None, cut_short=cause)
        if record.is_whole and not isinstance(record, Check):
            return replace(record, failure=None)
        if not record.failure.timed_out_s:
            return record
        doing = f"The {rule_of(name)} step did not end."
        if isinstance(record, Check):
            compiled = "The model compiled, but its run did not end."
            doing = compiled if record.is_whole else "The compile did not end."
        return replace(
            record, failure=Failure("failed", f"{doing} {record.failure.reason}", limit_s)
        )


def check_job(plan: Plan, store: Store, entry: Entry) -> CheckJob:
    spec, accuracy = entry.cell.workload, plan.settings.accuracy
    workload = store.read(entry.workload, Workload)
    # A number of samples that the study asks for is run, however long that takes.
    asked = accuracy.device_samples if workload.task else accuracy.max_samples
    return CheckJob(
        target=entry.cell.device.target,
        workload=workload,
        workload_folder=(store.root / entry.workload).parent.absolute(),
        model=store.read(entry.model, Model),
        model_folder=(store.root / entry.model).parent.absolute(),
        max_samples=0 if entry.compile_only else plan.settings.most_samples(spec),
        held_out=entry.held_out,
        device_samples=accuracy.device_samples,
        limit_s=None if asked else plan.settings.limits.timeout_s,
        function=plan.function,
        parts_s=plan.settings.parts_s,
        spec=spec.outline,
    )
