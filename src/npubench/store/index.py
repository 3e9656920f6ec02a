"""A study's cells, and the names of their records.

With those records, this is all that a report needs, on any machine and with no runtime.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from npubench import privacy
from npubench.errors import InputError
from npubench.specs import HERE, Cell, Sampling
from npubench.store import store
from npubench.store.records import (
    FORMAT_VERSION,
    Advice,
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

# The kind of record in each of the store's folders.
_KINDS: dict[str, type[Record]] = {
    "workloads": Workload,
    "models": Model,
    "checks": Check,
    "rounds": Round,
    "energy": Energy,
    "advice": Advice,
}


def kind_of(name: str) -> type[Record]:
    return _KINDS[name.partition("/")[0]]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A cell, and the names of its records."""

    cell: Cell
    # Set where planning already knows that the cell can't run. It then has no records.
    refusal: Failure | None = None
    compile_only: bool = False
    # Whether it is judged on its workload's held-out samples.
    held_out: bool = False
    # Whether it is only predicted, and so has no records either.
    predict_only: bool = False
    # Whether its kind builds a fused form of the model for this backend.
    fused: bool = False
    workload: str = ""
    model: str = ""
    check: str = ""
    rounds: tuple[str, ...] = ()
    energy: str | None = None
    advice: str | None = None

    @property
    def untimed(self) -> list[str]:
        return [] if self.refusal or self.predict_only else [self.workload, self.model, self.check]

    @property
    def timings(self) -> list[str]:
        return [*self.rounds, self.energy] if self.energy else list(self.rounds)

    @property
    def names(self) -> list[str]:
        return [*self.untimed, *self.timings, *filter(None, [self.advice])]


@dataclass(frozen=True, kw_only=True)
class Index:
    format_version: int = FORMAT_VERSION
    name: str
    config: dict[str, Any]
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]
    cells: list[Entry]
    # With the device's name and the mode.
    ceilings: list[tuple[str, str | None, Ceiling]] = field(default_factory=list)
    # Each step's label and the position of its cell, and the cells that no sweep has.
    ladder: list[tuple[str, int]] = field(default_factory=list)
    ladder_only: list[int] = field(default_factory=list)
    # For a search, the positions of those two cells.
    start_and_winner: tuple[int, int] | None = None
    imported: list[Imported] = field(default_factory=list)
    baseline: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for entry in self.cells for name in entry.names))


def encoded(index: Index) -> bytes:
    return store.adapter(Index).dump_json(index)


def decoded(data: bytes, name: str) -> Index:
    """Raises InputError."""
    data = store.in_current_format(data, name)
    try:
        index: Index = store.adapter(Index).validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{name} is damaged: {where and f'{where}: '}{first['msg']}.") from error
    return index


def study_of(index: Index, read: Callable[[str, type[Record]], Any]) -> Study:
    """Join the index with its records. `read` takes a record's name and kind."""
    # Cells share workloads, models and checks. So do their results, which keeps them small.
    cached: Callable[..., Any] = functools.cache(read)
    timing = index.config["timing"]
    sampling = Sampling(**{name: timing[name] for name in vars(Sampling()) if name in timing})

    def result(entry: Entry) -> Result:
        if not entry.untimed:
            check = Check(failure=entry.refusal, predict_only=entry.predict_only)
            return Result(cell=entry.cell, workload=Workload(), model=Model(), check=check)
        return Result(
            cell=entry.cell,
            workload=cached(entry.workload, Workload),
            model=cached(entry.model, Model),
            check=cached(entry.check, Check),
            rounds=tuple(cached(name, Round) for name in entry.rounds),
            energy=cached(entry.energy, Energy) if entry.energy else None,
            advice=cached(entry.advice, Advice) if entry.advice else None,
            sampling=sampling,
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
        start_and_winner=index.start_and_winner,
        imported=index.imported,
        baseline=index.baseline,
    )


def redacted(index: Index) -> Index:
    """With no folder, no login and none of the user's code, so that it can be published."""
    specs = [entry.cell.workload for entry in index.cells]
    names = privacy.shortest_names(p for spec in specs for p in (*spec.inputs, *spec.calibration))

    for spec in (spec for spec in specs if spec.processor):
        # Many are a pattern's matches, and the name of a photo or a recording is the user's data.
        for side in (side for side in (spec.inputs, spec.calibration) if side[1:]):
            names |= {path: f"{number}{path.suffix}" for number, path in enumerate(side)}

    def public(cell: Cell) -> Cell:
        spec, target = cell.workload, cell.device.target
        workload = replace(
            spec,
            file=spec.file and Path(spec.file.name),
            reference=spec.reference and Path(spec.reference.name),
            weights=tuple(Path(path.name) for path in spec.weights),
            chat_files=tuple(Path(path.name) for path in spec.chat_files),
            tokenizer=spec.tokenizer and Path(spec.tokenizer.name),
            processor=spec.processor
            and replace(spec.processor, folder=None, model=None, function=None),
            inputs=tuple(Path(names[path]) for path in spec.inputs),
            calibration=tuple(Path(names[path]) for path in spec.calibration),
            generator=spec.generator and replace(spec.generator, source=""),
            own_rewrites=tuple(replace(rewrite, source="") for rewrite in spec.own_rewrites),
        )
        if (scheme := cell.definition) and scheme.function:
            scheme = replace(scheme, function=replace(scheme.function, source=""))
        options = {name: privacy.redact_path(value) for name, value in target.options.items()}
        device = replace(cell.device, host=HERE, target=replace(target, options=options))
        return replace(cell, workload=workload, definition=scheme, device=device)

    def reworded(refusal: Failure | None) -> Failure | None:
        return refusal and replace(refusal, reason=privacy.redact_files(refusal.reason))

    cells = [replace(e, cell=public(e.cell), refusal=reworded(e.refusal)) for e in index.cells]
    return replace(index, cells=cells, config=privacy.redact_config(index.config))
