"""Write a study's records as one file for another machine, and read such a file with distrust."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from npubench.config import limits
from npubench.config.document import from_values
from npubench.config.schema import Report, parse_config
from npubench.errors import InputError
from npubench.models.schemes.catalog import SCHEMES, require_possible
from npubench.paths import STORE
from npubench.planning import report_settings
from npubench.store import archive, index, outputs
from npubench.store.index import Index
from npubench.store.migrations.folders import upgrade
from npubench.store.results import Study
from npubench.store.store import Store

MOST_MEMBER_BYTES, MOST_BYTES = 2**28, 2**31
# How many times its own size a file may become, once it is above a size that is harmless. Times
# are noisy, so real rounds hardly shrink. Many cells may share a check, which shrinks well.
_HARMLESS_BYTES, _MOST_GROWTH, _MOST_GROWTH_OF_ROUNDS = 4_000_000, 500, 30
_RECORD_NAME = re.compile(r"[a-z]+/[0-9a-f]{16}(-\d{1,6}|/workload|/model)?\.json")
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def export(folder: Path, file: Path, *, keep_names: bool) -> int:
    """Returns the number of cells. Raises InputError."""
    if (folder / outputs.MERGED).exists():
        raise InputError(f"{folder} is a merge. Pass on the exports that it was made from.")
    if file.exists() and file.stat().st_size:
        try:
            read_export(file)
        except InputError as error:
            message = f"{file} is there already, and is no export. Choose another --output."
            raise InputError(message) from error
    store = Store(folder.absolute().parent / STORE.name)
    upgrade(folder)
    try:
        with zipfile.ZipFile(folder / archive.FILE) as copy:
            listed = archive.read_index(copy)
            archive.read_study(copy, listed)
            records = {name: archive.member(copy, name) for name in listed.names}
    except (OSError, *_ZIP_FAULTS) as error:
        raise InputError(
            f"{folder} holds no finished study. Run it again: nothing is measured twice."
        ) from error
    if keep_names:
        # The study's own copy has no host names, unless `report.names` is set.
        stored = (store.recall(name, index.kind_of(name)) for name in listed.names)
        hosts = {r.machine.tag: r.machine.host for r in stored if r and r.machine}
        archive.write(file, listed, records.__getitem__, hosts)
    else:
        archive.write(file, index.redacted(listed), records.__getitem__, hosts={})
    return len(listed.cells)


def read_export(file: Path) -> Study:
    """Raises InputError, whatever the file holds."""
    try:
        with zipfile.ZipFile(file) as packed:
            _require_plain(packed.infolist())
            listed = _validated(archive.read_index(packed))
            _require_modest(listed, packed, file.stat().st_size)
            return archive.read_study(packed, listed)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except _ZIP_FAULTS as error:
        raise InputError(f"{file}: is damaged, or not from `npubench export` ({error}).") from error
    except OSError as error:
        raise InputError(f"{file}: can't be read: {error.strerror or error}.") from error


def _require_plain(members: list[zipfile.ZipInfo]) -> None:
    names = [member.filename for member in members if not member.is_dir()]
    for name in (n for n in names if n != archive.INDEX and not _RECORD_NAME.fullmatch(n)):
        raise InputError(f"it holds {name[:80]!r}, which no export does.")
    if len(set(names)) < len(names):
        raise InputError("it holds two members of one name.")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise InputError("it is compressed in a way that no export is.")
    largest = max((member.file_size for member in members), default=0)
    limits.require(largest, MOST_MEMBER_BYTES, "a record in it has {} bytes", "Export less.")


def _require_modest(listed: Index, packed: zipfile.ZipFile, file_bytes: int) -> None:
    """A record counts each time that it is listed, since the report works through it each time."""
    sizes = {member.filename: member.file_size for member in packed.infolist()}
    for what, growth, names in (
        ("rounds", _MOST_GROWTH_OF_ROUNDS, [n for entry in listed.cells for n in entry.rounds]),
        ("records", _MOST_GROWTH, [n for entry in listed.cells for n in entry.names]),
    ):
        limits.require(
            sum(sizes.get(name, 0) for name in names),
            min(max(growth * file_bytes, _HARMLESS_BYTES), MOST_BYTES),
            f"the {what} that its cells list come to {{}} bytes",
            "If it is a real export, export smaller studies.",
        )


def _validated(listed: Index) -> Index:
    """Check what the report takes for granted."""
    limits.require(len(listed.cells), limits.MOST_CELLS, "it has {} cells", "Export less.")
    positions = [*listed.ladder_only, *(position for _, position in listed.ladder)]
    positions += listed.start_and_winner or ()
    if not listed.cells or any(not 0 <= position < len(listed.cells) for position in positions):
        raise InputError("it names cells that it doesn't hold.")
    for entry in listed.cells:
        cell = entry.cell
        if len(set(entry.rounds)) < len(entry.rounds):
            raise InputError("a cell in it lists one round twice, which no export does.")
        if cell.definition and not cell.definition.function:
            require_possible(cell.definition)
        if not cell.definition and cell.scheme not in SCHEMES:
            raise InputError(
                f"it uses {cell.scheme[:40]!r}, which this npubench lacks. Upgrade it."
            )
        # The backend need not be installed, but a folder is named after it.
        if not re.fullmatch(r"[\w-]{1,40}", backend := cell.device.target.backend, re.ASCII):
            raise InputError(f"it uses {backend[:40]!r}, which is no name of a backend.")
    # Through the reader, so that keys which are newer than the archive get their defaults.
    document = from_values(listed.config, archive.INDEX)
    given = parse_config(document)
    names = [name for entry in listed.cells for name in entry.cell.workload.params]
    names += [name for item in listed.imported for name in item.params]
    # Its font may not be on this machine.
    report = given.report.model_copy(update={"font": Report().font})
    config = given.model_copy(update={"report": report_settings.validate(report, names, document)})
    return replace(listed, config=config.model_dump(exclude_none=True))
