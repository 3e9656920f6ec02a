"""The `time` step: the rounds that a plan lacks, each in a fresh process, and then energy.

Every cell gets its first round before any gets its second. Each round is stored as it ends, so a
run that is stopped goes on from there.
"""

import uuid
from dataclasses import replace

from npubench.execution import schedule
from npubench.execution.process import Task
from npubench.hardware.rail import LONGEST_TICK_S
from npubench.planning import ceilings
from npubench.store.index import Entry, study_of
from npubench.store.records import Check, Energy, Round
from npubench.worker.jobs import ENERGY, ROUND, RoundJob
from npubench.worker.protocol import MEASURING
from npubench.workflow import retiming
from npubench.workflow.context import Context, check_job


def time_cells(context: Context) -> None:
    plan, store = context.plan, context.store
    # Cells of two names may be one model on one device, and then share their rounds.
    cells = list({entry.rounds: entry for entry in plan.cells if entry.rounds}.values())
    live = [entry for entry in cells if store.read(entry.check, Check).can_be_timed]
    for number in range(plan.settings.timing.rounds):
        if context.is_out_of_time:
            return
        _drop_the_rest(context, cells, live)
        _time(context, [entry for entry in live if entry.rounds[number] in plan.todo], number)
        live = [entry for entry in live if not store.read(entry.rounds[number], Round).failure]
    _drop_the_rest(context, cells, live)
    for entry in live:
        if entry.energy in plan.todo:
            _measure_energy(context, entry)
    if plan.finds_ceilings:
        ceilings.update(plan.ceiling_names, study_of(plan.stored_index(store), store.read), store)


def _time(context: Context, entries: list[Entry], number: int) -> None:
    """One round of each of these cells."""
    # Rounds with the same mark were timed together, so a verdict can pair them.
    mark = uuid.uuid4().hex[:8]
    for batch in schedule.batches(entries, context.plan.settings.sampling, seed=number + 1):
        members = [entry for model in batch for entry in model]
        tasks = [
            [_task(context, e, interleaved=len(members) > 1) for e in model] for model in batch
        ]
        names = [entry.rounds[number] for entry in members]
        with context.progress.running(names):
            outcomes = context.launcher.run_batch(tasks, Round, members[0].cell.device.host)
            for name, (record, log) in zip(names, outcomes, strict=True):
                timed = replace(record, batch=mark)
                context.log.write(log and f"{context.plan.label(name)}:\n{log}")
                if context.plan.todo[name] in retiming.REASONS:
                    timed = retiming.better(context.store, name, timed)
                context.save(name, timed)
                context.launcher.timed.add(name)


def _measure_energy(context: Context, entry: Entry) -> None:
    how, timed = context.plan.settings.metering, _task(context, entry, interleaved=False)
    assert how and entry.energy and isinstance(timed.job, RoundJob)
    again = context.plan.todo[entry.energy] in retiming.REASONS
    if again and not retiming.is_calm([context.store.read(name, Round) for name in entry.rounds]):
        context.progress.drop([entry.energy])
        return
    task = replace(
        timed,
        function=ENERGY,
        job=replace(timed.job, metering=how),
        timeout_s=timed.timeout_s + how.seconds + 3 * how.idle_seconds + 6 * LONGEST_TICK_S,
    )
    energy = context.run(entry.energy, task, entry.cell.device.host)
    # A battery's gauge reads nothing once the machine is plugged in.
    if again and energy.failure:
        energy = context.store.read(entry.energy, Energy)
    elif again:
        context.store.keep_copy(entry.energy)
    context.save(entry.energy, energy)


def _task(context: Context, entry: Entry, *, interleaved: bool) -> Task:
    cell, settings = entry.cell, context.plan.settings
    assert cell.mode and cell.scenario
    checked = check_job(context.plan, context.store, entry)
    check = context.store.read(entry.check, Check)
    job = RoundJob(
        checked=replace(checked, target=checked.target.without(check.dropped_options)),
        mode=cell.mode,
        scenario=cell.scenario,
        sampling=settings.sampling,
        device_nodes=check.device_nodes,
        library_bytes=check.library_bytes,
        on_cpu=cell.device.on_cpu,
        interleaved=interleaved,
    )
    timeout_s = settings.limits.timeout_s + job.planned_s
    return Task(ROUND, job, timeout_s, cell.device.host.python, mode=MEASURING)


def _drop_the_rest(context: Context, cells: list[Entry], live: list[Entry]) -> None:
    """A cell whose check or last round failed gets no further round."""
    kept = {entry.rounds for entry in live}
    context.progress.drop(name for e in cells if e.rounds not in kept for name in e.timings)
