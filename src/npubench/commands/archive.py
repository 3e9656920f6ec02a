"""A study's raw records in one zip file. It is only ever read in memory, never unpacked."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npubench.backends.catalog import BACKENDS
from npubench.config import limits
from npubench.config.document import from_values
from npubench.config.schema import Report, parse_config
from npubench.errors import InputError
from npubench.models.schemes.catalog import SCHEMES
from npubench.planning import report_settings
from npubench.store import index, store
from npubench.store.index import Index
from npubench.store.records import Record
from npubench.store.results import Study

_INDEX = "index.json"
_RECORD_NAME = re.compile(r"[a-z]+/[0-9a-f]{16}(-\d{1,6}|/workload|/model)?\.json")
MOST_MEMBER_BYTES, MOST_BYTES = 2**28, 2**31
_ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class Archive:
    index: Index
    study: Study


def export(folder: Path, file: Path, *, keep_names: bool) -> int:
    """Returns the number of cells. Raises InputError."""
    found = index.read(folder)
    records = folder.absolute().parent / store.STORE.name
    found = found if keep_names else index.placeless(found)
    partial = file.with_name(f"{file.name}.part")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for name, data in (
                (_INDEX, index.encoded(found)),
                *_records(found, records, keep_names),
            ):
                # With no time stamp, so that the same records give the same bytes.
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    return len(found.cells)


def is_export(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _INDEX in archive.NameToInfo
    except (OSError, *_ZIP_FAULTS):
        return False


def read_archive(file: Path) -> Archive:
    """Raises InputError, whatever the file holds."""
    try:
        with zipfile.ZipFile(file) as archive:
            _require_plain(archive.infolist())

            def member(name: str) -> bytes:
                if name not in archive.NameToInfo:
                    raise InputError(f"it lacks {name[:80]}, so it is cut short or is no export.")
                with archive.open(name) as data:
                    # To the stated size, since reading to the end would inflate all that is there.
                    return data.read(archive.getinfo(name).file_size + 1)

            def record(name: str, kind: type[Record]) -> Any:
                return store.decoded(member(name), kind, name)

            found = _checked(index.decoded(member(_INDEX), _INDEX))
            return Archive(found, index.study_of(found, record))
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except _ZIP_FAULTS as error:
        raise InputError(f"{file}: is damaged, or not from `npubench export` ({error}).") from error
    except OSError as error:
        raise InputError(f"{file}: can't be read: {error.strerror or error}.") from error


def _records(found: Index, records: Path, keep_names: bool) -> Iterator[tuple[str, bytes]]:
    for name in dict.fromkeys(name for listing in found.cells for name in listing.names):
        try:
            record = json.loads((records / name).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"the store's {name} is missing or damaged. Run the study again, which mends that."
            ) from error
        if record.get("machine") and not keep_names:
            record["machine"]["host"] = ""
        yield name, json.dumps(record).encode()


def _require_plain(members: list[zipfile.ZipInfo]) -> None:
    names = [member.filename for member in members if not member.is_dir()]
    for name in (n for n in names if n != _INDEX and not _RECORD_NAME.fullmatch(n)):
        raise InputError(f"it holds {name[:80]!r}, which no export does.")
    if len(set(names)) < len(names):
        raise InputError("it holds two members of one name.")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError("it is compressed in a way that no export is.")
    sizes = [member.file_size for member in members]
    cure = "Export smaller studies."
    limits.require(max(sizes, default=0), MOST_MEMBER_BYTES, "a record in it has {} bytes", cure)
    limits.require(sum(sizes), MOST_BYTES, "it unpacks to {} bytes", cure)


def _checked(found: Index) -> Index:
    """What the report takes for granted."""
    limits.require(len(found.cells), limits.MOST_CELLS, "it has {} cells", "Export less.")
    positions = [*found.ladder_only, *(position for _, position in found.ladder)]
    if not found.cells or any(not 0 <= position < len(found.cells) for position in positions):
        raise InputError("it names cells that it doesn't hold.")
    for listing in found.cells:
        cell = listing.cell
        for word, known in ((cell.scheme, SCHEMES), (cell.device.target.backend, BACKENDS)):
            if word not in known:
                raise InputError(f"it uses {word[:40]!r}, which this npubench lacks. Upgrade it.")
    # Through the reader, so that keys which are newer than the archive get their defaults.
    document = from_values(found.config, _INDEX)
    given = parse_config(document)
    # Its font may not be on this machine.
    report = given.report.model_copy(update={"font": Report().font})
    names = [name for listing in found.cells for name in listing.cell.workload.params]
    names += [name for item in found.imported for name in item.params]
    config = given.model_copy(
        update={"report": report_settings.validate(report, names, document)}
    ).model_dump(exclude_none=True)
    return replace(found, config=config)
