"""Gather a plan's records from the store."""

import functools
from collections.abc import Callable
from typing import Any

from npubench.records import Check, Model, Result, Round, Study, Workload
from npubench.study import store
from npubench.study.plan import Entry, Plan


def load_study(plan: Plan) -> Study:
    # Cells share workloads, models and checks; so do their results, which keeps them small.
    read: Callable[..., Any] = functools.cache(store.read)

    def result(entry: Entry) -> Result:
        if entry.refusal:
            check = Check(failure=entry.refusal)
            return Result(cell=entry.cell, workload=Workload(), model=Model(), check=check)
        workload, model, checked = plan.records(entry)
        return Result(
            cell=entry.cell,
            workload=read(workload, Workload),
            model=read(model, Model),
            check=read(checked, Check),
            rounds=tuple(store.read(path, Round) for path in plan.rounds(entry) if path.exists()),
        )

    return Study(
        name=plan.name,
        config=plan.settings(),
        machine=plan.machine,
        versions=plan.versions,
        results=[result(entry) for entry in plan.entries],
    )
