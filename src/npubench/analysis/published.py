"""Qualcomm's published measurements, and the twins that stand for its networks."""

import csv
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from npubench.analysis.fit import CALIBRATED
from npubench.finding import Finding
from npubench.store.records import PredictorInputs
from npubench.store.store import adapter

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Published:
    network: str
    # As Qualcomm names it.
    precision: str
    chip: str
    latency_ms: float
    cpu_layers: int


@dataclass(frozen=True, kw_only=True)
class Twin(PredictorInputs):
    """One of those networks with random weights, as the compiler sees it."""

    network: str
    family: str
    kind: str
    precision: str
    computed_in: str | None = None


def read(path: Path, kind: type[T]) -> list[T]:
    with path.open(encoding="utf-8", newline="") as file:
        rows: list[dict[str, Any]] = [
            {name: text for name, text in row.items() if text} for row in csv.DictReader(file)
        ]
    for row in (row for row in rows if "withheld" in row):
        row["withheld"] = Finding.of("stated", detail=row["withheld"])
    return list(map(adapter(kind).validate_python, rows))


def like(macs: int | None, computed_in: str | None, chip: str) -> Published | None:
    """The measurement of a network that has exactly these MACs, which is as good as a name."""
    return by_work().get((macs, computed_in, chip)) if macs else None


@functools.cache
def by_work() -> dict[tuple[int | None, str | None, str], Published]:
    twins = {(twin.network, twin.precision): twin for twin in read(CALIBRATED / "twins.csv", Twin)}
    return {
        (twin.macs, twin.computed_in, one.chip): one
        for one in read(CALIBRATED / "published.csv", Published)
        if (twin := twins.get((one.network, one.precision))) and not one.cpu_layers
    }
