"""A study's outputs, read back."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from npubench.analysis.ratios import RoundTime
from npubench.config.scenarios import BACK_TO_BACK
from npubench.errors import InputError
from npubench.grouping import grouped
from npubench.importers.text import open_text, plain, to_number
from npubench.report.csv_files import read_csv, study_folder
from npubench.store.labels import place_label
from npubench.store.records import FORMAT_VERSION

Row = Mapping[str, str]
_NAMING = ("label", "scheme", "device", "mode")
_NUMBERS = (
    "snr_db",
    "estimate_ms",
    "latency_ms",
    "cpu_ops",
    "device_ops",
    "time_ms",
    "yardstick_ms",
)


@dataclass(frozen=True)
class Published:
    """One cell, as a study's files give it."""

    row: Row
    rounds: Sequence[RoundTime]
    too_fast: bool
    # Empty if the row names no machine.
    processor: object
    # For a case of an operator: the rewrites that make it ok.
    cured_by: str = ""

    @property
    def name(self) -> str:
        label, scheme, device, *how = _naming(self.row)
        return f"{label} {scheme} on {place_label(device, *how)}"

    def number(self, column: str) -> float | None:
        return _number(self.row, column)


class Identity(NamedTuple):
    """What names a cell in any study. A label can't: it holds only what its own study varied."""

    workload: str
    params: frozenset[tuple[str, str]]
    scheme: str
    device: str
    mode: str
    scenario: str
    # The label, only for workloads that differ in their seed, shapes or inputs alone.
    variant: str = ""
    # Earlier releases could give two workloads one label. Those are matched in their order.
    repeat: int = 0

    @property
    def untimed(self) -> "Identity":
        return self._replace(mode="", scenario=BACK_TO_BACK)


@dataclass(frozen=True)
class Folder:
    manifest: Mapping[str, Any]
    cells: Mapping[Identity, Published]


def read_folder(path: Path) -> Folder:
    """Raises InputError."""
    path = study_folder(path)
    rows = _rows(
        path / "summary.csv",
        ("workload", *_NAMING, "status", "evidence", "latency_ms", "snr_db", "cpu_ops"),
    )
    rows = [row for row in rows if row["evidence"] != "imported"]
    rounds = _rounds(path / "tables")
    too_fast = _too_fast(path / "tables" / "findings.csv")
    cures = _cures(path / "tables" / "operator_cases.csv")
    manifest = _manifest(path / "manifest.json")
    machines = dict(flattened(manifest.get("machines")))
    keys = [_identity(row) for row in rows]
    uses = Counter(keys)
    cells: dict[Identity, Published] = {}
    for key, row in zip(keys, rows, strict=True):
        if uses[key] > 1:
            key = key._replace(variant=row["label"])
        while key in cells:
            key = key._replace(repeat=key.repeat + 1)
        doubted = _set_up(row) in too_fast or (_number(row, "peak_pct") or 0) > 100
        machine = row.get("machine", "")
        processor = machines.get(f"{machine}.processor", machine)
        cure = cures.get(_set_up(row), "")
        cells[key] = Published(row, rounds.get(_naming(row), ()), doubted, processor, cure)
    return Folder(manifest, cells)


def flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested mappings, by keys such as `timing.rounds`."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flattened(item, f"{key}.{name}".lstrip("."))
    elif value not in (None, ""):
        yield key, value


def _set_up(row: Row) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in _NAMING)


def _naming(row: Row) -> tuple[str, ...]:
    return *_set_up(row), row.get("scenario") or BACK_TO_BACK


def _too_fast(findings: Path) -> set[tuple[str, ...]]:
    rows = _rows(findings, ()) if findings.is_file() else []
    return {_set_up(row) for row in rows if row.get("kind") == "too_fast"}


def _cures(cases: Path) -> dict[tuple[str, ...], str]:
    rows = _rows(cases, ()) if cases.is_file() else []
    return {_set_up(row): row.get("cured_by", "") for row in rows}


def _identity(row: Row) -> Identity:
    columns = list(row)
    params = columns[columns.index("workload") + 1 : columns.index("scheme")]
    given = frozenset((name, row[name]) for name in (*params, "rewrites") if row.get(name))
    _, scheme, device, mode, scenario = _naming(row)
    return Identity(row["workload"], given, scheme, device, mode, scenario)


def _rounds(tables: Path) -> dict[tuple[str, ...], list[RoundTime]]:
    # A row of each round, and its time.
    times: list[tuple[Row, float | None]] = []
    if (tables / "rounds.csv").is_file():
        rows = _rows(tables / "rounds.csv", (*_NAMING, "time_ms"))
        times = [(row, _number(row, "time_ms")) for row in rows]
    elif (tables / "samples.csv").is_file():
        # The first release wrote only the samples.
        rows = _rows(tables / "samples.csv", (*_NAMING, "round", "phase", "time_ms"))
        timed = (row for row in rows if row["phase"] == "timed")
        for samples in grouped(timed, lambda row: (_naming(row), row["round"])):
            median = statistics.median(_number(row, "time_ms") or 0 for row in samples)
            times.append((samples[0], median))
    rounds = defaultdict(list)
    for row, ms in times:
        if ms and ms > 0:
            yardstick_ms, batch = _number(row, "yardstick_ms"), row.get("batch_id", "")
            rounds[_naming(row)].append(RoundTime(ms=ms, yardstick_ms=yardstick_ms, batch=batch))
    return rounds


def _rows(path: Path, needed: Sequence[str]) -> list[dict[str, str]]:
    """The rows that have a label, whatever a spreadsheet did to case and spaces."""
    header, lines = read_csv(path)
    names, width = [name.lower() for name in plain(header)], sum(map(bool, header))
    if lines and len(lines[-1]) < width:
        raise InputError(f"{path} is cut short.")
    for column in (column for column in needed if lines and column not in names):
        raise InputError(f"{path} has no column '{column}', so it is not as npubench wrote it.")
    whole = (map(str.strip, plain(line)) for line in lines if len(line) >= width)
    rows = [row for line in whole if (row := dict(zip(names, line, strict=False))).get("label")]
    for row in rows:
        for column in filter(row.get, _NUMBERS):
            to_number(row[column], f"{path}: {column}")
    return rows


def _number(row: Row, column: str) -> float | None:
    return to_number(row[column], column) if row.get(column) else None


def _manifest(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with open_text(path) as file:
        try:
            manifest = dict(json.load(file))
            newer = manifest.get("format_version", 0) > FORMAT_VERSION
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}.") from error
    if newer:
        raise InputError(f"{path} was written by a newer npubench. Upgrade to read it.")
    return manifest
