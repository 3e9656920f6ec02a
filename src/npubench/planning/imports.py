"""Results from elsewhere that a study lists beside its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npubench import privacy
from npubench.analysis.words import counted, number
from npubench.backends.catalog import CHIPS
from npubench.config.document import Document
from npubench.config.scenarios import PREFILL
from npubench.config.schema import ImportEntry
from npubench.errors import InputError, choose
from npubench.importers.kinds import work_kind
from npubench.planning import sources
from npubench.store.records import OperatorCost
from npubench.store.results import Imported, Reading, TokenRate

_SUFFIXES = (".csv", ".json", ".jsonl", ".log", ".md", ".txt")


def read_imports(entries: Sequence[ImportEntry], document: Document) -> Iterator[Imported]:
    for index, entry in enumerate(entries):
        with document.at("imported", index):
            readings = list(_readings(entry, document))
        with document.at("imported", index, "chip"):
            chip = entry.chip and choose("chip", entry.chip, CHIPS)
        for source, reading in readings:
            device = reading.estimate_for or reading.device or reading.accelerator
            yield Imported(
                workload=entry.workload or reading.name or source,
                params={k: int(v) if v.isdecimal() else v for k, v in entry.params.items()},
                device=entry.device or device or "unknown",
                scheme=entry.scheme,
                chip=chip,
                source=source,
                mae=entry.mae,
                likely_cause=entry.likely_cause or "",
                how_to_check=entry.how_to_check or "",
                reading=replace(reading, macs=entry.macs or reading.macs),
            )


def _published(entry: ImportEntry, latency_ms: float) -> Reading:
    if bool(entry.cycles) != bool(entry.accelerator_ms):
        raise InputError("give a profile's `cycles` together with its `accelerator_ms`.")
    if (entry.accelerator_ms or 0) > latency_ms:
        raise InputError("`accelerator_ms` is a part of `latency_ms`, so it can't be longer.")
    costs = tuple(
        OperatorCost(name=name, op_type=name, kind=work_kind(name), cost=cycles)
        for name, cycles in (entry.cycles or {}).items()
    )
    return Reading(
        format="published",
        latency_ms=latency_ms,
        accelerator_ms=entry.accelerator_ms,
        operators=costs,
    )


def _readings(entry: ImportEntry, document: Document) -> Iterator[tuple[str, Reading]]:
    if (entry.likely_cause or entry.how_to_check) and not entry.cycles:
        raise InputError("`likely_cause` and `how_to_check` are shown only with `cycles`.")
    if entry.file is None and entry.latency_ms and entry.source:
        yield entry.source, _published(entry, entry.latency_ms)
        return
    if entry.file is None or entry.latency_ms or entry.cycles or entry.accelerator_ms:
        raise InputError("give either a `file`, or `latency_ms` with its `source`.")
    # Imported here, so that planning a study with no such file doesn't load the readers.
    from npubench.importers.formats import UnknownFormatError, read_file

    files, passed_over = sources.find_files(entry.file, document.file, _SUFFIXES), 0
    for path in (file.path for file in files):
        try:
            reading = read_file(path)
        except UnknownFormatError:
            # A folder of logs may have a README, but it must hold something else too.
            passed_over += 1
            if path.suffix.lower() != ".md" or passed_over == len(files):
                raise
            continue
        for row in _rows(reading, path.name):
            yield entry.source or path.name, row


def _as_time(reading: Reading, rate: TokenRate, file_name: str) -> Reading:
    """As for a study's own cells, a run is a whole prompt or one generated token."""
    tokens = rate.tokens if rate.phase == PREFILL else 1
    notes = [
        f"That is {number(rate.tokens_per_s)} tokens a second in {rate.phase}, after "
        f"{rate.depth:,} in the cache."
    ]
    if rate.phase == PREFILL and reading.first_token_ms:
        notes.append(f"The first token came after {number(reading.first_token_ms)} ms.")
    name = f"{reading.name or file_name}, {rate.phase} of {counted(tokens, 'token')}"
    return replace(
        reading,
        name=f"{name} after {rate.depth:,}" if rate.depth else name,
        latency_ms=1000 * tokens / rate.tokens_per_s,
        rates=(),
        notes=(*notes, *reading.notes),
    )


def _rows(reading: Reading, file_name: str) -> Iterator[Reading]:
    """A row for each network, graph, benchmark or rate. Its notes become its reason."""
    parts = [
        replace(part, notes=(*part.notes, *reading.notes))
        for part in reading.parts
        if part.latency_ms or part.rates or part.estimate_for
    ]
    for row in parts or [reading]:
        if row.rates:
            yield from (_as_time(row, rate, file_name) for rate in row.rates)
            continue
        threads = f"It used {counted(row.threads, 'thread')}." if row.threads else ""
        notes = (row.fallback_cause, row.fallback_cure, threads, *row.notes)
        # A failure quotes the log, paths and all, and the row is published and exported.
        public = tuple(privacy.redact_files(note) for note in notes if note)
        yield replace(row, notes=public, fallback_cause="", parts=())
