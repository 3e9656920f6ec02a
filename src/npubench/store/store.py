"""The raw records, shared by all studies and named by a hash of all that can change them."""

import dataclasses
import functools
import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from npubench.errors import InputError
from npubench.store.records import FORMAT_VERSION, Record

R = TypeVar("R", bound=Record)

RESULTS = Path("results")
STORE = RESULTS / "store"
SCRATCH = STORE / "tmp"

_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def workload_record(key: str) -> Path:
    return STORE / "workloads" / key / "workload.json"


def model_record(key: str) -> Path:
    return STORE / "models" / key / "model.json"


def check_record(key: str) -> Path:
    return STORE / "checks" / f"{key}.json"


def round_record(key: str, number: int) -> Path:
    return STORE / "rounds" / f"{key}-{number}.json"


def energy_record(key: str) -> Path:
    return STORE / "energy" / f"{key}.json"


def fingerprint(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=dataclasses.asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write(path: Path, record: Record) -> None:
    write_json(path, dataclasses.asdict(record))


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value).encode())


def write_bytes(path: Path, data: bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex[:8]}.part")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class DamagedError(InputError):
    pass


def read(path: Path, kind: type[R]) -> R:
    return decoded(path.read_bytes(), kind, path.as_posix())


def recall(path: Path, kind: type[R]) -> R | None:
    """None if there is no such record. A damaged one is put aside, so that it is made again."""
    try:
        return read(path, kind)
    except FileNotFoundError:
        return None
    except DamagedError:
        aside = STORE / "damaged" / "-".join(path.parts[-2:])
        aside.parent.mkdir(exist_ok=True)
        path.replace(aside)
        return None


def decoded(data: bytes, kind: type[R], name: str) -> R:
    require_known_format(data, name)
    try:
        record: R = _adapter(kind).validate_json(data)
    except ValidationError as error:
        raise DamagedError(f"{name} is damaged.") from error
    if not (record.failure or record.is_whole):
        raise DamagedError(f"{name} is damaged.")
    return record


def parse(value: object, kind: type[R]) -> R:
    record: R = _adapter(kind).validate_python(value)
    return record


def require_known_format(data: bytes, name: str) -> None:
    """Before all else, since a newer record may not fit today's fields, and is not damaged."""
    found = re.search(rb'"format_version": ?(\d{1,9})', data)
    if found is None:
        raise DamagedError(f"{name} is damaged.")
    if int(found[1]) > FORMAT_VERSION:
        raise InputError(f"{name} was written by a newer npubench. Upgrade to read it.")


def study_folder(name: str) -> Path:
    """Raises InputError."""
    if name.lower() == STORE.name:
        raise InputError(f"'{name}' is the folder of the raw records. Choose another name.")
    # What Windows forbids, and the braces that Snakemake would take for a wildcard.
    if not re.fullmatch(r'(?![. ])[^<>:"/\\|?*{}\x00-\x1f]{1,60}(?<![. ])', name):
        raise InputError(
            f"'{name}' can't name a folder. Use up to 60 characters, and no < > : / \\ | ? * {{ }}."
        )
    try:
        os.fsencode(name)
    except UnicodeError as error:
        raise InputError(
            f"this system's locale can't name a folder {name!a}. Set PYTHONUTF8=1."
        ) from error
    return RESULTS / name
