"""The `time` rule: every cell's rounds, in an order that lets drift reach all cells alike."""

import random
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.config import scenarios
from npubench.execution import launcher
from npubench.execution.local import Order
from npubench.execution.process import Task
from npubench.grouping import grouped
from npubench.planning.plan import Entry, metering, sampling
from npubench.store import store
from npubench.store.records import Check, Energy, Round
from npubench.worker.jobs import EnergyJob, RoundJob
from npubench.workflow.steps import Stages


class Rounds:
    def __init__(self, stages: Stages, *, again: bool) -> None:
        self._stages, self._plan, self._again = stages, stages.plan, again
        self._jobs: dict[str, RoundJob] = {}

    def run(self) -> list[Path]:
        """Returns the records that the plan now has."""
        plan, progress = self._plan, self._stages.progress
        live = {}
        for entry in plan.runnable:
            if job := self._job(entry):
                self._jobs[entry.timing_key], live[entry.timing_key] = job, entry
            else:
                progress.drop(plan.timings(entry))
        made: list[Path] = []
        for number in range(1, plan.config.timing.rounds + 1):
            paths = {key: store.round_record(key, number) for key in live}
            self._pass([live[key] for key, path in paths.items() if self._lacks(path)], number)
            made += paths.values()
            for key in (key for key, path in paths.items() if store.read(path, Round).failure):
                progress.drop(plan.timings(live.pop(key)))
        for entry in live.values():
            if path := plan.energy(entry):
                made.append(path)
                if self._lacks(path):
                    self._measure_energy(entry, path)
        return made

    def _lacks(self, path: Path) -> bool:
        return self._again or not path.exists()

    def _pass(self, entries: Sequence[Entry], number: int) -> None:
        """One round of each cell. A workload's cells, which verdicts compare, stay together."""
        # In a new order each round, so that no cell always follows the same, hot, neighbour.
        order, batch = random.Random(number), uuid.uuid4().hex[:8]

        def heat_key(entry: Entry) -> Hashable:
            machine = replace(entry.cell.device.host, python=None)
            return machine if self._jobs[entry.timing_key].takes_turns else entry.timing_key

        for cells in _shuffled(entries, lambda e: (e.workload_key, e.cell.scenario), order):
            for heat in _shuffled(cells, heat_key, order):
                self._time(_shuffled(heat, lambda entry: entry.model_key, order), number, batch)

    def _time(self, groups: Sequence[Sequence[Entry]], number: int, batch: str) -> None:
        entries = [entry for group in groups for entry in group]
        start, shared = time.monotonic(), len(entries) > 1
        tasks = [[self._task(entry, shared=shared) for entry in group] for group in groups]
        order = Order(tasks, in_turns=shared, alone=True)
        outcomes = launcher.perform(order, entries[0].cell.device.host)
        for position, heat, outcome in outcomes:
            entry, count = entries[position], self._plan.config.timing.rounds
            text = f"{self._stages.labels.cell(entry.cell)}, round {number} of {count}"
            path = store.round_record(entry.timing_key, number)
            start = self._stages.keep(path, Round, outcome, text, start, batch=batch, heat=heat)

    def _task(self, entry: Entry, *, shared: bool) -> Task:
        job = self._jobs[entry.timing_key]
        job = job if shared else job.alone()
        timeout_s = self._plan.config.limits.timeout_s + job.planned_s
        return launcher.task("time_round", job, timeout_s, entry.cell.device.host)

    def _measure_energy(self, entry: Entry, path: Path) -> None:
        start, how = time.monotonic(), metering(self._plan.config)
        assert how
        job = EnergyJob(timed=self._jobs[entry.timing_key].alone(), metering=how)
        timeout_s = self._plan.config.limits.timeout_s + how.seconds + 3 * how.idle_seconds
        host = entry.cell.device.host
        task = launcher.task("measure_energy", job, timeout_s, host)
        outcome = launcher.perform_one(task, host, alone=True)
        self._stages.keep(path, Energy, outcome, self._stages.labels.cell(entry.cell), start)

    def _job(self, entry: Entry) -> RoundJob | None:
        """None unless the check proved that real hardware ran the model."""
        cell = entry.cell
        if cell.mode is None or cell.scenario is None:
            return None
        check = store.read(store.check_record(entry.check_key), Check)
        if check.failure or check.evidence != "measured":
            return None
        on_cpu = cell.device.on_cpu
        how = sampling(self._plan.config)
        return RoundJob(
            checked=self._stages.check_job(entry),
            mode=cell.mode,
            scenario=cell.scenario,
            sampling=how,
            device_nodes=check.device_nodes,
            on_cpu=on_cpu,
            # Not an accelerator: a paused session would keep its vote on the chip's clocks.
            takes_turns=on_cpu and how.turns and scenarios.parse(cell.scenario).takes_turns,
        )


def _shuffled(
    entries: Iterable[Entry], key: Callable[[Entry], Hashable], order: random.Random
) -> list[list[Entry]]:
    groups = grouped(entries, key)
    return [order.sample(group, len(group)) for group in order.sample(groups, len(groups))]
