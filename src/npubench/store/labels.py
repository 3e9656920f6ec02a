"""Short, distinct names for cells. A label shows only the settings that its study varies."""

from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from npubench.config.scenarios import BACK_TO_BACK
from npubench.grouping import grouped
from npubench.specs import Cell, WorkloadSpec

_SHORTEST_DIGEST = 6


class Labels:
    def __init__(self, cells: Iterable[Cell]) -> None:
        cells = list(cells)
        self._varied = {
            family[0].workload.name: _varied([_settings(cell.workload) for cell in family])
            for family in grouped(cells, lambda cell: cell.workload.name)
        }
        # What labels had to add to be distinct, by the repr of their workload.
        self._more: dict[str, dict[str, str]] = {}
        for lengthen in (self._add_paths, self._add_digests):
            for alike in grouped(cells, self.workload):
                if _collide(alike):
                    lengthen(alike)

    def settings(self, cell: Cell, without: Container[str] = ()) -> dict[str, str]:
        """Those that its label shows."""
        spec = cell.workload
        varied = {*self._varied.get(spec.name, ()), *spec.kind.shown_params}
        shown = {key: value for key, value in _settings(spec).items() if key in varied}
        shown |= self._more.get(repr(spec), {})
        return {key: value for key, value in shown.items() if key not in without}

    def workload(self, cell: Cell, without: Container[str] = ()) -> str:
        return " ".join([cell.workload.name, *spelled(self.settings(cell, without))])

    def model(self, cell: Cell) -> str:
        return f"{self.workload(cell)} {cell.scheme}"

    def cell(self, cell: Cell) -> str:
        return f"{self.model(cell)} on {device_label(cell)}"

    def _add_paths(self, cells: list[Cell]) -> None:
        """Show the revision and as much of each path as tells the workloads apart."""
        specs = [cell.workload for cell in cells]
        candidates = {
            "inputs": _distinct_ends([spec.inputs for spec in specs]),
            "calibration": _distinct_ends([spec.calibration for spec in specs]),
            "reference": _distinct_ends([_reference(spec) for spec in specs]),
            "revision": [spec.revision or "" for spec in specs],
        }
        # Two revisions of a file lie in different folders, which would add nothing.
        if len(set(candidates["revision"])) == 1:
            candidates["file"] = _distinct_ends([[s.file] if s.file else [] for s in specs])
        telling = {key: values for key, values in candidates.items() if len(set(values)) > 1}
        for i, spec in enumerate(specs):
            self._more[repr(spec)] = {key: own[i] for key, own in telling.items() if own[i]}

    def _add_digests(self, cells: list[Cell]) -> None:
        digests = {cell.workload.digest for cell in cells} - {""}
        if len(digests) < 2:
            return
        length = _SHORTEST_DIGEST
        while len({digest[:length] for digest in digests}) < len(digests):
            length += 1
        for spec in (cell.workload for cell in cells if cell.workload.digest):
            self._more.setdefault(repr(spec), {})["digest"] = spec.digest[:length]


def spelled(settings: Mapping[str, str], bare: Container[str] = ()) -> list[str]:
    """The words of a label. Those in `bare` go without their key."""
    return [value if key in bare else f"{key}={value}" for key, value in settings.items()]


def device_label(cell: Cell, *, scenario: bool = True) -> str:
    return place_label(cell.device.name, cell.mode, cell.scenario if scenario else None)


def place_label(device: str, *how: str | None) -> str:
    words = [word for word in how if word and word != BACK_TO_BACK]
    return f"{device} ({', '.join(words)})" if words else device


def data_label(spec: WorkloadSpec, paths: Sequence[Path]) -> str:
    """Many raw files are a pattern's matches, and their names are the user's data."""
    return f"{len(paths):,} files" if spec.processor and paths[1:] else files_label(paths)


def files_label(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - 1} more files" if len(paths) > 1 else ""
    return paths[0].name + more if paths else ""


def _settings(spec: WorkloadSpec) -> dict[str, str]:
    """The settings that a label may show, with only the last name of each file."""
    files = {"inputs": spec.inputs, "calibration": spec.calibration, "reference": _reference(spec)}
    return {
        **{name: str(value) for name, value in spec.params.items()},
        **{f"shape({name})": "x".join(map(str, shape)) for name, shape in spec.shapes.items()},
        **{f"type({name})": dtype for name, dtype in spec.types.items()},
        **{f"pin({name})": ",".join(values) for name, values in spec.pins.items()},
        **{f"bound({name})": "x".join(map(str, shape)) for name, shape in spec.bounds.items()},
        **({"after": "+".join(spec.after)} if spec.after else {}),
        **({"outputs": "+".join(spec.outputs)} if spec.outputs else {}),
        **({"rewrites": "+".join(spec.rewrites)} if spec.rewrites else {}),
        **{key: "+".join(path.name for path in paths) for key, paths in files.items() if paths},
        "seed": str(spec.seed),
    }


def _reference(spec: WorkloadSpec) -> tuple[Path, ...]:
    return (spec.reference,) if spec.reference else ()


def _varied(settings: list[dict[str, str]]) -> set[str]:
    keys = {key for own in settings for key in own}
    return {key for key in keys if len({own.get(key) for own in settings}) > 1}


def _collide(cells: list[Cell]) -> bool:
    """Whether cells with one label are of different workloads, or would be the same row.

    Two machines may keep one workload in different folders. It must keep one label, so that the
    machines are compared.
    """
    rows = {(cell.scheme, device_label(cell)) for cell in cells}
    return len({cell.workload.digest for cell in cells} - {""}) > 1 or len(rows) < len(cells)


def _distinct_ends(lists: Sequence[Sequence[Path]]) -> list[str]:
    """Each list of paths as text, cut to the fewest last parts that keep different lists apart."""

    def ends(depth: int) -> list[str]:
        return ["+".join(Path(*p.parts[-depth:]).as_posix() for p in paths) for paths in lists]

    deepest = max((len(path.parts) for paths in lists for path in paths), default=1)
    return max(map(ends, range(1, deepest + 1)), key=lambda texts: len(set(texts)))
