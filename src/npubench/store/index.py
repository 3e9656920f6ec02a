"""A finished study without its plan: its cells, and which records are theirs.

With the records, this is all that a report needs, on any machine and with no runtime.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from npubench.errors import InputError
from npubench.privacy import placeless_path, without_places
from npubench.specs import HERE, Cell, Sampling
from npubench.store import migrations, store
from npubench.store.records import (
    FORMAT_VERSION,
    Ceiling,
    Check,
    Energy,
    Failure,
    Model,
    Record,
    Round,
    Workload,
)
from npubench.store.results import Imported, Result, Study

# In a study's folder.
FILE = ".run/index.json"
# Gives the record of that kind which has that name in the store.
Reader = Callable[[str, type[Record]], Any]


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A cell, and the names of its records."""

    cell: Cell
    # The same on any machine, for the same model and inputs.
    workload_digest: str = ""
    refusal: Failure | None = None
    workload: str = ""
    model: str = ""
    check: str = ""
    rounds: tuple[str, ...] = ()
    energy: str | None = None

    @property
    def names(self) -> list[str]:
        return list(
            filter(None, (self.workload, self.model, self.check, *self.rounds, self.energy))
        )


@dataclass(frozen=True, kw_only=True)
class Index:
    format_version: int = FORMAT_VERSION
    name: str
    config: dict[str, Any]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]
    cells: list[Listing]
    ceilings: list[tuple[str, str | None, Ceiling]] = field(default_factory=list)
    ladder: list[tuple[str, int]] = field(default_factory=list)
    ladder_only: list[int] = field(default_factory=list)
    imported: list[Imported] = field(default_factory=list)
    baseline: list[str] = field(default_factory=list)


@functools.cache
def _adapter() -> TypeAdapter[Index]:
    return TypeAdapter(Index)


def encoded(index: Index) -> bytes:
    return _adapter().dump_json(index)


def decoded(data: bytes, name: str) -> Index:
    """Raises InputError."""
    store.require_known_format(data, name)
    try:
        return _adapter().validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{name} is damaged: {where and f'{where}: '}{first['msg']}.") from error


def write(index: Index, path: Path) -> None:
    store.write_bytes(path, encoded(index))


def read(folder: Path) -> Index:
    """Raises InputError."""
    try:
        return decoded((folder / FILE).read_bytes(), (folder / FILE).as_posix())
    except OSError as error:
        raise InputError(
            f"{folder} holds no finished study. Run it again: nothing is measured twice."
        ) from error


def load(folder: Path) -> Study:
    """The study in that folder, from the store beside it."""
    records = folder.absolute().parent / store.STORE.name
    return study_of(read(folder), lambda name, kind: store.read(records / name, kind))


def study_of(index: Index, reader: Reader) -> Study:
    # Cells share workloads, models and checks; so do their results, which keeps them small.
    shared: Callable[..., Any] = functools.cache(reader)
    timing = index.config["timing"]
    sampling = Sampling(**{name: timing[name] for name in vars(Sampling()) if name in timing})

    def result(listing: Listing) -> Result:
        cell = migrations.completed(listing.cell, listing.workload_digest)
        if listing.refusal:
            check = Check(failure=listing.refusal)
            return Result(cell=cell, workload=Workload(), model=Model(), check=check)
        return Result(
            cell=cell,
            sampling=sampling,
            workload=shared(listing.workload, Workload),
            model=shared(listing.model, Model),
            check=shared(listing.check, Check),
            rounds=tuple(reader(name, Round) for name in listing.rounds),
            energy=reader(listing.energy, Energy) if listing.energy else None,
        )

    return Study(
        name=index.name,
        config=index.config,
        machine=index.machine,
        versions=index.versions,
        results=list(map(result, index.cells)),
        ceilings={(device, mode): ceiling for device, mode, ceiling in index.ceilings},
        ladder=index.ladder,
        ladder_only=frozenset(index.ladder_only),
        imported=index.imported,
        baseline=index.baseline,
    )


def placeless(index: Index) -> Index:
    """With no folder and no login, since it lies in a folder that may be published."""
    cells = [replace(listing, cell=_placeless(listing.cell)) for listing in index.cells]
    return replace(index, cells=cells, config=without_places(index.config))


def _placeless(cell: Cell) -> Cell:
    spec, target = cell.workload, cell.device.target
    workload = replace(
        spec,
        file=spec.file and Path(spec.file.name),
        inputs=tuple(Path(path.name) for path in spec.inputs),
        calibration=tuple(Path(path.name) for path in spec.calibration),
    )
    options = {name: placeless_path(value) for name, value in target.options.items()}
    device = replace(cell.device, host=HERE, target=replace(target, options=options))
    return replace(cell, workload=workload, device=device)
