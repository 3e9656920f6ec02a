"""Time again the rounds that met a busy machine, a battery or a power-saving plan.

Planning looks at the machine first, and asks for a round only once its trouble has passed. So a
machine that stays as it is times nothing again. A stored round stays until a new one is no worse.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from npubench.analysis.timing_warnings import MOST_RETRIES, other_load, quiet_cores
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.grouping import grouped
from npubench.paths import KEEP_ROUNDS_VARIABLE
from npubench.planning.plan import Plan, Why
from npubench.specs import HERE, Host
from npubench.store.records import Record, Round
from npubench.store.store import Store
from npubench.worker import timing
from npubench.worker.protocol import MEASURING

REASONS = (Why.DISTURBED, Why.PAIRED_WITH_DISTURBED)
_WATCH = "npubench.worker.timing:watch_machine"
_WATCH_S, _TIMEOUT_S = 0.5, 120
# The system counts CPU time in hundredths of a second.
_COUNTING_ERROR_S = 0.02


def find(plan: Plan, stored: Mapping[str, Record], launcher: Launcher) -> dict[str, Why]:
    """The records to measure again, and why. `stored` has those that the run would reuse."""
    if os.environ.get(KEEP_ROUNDS_VARIABLE):
        return {}
    watched = functools.cache(functools.partial(_watch, launcher))

    def has_passed(troubles: set[str], host: Host) -> bool:
        if plan.cluster and not host.ssh:
            # The node is not known yet. Its load is new in each job, and its power settings stay.
            return "busy" in troubles
        now = watched(host if host.ssh else HERE)
        return not now.failure and _troubles(now, busy=bool(other_load([now]))) < troubles

    # A command that runs many studies leaves its own rounds to the next command.
    rounds = {
        name: record
        for name, record in stored.items()
        if isinstance(record, Round) and not record.failure and name not in launcher.timed
    }
    todo: dict[str, Why] = {}
    for entry in plan.cells:
        own = {name: rounds[name] for name in entry.rounds if name in rounds}
        for name, timed in own.items():
            troubles = _troubles(timed, busy=_was_busy(timed, list(own.values())))
            may_retry = troubles and timed.retries < MOST_RETRIES
            if may_retry and has_passed(troubles, entry.cell.device.host):
                todo[name] = Why.DISTURBED
        if entry.energy and entry.energy in stored and any(map(todo.get, own)):
            todo[entry.energy] = Why.PAIRED_WITH_DISTURBED

    # A verdict pairs the rounds of one batch, so those are timed again together.
    def batch(name: str) -> tuple[str, str | None, str]:
        entry = plan.entry_of[name]
        return entry.workload, entry.cell.scenario, rounds[name].batch or name

    together = (names for names in grouped(rounds, batch) if any(map(todo.get, names)))
    return {name: Why.PAIRED_WITH_DISTURBED for names in together for name in names} | todo


def better(store: Store, name: str, new: Round) -> Round:
    """The round to store: the new one, unless it failed or met more trouble."""
    old = store.read(name, Round)
    if new.failure and new.failure.transient:
        return old
    if new.failure or _is_worse(new, old):
        return replace(old, retries=old.retries + 1)
    store.keep_copy(name)
    return replace(new, retries=old.retries + 1)


def is_calm(rounds: Sequence[Round]) -> bool:
    return not any(_troubles(timed, busy=bool(other_load(rounds))) for timed in rounds)


def _troubles(timed: Round, *, busy: bool) -> set[str]:
    met = {"busy": busy, "battery": timed.on_battery, "plan": timed.saving_plan}
    return {kind for kind, is_met in met.items() if is_met}


def _was_busy(timed: Round, cell: Sequence[Round]) -> bool:
    """A burst in one round moves no median, so it counts only if the cell has the warning."""
    if (timed.busy_cores or 0) <= quiet_cores(timed):
        return False
    # A retry that was cut short may have ended the warning, and is to go on.
    begun = any(other.retries > timed.retries for other in cell)
    return bool(other_load(cell) or (begun and other_load([timed])))


def _is_worse(new: Round, old: Round) -> bool:
    more_cores = (new.busy_cores or 0) - max(old.busy_cores or 0, quiet_cores(new))
    busier = more_cores * (new.elapsed_s or 0) > _COUNTING_ERROR_S
    return not _troubles(new, busy=busier) <= _troubles(old, busy=False)


def _watch(launcher: Launcher, host: Host) -> Round:
    if host.ssh:
        task = Task(_WATCH, _WATCH_S, _TIMEOUT_S, host.python, mode=MEASURING)
        return launcher.run(task, Round, host)[0]
    # The command's own workers may still be starting.
    launcher.pool.wait_until_quiet()
    return next(timing.watch_machine(_WATCH_S))
