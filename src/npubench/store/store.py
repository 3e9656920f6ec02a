"""The raw records, shared by all studies. A record's name is its path within the store."""

import dataclasses
import functools
import hashlib
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import TypeAdapter, ValidationError

from npubench.console import say
from npubench.errors import InputError
from npubench.paths import STORE
from npubench.store import atomic
from npubench.store.migrations.records import upgraded
from npubench.store.records import FORMAT_VERSION, Energy, Record, Round

R = TypeVar("R", bound=Record)

adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class DamagedError(InputError):
    pass


class Store:
    def __init__(self, root: Path = STORE) -> None:
        self.root = root
        self.scratch = root / "tmp"
        self._unsaved: dict[str, Record] = {}
        self._lock: filelock.BaseFileLock | None = None

    def read(self, name: str, kind: type[R]) -> R:
        """Raises InputError, and OSError."""
        return decoded((self.root / name).read_bytes(), kind, (self.root / name).as_posix())

    def recall(self, name: str, kind: type[R]) -> R | None:
        """None if the record is missing or damaged."""
        if isinstance(record := self._unsaved.get(name), kind):
            return record
        try:
            return self.read(name, kind)
        except (FileNotFoundError, DamagedError):
            return None

    def write(self, name: str, record: Record) -> None:
        atomic.write_bytes(self.root / name, json.dumps(dataclasses.asdict(record)).encode())

    def write_later(self, name: str, record: Record) -> None:
        """For what planning learns. It is written when a run begins, so a dry run writes none."""
        self._unsaved[name] = record

    def flush(self) -> None:
        while self._unsaved:
            name, record = self._unsaved.popitem()
            if isinstance(record, Round | Energy) and (self.root / name).exists():
                self.keep_copy(name)
            self.write(name, record)

    def lock(self) -> bool:
        """Keep other processes out for as long as this object lives. True if it had to wait.

        Snakemake's own lock would outlive kill -9. The operating system releases this one.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        path = (self.root / "lock").absolute()
        self._lock = filelock.FileLock(path, is_singleton=True, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            say("Another run is using this results folder. Waiting for it to end.")
            self._lock.acquire()
            return True
        return False

    def set_aside(self, name: str) -> None:
        """Move a damaged record to where a user can still look at it."""
        path, folder = self.root / name, self.root / "damaged"
        folder.mkdir(exist_ok=True)
        path.replace(folder / "-".join(path.parts[-2:]))

    def keep_copy(self, name: str) -> None:
        """Before a good record is replaced unasked, copy it to where a user can still find it."""
        data = (self.root / name).read_bytes()
        copy = f"{Path(name).stem}-{hashlib.sha256(data).hexdigest()[:8]}.json"
        atomic.write_bytes(self.root / "replaced" / copy, data)

    def remove_leftovers(self) -> None:
        """Delete what a killed run left half written. The caller holds the lock."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for partial in self.root.glob("*/*.part"):
            partial.unlink(missing_ok=True)


def decoded(data: bytes, kind: type[R], name: str) -> R:
    data = in_current_format(data, name)
    try:
        record: R = adapter(kind).validate_json(data)
    except ValidationError as error:
        raise DamagedError(f"{name} is damaged.") from error
    if not (record.failure or record.is_whole):
        raise DamagedError(f"{name} is damaged.")
    return record


def in_current_format(data: bytes, name: str) -> bytes:
    """The version is read first: a newer record may not fit today's fields, but is not damaged."""
    version = re.search(rb'"format_version": ?(\d{1,9})', data)
    if version is None:
        raise DamagedError(f"{name} is damaged.")
    if int(version[1]) > FORMAT_VERSION:
        raise InputError(f"{name} was written by a newer npubench. Upgrade to read it.")
    try:
        return data if int(version[1]) == FORMAT_VERSION else upgraded(data)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise DamagedError(f"{name} is damaged.") from error
