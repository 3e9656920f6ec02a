"""A study's index and records in one zip file. It is only read in memory, never unpacked.

Each study keeps one beside its outputs. The outputs and `export` are both made from it, so they
agree even after another study has timed a shared cell again.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from npubench import privacy
from npubench.errors import InputError
from npubench.store import atomic, index, store
from npubench.store.index import Index
from npubench.store.results import Study

# In a study's folder.
FILE = ".run/records.zip"
INDEX = "index.json"


def write(
    file: Path, listed: Index, read: Callable[[str], bytes], hosts: Mapping[str, str] | None
) -> None:
    """`hosts` gives the host name to put in for each machine's tag. None keeps them as they are."""
    with atomic.replacing(file) as partial, zipfile.ZipFile(partial, "w") as archive:
        # With no time stamps, so that the same records give the same bytes.
        archive.writestr(zipfile.ZipInfo(INDEX), index.encoded(listed), zipfile.ZIP_DEFLATED)
        originals = {name: read(name) for name in listed.names}
        for name, data in originals.items():
            record = json.loads(data)
            if (machine := record.get("machine")) and hosts is not None:
                machine["host"] = hosts.get(machine["tag"], "")
            # Workers do this too, but those of earlier releases left some paths in.
            for failure in filter(None, map(record.get, ("failure", "cut_short"))):
                failure["reason"] = privacy.redact_files(failure["reason"])
            if task := (record.get("accuracy") or {}).get("task"):
                task["differences"] = []
            archive.writestr(zipfile.ZipInfo(name), json.dumps(record), zipfile.ZIP_DEFLATED)
        archive.comment = _digest(originals.values())


def is_current(file: Path, records: Iterable[bytes]) -> bool:
    """Whether the archive was made from exactly these records."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.comment == _digest(records)
    except zipfile.BadZipFile:
        return False


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.NameToInfo:
        raise InputError(f"it lacks {name[:80]}, so it is cut short or is no export.")
    with archive.open(name) as data:
        # To the stated size only, since reading to the end would inflate all that is there.
        return data.read(archive.getinfo(name).file_size + 1)


def read_index(archive: zipfile.ZipFile) -> Index:
    return index.decoded(member(archive, INDEX), INDEX)


def read_study(archive: zipfile.ZipFile, listed: Index) -> Study:
    return index.study_of(
        listed, lambda name, kind: store.decoded(member(archive, name), kind, name)
    )


def load(folder: Path) -> Study:
    """The study whose outputs are in that folder."""
    with zipfile.ZipFile(folder / FILE) as archive:
        return read_study(archive, read_index(archive))


def _digest(records: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for record in records:
        digest.update(record)
    return digest.hexdigest().encode()
