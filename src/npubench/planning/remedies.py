"""A cell with remedies applied. It gets the same records as if the user had asked for it."""

from collections.abc import Sequence
from dataclasses import replace

from npubench import privacy
from npubench.config.schema import Sweep
from npubench.errors import InputError
from npubench.finding import Remedy
from npubench.models.rewrites.catalog import added
from npubench.planning import single_runs
from npubench.planning.contents import Files
from npubench.planning.entries import Entries
from npubench.planning.model_settings import parse_pins
from npubench.planning.sweeps import Expanded
from npubench.specs import Cell
from npubench.store.index import Entry
from npubench.store.records import Failure


def remedied(entry: Entry, remedies: Sequence[Remedy], entries: Entries, files: Files) -> Entry:
    cell = entry.cell
    for remedy in remedies:
        cell = _applied(remedy, cell)
    try:
        workload = single_runs.with_keys(cell.workload, files)
    except InputError as error:
        workload = Expanded(cell.workload, Failure("failed", privacy.redact_files(str(error))))
    if workload.failure:
        return Entry(cell=cell, refusal=workload.failure)
    sweep = Sweep(compile_only=entry.compile_only, split="held_out" if entry.held_out else None)
    _, changed = entries.entry(replace(cell, workload=workload.spec), workload, sweep)
    return changed


def _applied(remedy: Remedy, cell: Cell) -> Cell:
    spec = cell.workload
    match remedy.key, remedy.value:
        case "schemes", str(name):
            return replace(cell, scheme=name, definition=None)
        case "rewrites", str(name):
            spec = replace(spec, rewrites=added(spec.rewrites, [name]))
        case "outputs", tuple(names):
            spec = replace(spec, outputs=names)
        case "after", tuple(names):
            spec = replace(spec, after=names)
        case "bound", dict(values):
            shapes = {name: tuple(map(int, str(text).split("x"))) for name, text in values.items()}
            spec = replace(spec, bounds={**spec.bounds, **shapes})
        case "params", dict(values):
            spec = replace(spec, params={**spec.params, **{n: int(v) for n, v in values.items()}})
        case "pin", dict(values):
            pins = parse_pins({name: str(value).split(",") for name, value in values.items()})
            spec = replace(spec, pins={**spec.pins, **pins})
    return replace(cell, workload=spec)
