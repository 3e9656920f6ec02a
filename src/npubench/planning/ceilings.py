"""Each device's ceilings are kept in the store, where every later study finds them."""

from collections.abc import Iterable, Mapping

from npubench.analysis import ceilings, too_fast
from npubench.backends.catalog import BACKENDS
from npubench.grouping import grouped
from npubench.planning.environments import Environments
from npubench.specs import Cell
from npubench.store import keys
from npubench.store.records import Ceiling
from npubench.store.results import Study
from npubench.store.store import Store

# A device's name, a mode, and the name of the record of their ceilings.
Names = list[tuple[str, str | None, str]]


def names_of(cells: Iterable[Cell], environments: Environments) -> Names:
    names = []
    for cell in {(cell.device.name, cell.mode): cell for cell in cells}.values():
        target, environment = cell.device.target, environments.key(cell.device)
        per_options = BACKENDS[target.backend].options.choose_hardware
        key = keys.ceiling(target, cell.mode, environment, per_options=per_options)
        names.append((cell.device.name, cell.mode, f"ceilings/{key}.json"))
    return names


def stored(names: Names, store: Store) -> list[tuple[str, str | None, Ceiling]]:
    recalled = ((device, mode, store.recall(name, Ceiling)) for device, mode, name in names)
    return [(device, mode, ceiling) for device, mode, ceiling in recalled if ceiling]


def update(names: Names, study: Study, store: Store) -> None:
    """Raise the stored ceilings to whatever the study's own ceiling workloads reached."""
    name_of: Mapping[tuple[str, str | None], str] = {(d, mode): name for d, mode, name in names}
    doubted = too_fast.doubted(study)
    usable = [
        (name_of[result.cell.device.name, result.cell.mode], result)
        for position, result in enumerate(study.results)
        if result.cell.workload.name in ceilings.WORKLOADS
        and not result.check.failure
        and position not in doubted
    ]
    for group in grouped(usable, lambda pair: pair[0]):
        name, results = group[0][0], [result for _, result in group]
        known = ceilings.within_peak(
            store.recall(name, Ceiling) or Ceiling(), results[0].cell.device
        )
        store.write(name, ceilings.raised(known, results, study.gate))
