"""A study's outputs, read back."""

import csv
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from npubench.analysis.ratios import Timed
from npubench.config.scenarios import BACK_TO_BACK
from npubench.errors import InputError
from npubench.importers.text import csv_rows, open_text, to_number
from npubench.report.folders import study_folder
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
    """One cell."""

    row: Row
    rounds: Sequence[Timed]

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
    keys = [_identity(row) for row in rows]
    uses = Counter(keys)
    cells = {
        key._replace(variant=row["label"] * (uses[key] > 1)): Published(
            row, rounds.get(_naming(row), ())
        )
        for key, row in zip(keys, rows, strict=True)
    }
    return Folder(_manifest(path / "manifest.json"), cells)


def _naming(row: Row) -> tuple[str, ...]:
    return *(row[column] for column in _NAMING), row.get("scenario") or BACK_TO_BACK


def _identity(row: Row) -> Identity:
    columns = list(row)
    params = columns[columns.index("workload") + 1 : columns.index("scheme")]
    given = frozenset((name, row[name]) for name in params if row[name])
    return Identity(row["workload"], given, *_naming(row)[1:])


def _rounds(tables: Path) -> dict[tuple[str, ...], list[Timed]]:
    found = defaultdict(list)
    for row in _round_rows(tables):
        if (ms := _number(row, "time_ms") or 0) > 0:
            yardstick_ms = _number(row, "yardstick_ms")
            timed = Timed(ms=ms, yardstick_ms=yardstick_ms)
            found[_naming(row)].append(timed)
    return found


def _round_rows(tables: Path) -> Iterator[Row]:
    if (tables / "rounds.csv").is_file():
        yield from _rows(tables / "rounds.csv", (*_NAMING, "time_ms"))
    elif (tables / "samples.csv").is_file():
        # The first release wrote only the samples.
        samples = defaultdict(list)
        for row in _rows(tables / "samples.csv", (*_NAMING, "round", "phase", "time_ms")):
            if row["phase"] == "timed":
                samples[_naming(row), row["round"]].append(_number(row, "time_ms") or 0)
        for (naming, _), times in samples.items():
            names = dict(zip((*_NAMING, "scenario"), naming, strict=True))
            yield names | {"time_ms": str(statistics.median(times))}


def _rows(path: Path, needed: Sequence[str]) -> list[dict[str, str]]:
    try:
        with open_text(path) as file:
            rows, cut_short = csv_rows(file, "label")
    except csv.Error as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    if cut_short:
        raise InputError(f"{path} is cut short.")
    for row in rows:
        for column in (column for column in needed if column not in row):
            raise InputError(f"{path} has no column '{column}', so it is not as npubench wrote it.")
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
