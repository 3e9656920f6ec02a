"""Short names for cells: of a workload's parameters, only those that a study varies."""

from collections import defaultdict
from collections.abc import Iterable

from npubench.config.scenarios import BACK_TO_BACK
from npubench.specs import Cell, WorkloadSpec


class Labels:
    def __init__(self, cells: Iterable[Cell]) -> None:
        families: dict[str, list[dict[str, str]]] = defaultdict(list)
        for cell in cells:
            families[cell.workload.name].append(_settings(cell.workload))
        self._varied = {
            (name, key)
            for name, members in families.items()
            for key in {key for member in members for key in member}
            if len({member.get(key) for member in members}) > 1
        }

    def workload(self, cell: Cell) -> str:
        spec = cell.workload
        varied = [f"{k}={v}" for k, v in _settings(spec).items() if (spec.name, k) in self._varied]
        return " ".join([spec.name, *varied])

    def model(self, cell: Cell) -> str:
        return f"{self.workload(cell)} {cell.scheme}"

    def cell(self, cell: Cell) -> str:
        return f"{self.model(cell)} on {device_label(cell)}"


def device_label(cell: Cell, *, scenario: bool = True) -> str:
    return place_label(cell.device.name, cell.mode, cell.scenario if scenario else None)


def place_label(device: str, *how: str | None) -> str:
    words = [word for word in how if word and word != BACK_TO_BACK]
    return f"{device} ({', '.join(words)})" if words else device


def _settings(spec: WorkloadSpec) -> dict[str, str]:
    """All that can tell two workloads of one name apart."""
    files = {"inputs": spec.inputs, "calibration": spec.calibration}
    return {
        **{name: str(value) for name, value in spec.params.items()},
        **{f"shape({name})": "x".join(map(str, shape)) for name, shape in spec.shapes.items()},
        **{f"type({name})": dtype for name, dtype in spec.types.items()},
        **{key: "+".join(path.name for path in paths) for key, paths in files.items() if paths},
        "seed": str(spec.seed),
    }
