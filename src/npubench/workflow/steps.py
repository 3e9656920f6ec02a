"""The steps of a study. A rule does one, and a command does all that it needs."""

import contextlib
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from npubench.errors import StoppedError, in_words
from npubench.execution.children import STOPPED
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.planning.plan import Plan, rule_of
from npubench.specs import FEW_SAMPLES
from npubench.store import archive, index, outputs
from npubench.store.records import Failure, Model, Record, Workload
from npubench.worker.jobs import CHECK, DRAFT, BuildJob, PrepareJob
from npubench.worker.protocol import MEASURING, REPORTING, UNTIMED
from npubench.workflow import samples
from npubench.workflow.context import Context, check_job
from npubench.workflow.rounds import time_cells
from npubench.workflow.slots import Slots
from npubench.workflow.todo import file_names

HOW_TO_GO_ON = "What was finished is stored, and the same command goes on from there."


def prepare(context: Context, output: str) -> None:
    plan, entry = context.plan, context.entry(output)
    spec = entry.cell.workload
    job = PrepareJob(
        spec=spec,
        folder=context.empty_folder(entry.workload),
        max_samples=max(plan.settings.most_samples(spec), FEW_SAMPLES),
    )
    record = context.run(entry.workload, context.task(spec.kind.prepare, job))
    assert isinstance(record, Workload)
    # The record's key is a hash of the files as planning read them.
    for path in spec.files:
        if not plan.files[str(path)].is_current:
            reason = f"{path.name} changed after the study was planned. Run the study again."
            record = Workload(failure=Failure("failed", reason, transient=True))
    context.save(entry.workload, replace(record, file_names=file_names(entry)))


def build(context: Context, output: str) -> None:
    entry = context.entry(output)
    workload = context.store.read(entry.workload, Workload)
    if workload.failure:
        context.pass_on(entry.model, workload.failure)
        return
    spec = entry.cell.workload
    job = BuildJob(
        scheme=entry.cell.scheme,
        definition=entry.cell.definition,
        rewrites=spec.rewrites,
        own_rewrites=spec.own_rewrites,
        gate=context.plan.settings.gate,
        function=context.plan.function,
        max_samples=context.plan.settings.most_samples(spec),
        held_out=entry.held_out,
        workload=workload,
        workload_folder=context.folder(entry.workload),
        folder=context.empty_folder(entry.model),
        spec=spec,
        fused=entry.fused,
        rules=entry.cell.device.traits.rules,
        shared=context.shared.get(entry.model),
    )
    if other := context.same_models.get(entry.model):
        job = replace(job, same_model=(context.folder(other), context.store.read(other, Model)))
    task = context.task(spec.kind.build, job)
    context.save(entry.model, context.run(entry.model, task))


def check(context: Context, output: str) -> None:
    entry = context.entry(output)
    device, job = entry.cell.device, check_job(context.plan, context.store, entry)
    if job.model.failure:
        context.pass_on(entry.check, job.model.failure)
        return
    if device.target.silicon:
        # A profile from real hardware is only worth having from a quiet machine.
        context.launcher.pool.wait_until_quiet()
    task = context.task(CHECK, job, device.host)
    task = replace(task, timeout_s=task.timeout_s + job.parts_s, emulates=not device.target.silicon)
    context.save(entry.check, context.run(entry.check, task, device.host))


# By the rule's name.
FOR_ONE_RECORD = {"prepare": prepare, "build": build, "check": check}


def make_records(context: Context, slots: int, until: str = "time") -> None:
    """Make what the plan lacks, as Snakemake would with `--until`, on so many slots."""
    plan, logs = context.plan, context.store.root / "logs"
    taken = Slots(plan, cores=1, total=slots, local=True).slots

    def make(name: str) -> None:
        rule, key = rule_of(name), Path(name).parts[1].removesuffix(".json")
        with context.logging_to(logs / f"{rule}-{key}.log") as logged:
            FOR_ONE_RECORD[rule](logged, name)

    with ThreadPoolExecutor(slots) as threads, stopping_on_trouble(context.launcher):
        for rule in FOR_ONE_RECORD:
            names = [name for name in plan.todo if rule_of(name) == rule]
            list(threads.map(make, [name for name in names if taken(name) < slots]))
            for name in (name for name in names if taken(name) == slots):
                make(name)
            if rule == until:
                return
        with context.logging_to(logs / plan.name / "time.log") as logged:
            time_cells(logged)


def write_index(context: Context) -> None:
    plan, store = context.plan, context.store
    stored, with_names = plan.stored_index(store), plan.settings.report.names
    archive.write(
        plan.folder / archive.FILE,
        stored if with_names else index.redacted(stored),
        lambda name: (store.root / name).read_bytes(),
        hosts=None if with_names else {},
    )
    samples.write(plan, store)


def publish(context: Context, wanted: Sequence[str] = ("tables", "figures", "pages")) -> None:
    """Have a worker write the tables, figures or pages to a draft, and move that into place."""
    with outputs.draft_in(context.store.scratch) as draft:
        job = wanted, context.plan.folder.absolute(), draft.absolute()
        record, log = context.launcher.run(Task(DRAFT, job, math.inf, mode=REPORTING), Record)
        context.log.write(log)
        if record.failure:
            raise StoppedError(f"The report can't be written: {record.failure.reason}")
        outputs.publish(draft, context.plan.folder)


def show(folder: Path, texts: Sequence[str]) -> None:
    """Print the samples that differ, and then these texts, which lie beside the report."""
    encoding, files = sys.stdout.encoding or "utf-8", (folder / f"{name}.txt" for name in texts)
    for text in (samples.printed(folder), *(file.read_text(encoding="utf-8") for file in files)):
        print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)


def start_workers(plan: Plan, launcher: Launcher) -> None:
    """Have the imports of later jobs done while the first jobs are busy."""
    timed = [plan.entry_of[name].cell.device.host for name in plan.todo if rule_of(name) == "time"]
    if len(timed) < len(plan.todo):
        launcher.pool.start_ahead(None, UNTIMED)
    for python, count in Counter(host.python for host in timed if not host.ssh).items():
        launcher.pool.start_ahead(python, MEASURING, count)
    launcher.pool.start_ahead(None, REPORTING)


@contextlib.contextmanager
def stopping_on_trouble(launcher: Launcher) -> Iterator[None]:
    """End the jobs of the other threads too, which may otherwise go on for hours."""
    try:
        yield
    except BaseException as error:
        launcher.children.stop()
        if not isinstance(error, StoppedError | OSError | KeyboardInterrupt):
            raise
        reason = STOPPED if isinstance(error, KeyboardInterrupt) else in_words(error)
        raise StoppedError(with_how_to_go_on(reason)) from None


def with_how_to_go_on(reason: str) -> str:
    """Said once, though the `advise` step runs steps of its own."""
    return reason if reason.endswith(HOW_TO_GO_ON) else f"{reason} {HOW_TO_GO_ON}"
