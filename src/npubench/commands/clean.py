"""Delete the models that no study needs. Measurements are never touched."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from npubench.store import store
from npubench.store.locking import lock_store
from npubench.store.records import Model, Workload
from npubench.workflow import recovery


def clean(*, everything: bool, dry_run: bool) -> tuple[int, int]:
    """How many folders that is, and their bytes."""
    if not store.STORE.is_dir():
        return 0, 0
    lock_store()
    used = set() if everything else _used()
    folders = [
        folder
        for kind in ("workloads", "models")
        for folder in (store.STORE / kind).glob("*")
        if folder.name not in used
    ]
    found = {folder: files for folder in folders if (files := _large_files(folder))}
    size = sum(file.stat().st_size for files in found.values() for file in files)
    if not dry_run:
        recovery.sweep_up()
        for folder, files in found.items():
            _empty(folder, files)
    return len(found), size


def _large_files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".json"]


def _empty(folder: Path, files: list[Path]) -> None:
    """The record stays, for `export`. Its list of files tells the next run to build them again."""
    for name, kind in (("workload.json", Workload), ("model.json", Model)):
        record: Any = store.recall(folder / name, kind)
        if record and not record.file_bytes:
            sizes = {file.name: file.stat().st_size for file in files}
            store.write(folder / name, replace(record, file_bytes=sizes))
    for file in files:
        file.unlink()


def _used() -> set[str]:
    """The keys in each study's latest plan."""
    used: set[str] = set()
    for mark in store.RESULTS.glob("*/.run/plan-*"):
        with contextlib.suppress(OSError, ValueError):
            used.update(key for key in json.loads(mark.read_bytes()) if isinstance(key, str))
    return used
