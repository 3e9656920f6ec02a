"""Which of a plan's records a run must make, and why. Finding out changes nothing."""

import contextlib
from collections.abc import Container
from pathlib import Path

from npubench.analysis.words import counted
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.planning.plan import Plan, Why
from npubench.store.index import Entry, kind_of
from npubench.store.records import Advice, Check, Model, Record, Workload
from npubench.store.store import Store
from npubench.workflow import retiming


def find_todo(
    plan: Plan, store: Store, forced: Container[str] = (), launcher: Launcher | None = None
) -> dict[str, Why]:
    """Each record's name, and the reason. Raises InputError for a record of a newer format."""
    todo: dict[str, Why] = {}
    good: dict[str, Record] = {}

    def visit(name: str, entry: Entry) -> Record | None:
        """The stored record, unless it must be made."""
        if name not in todo and name not in good:
            record = store.recall(name, kind_of(name))
            if name in forced:
                todo[name] = Why.FORCED
            elif record is None:
                todo[name] = Why.DAMAGED if (store.root / name).exists() else Why.MISSING
            elif reason := _why_again(record, plan, entry, (store.root / name).parent):
                todo[name] = reason
            else:
                good[name] = record
        return good.get(name)

    for entry in plan.cells:
        for source, name in zip([None, *entry.untimed], entry.untimed, strict=False):
            record = visit(name, entry)
            # A failure is handed on from step to step, so it is tried again with the first.
            if record and record.failure and not record.machine and source in todo:
                todo[name] = Why.EARLIER_STEP_RETRIED
                del good[name]
        if entry.advice and visit(entry.advice, entry) and entry.check in todo:
            todo[entry.advice] = Why.EARLIER_STEP_RETRIED
            del good[entry.advice]
        check = good.get(entry.check)
        if isinstance(check, Check) and not check.can_be_timed:
            continue
        for name in entry.timings:
            if (record := visit(name, entry)) and record.failure:
                break
    with contextlib.nullcontext(launcher) if launcher else Launcher() as at_hand:
        todo |= retiming.find(plan, good, at_hand)
    for entry in plan.cells:
        model = good.get(entry.model)
        if isinstance(model, Model) and model.discarded and todo.keys() & entry.names[2:]:
            todo[entry.model] = Why.DISCARDED
    return todo


def announce(plan: Plan, opening: str) -> None:
    say(opening)
    if count := list(plan.todo.values()).count(Why.DISTURBED):
        why = "the machine was busy or saving energy, and that has passed"
        say(f"{counted(count, 'round')} to time again: {why}.")


def set_aside_damaged(plan: Plan, store: Store) -> None:
    for name in (name for name, why in plan.todo.items() if why is Why.DAMAGED):
        say(f"{(store.root / name).as_posix()} is damaged, so it is made again.")
        store.set_aside(name)


def file_names(entry: Entry) -> tuple[str, ...]:
    """The names of raw files are the user's data, and a record may be published."""
    spec = entry.cell.workload
    raw = {*spec.inputs, *spec.calibration} if spec.processor else set()
    return tuple(path.name for path in spec.files if path not in raw)


def _why_again(record: Record, plan: Plan, entry: Entry, folder: Path) -> Why | None:
    if failure := record.failure or (record.cut_short if isinstance(record, Check) else None):
        if plan.retry_failed or failure.transient:
            return Why.FAILED_BEFORE
        if (failure.timed_out_s or float("inf")) < plan.settings.limits.timeout_s:
            return Why.TIME_LIMIT_RAISED
        if isinstance(record, Workload) and record.file_names not in ((), file_names(entry)):
            return Why.FAILED_UNDER_ANOTHER_FILE_NAME
    elif isinstance(record, Advice) and record.ran_out_s and plan.retry_failed:
        return Why.FAILED_BEFORE
    elif isinstance(record, Workload) or (isinstance(record, Model) and not record.discarded):
        for name, size in record.file_bytes.items():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                return Why.FILE_MISSING_OR_CUT_SHORT
    return None
