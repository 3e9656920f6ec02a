"""Results from elsewhere that a study lists beside its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npubench.analysis.words import counted, number
from npubench.config.document import Document
from npubench.config.scenarios import PREFILL
from npubench.config.schema import ImportEntry
from npubench.errors import InputError, choose
from npubench.hardware.chips import CHIPS
from npubench.planning import sources
from npubench.store.results import Imported, Reading, TokenRate


def read_imports(entries: Sequence[ImportEntry], document: Document) -> Iterator[Imported]:
    for index, entry in enumerate(entries):
        with document.at("imported", index):
            found = list(_readings(entry, document))
        with document.at("imported", index, "chip"):
            chip = entry.chip and choose("chip", entry.chip, CHIPS)
        for source, reading in found:
            yield Imported(
                workload=entry.workload or reading.name or source,
                params={k: int(v) if v.isdecimal() else v for k, v in entry.params.items()},
                device=entry.device or reading.estimate_for or reading.accelerator or "unknown",
                scheme=entry.scheme,
                chip=chip,
                source=source,
                mae=entry.mae,
                reading=replace(reading, macs=entry.macs or reading.macs),
            )


def _readings(entry: ImportEntry, document: Document) -> Iterator[tuple[str, Reading]]:
    if entry.file is None and entry.latency_ms and entry.source:
        yield entry.source, Reading(format="published", latency_ms=entry.latency_ms)
        return
    if entry.file is None or entry.latency_ms:
        raise InputError("give either a `file`, or `latency_ms` with its `source`.")
    # Imported here, so that planning a study with no such file doesn't load the readers.
    from npubench.importers.formats import read_file

    for found in sources.find_files(entry.file, document.file, (".csv", ".json", ".log", ".txt")):
        for reading in _rows(read_file(found.path)):
            yield entry.source or found.path.name, reading


def _as_time(reading: Reading, rate: TokenRate) -> Reading:
    """As for a study's own cells, a run is a whole prompt or one generated token."""
    tokens = rate.tokens if rate.phase == PREFILL else 1
    note = (
        f"That is {number(rate.tokens_per_s)} tokens a second, after {rate.depth:,} in the cache."
    )
    name = f"{reading.name}, {rate.phase} of {counted(tokens, 'token')}"
    return replace(
        reading, name=name, latency_ms=1000 * tokens / rate.tokens_per_s, rates=(), notes=(note,)
    )


def _rows(reading: Reading) -> Iterator[Reading]:
    """A row for each network, graph or benchmark that has a time. Its notes become its reason."""
    if rated := [_as_time(p, rate) for p in (reading, *reading.parts) for rate in p.rates]:
        yield from rated
        return
    parts = [
        replace(part, notes=(*part.notes, *reading.notes))
        for part in reading.parts
        if part.latency_ms
    ]
    for row in parts or [reading]:
        threads = f"It used {counted(row.threads, 'thread')}." if row.threads else ""
        notes = (row.fallback_cause, row.fallback_cure, threads, *row.notes)
        yield replace(row, notes=tuple(filter(None, notes)))
