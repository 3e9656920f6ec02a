"""Keep each device's ceilings in the store, where every later study finds them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from npubench.analysis import ceilings
from npubench.backends.catalog import BACKENDS
from npubench.planning import environments
from npubench.specs import Cell
from npubench.store import store
from npubench.store.records import Ceiling
from npubench.store.results import Study


def stored(cells: Iterable[Cell]) -> dict[tuple[str, str | None], Ceiling]:
    examples = {(cell.device.name, cell.mode): cell for cell in cells}
    found = {key: store.recall(_path(cell), Ceiling) for key, cell in examples.items()}
    return {key: ceiling for key, ceiling in found.items() if ceiling}


def update(study: Study) -> None:
    groups = defaultdict(list)
    for result in study.results:
        if result.cell.workload.name in ceilings.WORKLOADS and not result.check.failure:
            groups[_path(result.cell)].append(result)
    for path, results in groups.items():
        known = store.recall(path, Ceiling) or Ceiling()
        store.write(path, ceilings.raised(known, results, study.min_snr_db))


def _path(cell: Cell) -> Path:
    target = cell.device.target
    parts: list[object] = [target.backend, target.chip, target.silicon, cell.mode]
    # Otherwise a ceiling is the most that any of the options reaches.
    parts += [target.options] * BACKENDS[target.backend].options_choose_hardware
    key = store.fingerprint(*parts, environments.environment(cell.device.host, target.backend))
    return store.STORE / "ceilings" / f"{key}.json"
