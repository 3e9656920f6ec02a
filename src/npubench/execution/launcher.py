"""Run the scripts where a device says, and turn what they leave into records."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from npubench.errors import StoppedError
from npubench.execution import children, local, remote
from npubench.execution.interleave import Timed
from npubench.execution.local import Order
from npubench.execution.process import Outcome, Task
from npubench.paths import SCRIPTS
from npubench.specs import HERE, Host
from npubench.store import store
from npubench.store.records import Failure, Machine, Record
from npubench.worker.jobs import KIND_KEY


def task(script: str, job: object, timeout_s: float, host: Host = HERE) -> Task:
    return Task(script=SCRIPTS / f"{script}.py", job=job, timeout_s=timeout_s, python=host.python)


def perform(order: Order, host: Host, scratch: Path = store.SCRATCH) -> Iterator[Timed]:
    return remote.perform(host, order) if host.ssh else local.perform(order, scratch)


def perform_one(one: Task, host: Host, *, alone: bool = False) -> Outcome:
    ((_, _, outcome),) = perform(Order([[one]], alone=alone), host)
    return outcome


def run_worker(
    script: str,
    job: object,
    *,
    timeout_s: float,
    scratch: Path | None = None,
    log: Path | None = None,
    host: Host = HERE,
) -> tuple[Any, Failure | None]:
    """For work that is done without the store's lock, and so not in its scratch folder."""
    order = Order([[task(script, job, timeout_s, host)]])
    ((_, _, outcome),) = perform(order, host, scratch or Path(tempfile.gettempdir()))
    return opened(outcome, log)


def opened(outcome: Outcome, log: Path | None) -> tuple[Any, Failure | None]:
    """The last record that the worker left, if any, and why it stopped short, if it did."""
    if outcome.failure and outcome.log and log:
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(outcome.log, encoding="utf-8")
    kinds = {kind.__name__: kind for kind in _kinds(Record)}
    record = outcome.record and store.parse(outcome.record, kinds[outcome.record[KIND_KEY]])
    return record, Failure(**outcome.failure) if outcome.failure else None


def signed(record: Record, outcome: Outcome) -> Record:
    return replace(record, machine=Machine(**outcome.machine) if outcome.machine else None)


def run_script(script: str, folder: Path) -> None:
    """Run a step that only reads records. Its failure is the study's, not a cell's."""
    command = [sys.executable, "-P", str(SCRIPTS / f"{script}.py"), str(folder)]
    child = children.start(command, stderr=subprocess.PIPE)
    try:
        said = child.communicate()[1].decode(errors="replace").strip()
    finally:
        children.end(child)
    children.require_running()
    if child.returncode:
        raise StoppedError(said or f"{script} ended with status {child.returncode}.")


def _kinds(base: type[Record]) -> Iterator[type[Record]]:
    yield base
    for kind in base.__subclasses__():
        yield from _kinds(kind)
