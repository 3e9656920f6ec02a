"""Results from elsewhere that a study lists beside its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npubench.config.document import Document
from npubench.config.schema import ImportEntry
from npubench.errors import InputError
from npubench.planning import sources
from npubench.store.results import Imported, Reading


def read_imports(entries: Sequence[ImportEntry], document: Document) -> Iterator[Imported]:
    for index, entry in enumerate(entries):
        with document.at("imported", index):
            found = list(_readings(entry, document))
        for source, reading in found:
            yield Imported(
                workload=entry.workload or reading.name or source,
                params={k: int(v) if v.isdecimal() else v for k, v in entry.params.items()},
                device=entry.device or reading.estimate_for or reading.accelerator or "unknown",
                scheme=entry.scheme,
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
        reading = read_file(found.path)
        # A benchmark's table gives a row for each network.
        for part in [part for part in reading.parts if part.latency_ms] or [reading]:
            yield entry.source or found.path.name, part
