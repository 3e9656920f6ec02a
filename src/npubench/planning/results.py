"""Gather a plan's records from the store."""

from pathlib import Path

from npubench.planning import ceilings
from npubench.planning.plan import Entry, Plan
from npubench.store import store
from npubench.store.index import Index, Listing, placeless, study_of
from npubench.store.results import Study


def load_study(plan: Plan) -> Study:
    return study_of(index_of(plan), lambda name, kind: store.read(store.STORE / name, kind))


def index_of(plan: Plan) -> Index:
    sweeps = list(zip(plan.step_labels, plan.by_sweep, strict=True))
    swept = {position for label, positions in sweeps if label is None for position in positions}
    known = ceilings.stored(entry.cell for entry in plan.entries)
    index = Index(
        name=plan.name,
        config=plan.settings(),
        machine=plan.machine,
        versions=plan.versions,
        cells=[_listing(plan, entry) for entry in plan.entries],
        ceilings=[(*key, ceiling) for key, ceiling in known.items()],
        ladder=[(label, positions[0]) for label, positions in sweeps if label is not None],
        ladder_only=sorted(set(range(len(plan.entries))) - swept),
        imported=list(plan.imported),
        baseline=list(plan.baseline),
    )
    return index if plan.config.report.names else placeless(index)


def _listing(plan: Plan, entry: Entry) -> Listing:
    if entry.refusal:
        return Listing(cell=entry.cell, refusal=entry.refusal)
    workload, model, check = map(_name, plan.records(entry))
    energy = plan.energy(entry)
    return Listing(
        cell=entry.cell,
        workload_digest=entry.workload_digest,
        workload=workload,
        model=model,
        check=check,
        rounds=tuple(_name(path) for path in plan.rounds(entry) if path.exists()),
        energy=_name(energy) if energy and energy.exists() else None,
    )


def _name(path: Path) -> str:
    return "/".join(path.parts[len(store.STORE.parts) :])
