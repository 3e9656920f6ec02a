"""Delete the models that no study needs. Measurements are never touched."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

from npubench.store.index import kind_of
from npubench.store.records import Model, Workload
from npubench.store.store import Store


def clean(store: Store, *, everything: bool, dry_run: bool) -> tuple[int, int]:
    """How many folders that is, and their bytes."""
    if not store.root.is_dir():
        return 0, 0
    store.lock()
    used = set() if everything else _used(store)
    folders = [*store.root.glob("workloads/*"), *store.root.glob("models/*")]
    unused = {f: files for f in folders if f.name not in used and (files := _large_files(f))}
    size = sum(file.stat().st_size for files in unused.values() for file in files)
    if not dry_run:
        store.remove_leftovers()
        for folder, files in unused.items():
            _empty(store, folder, files)
    return len(unused), size


def _large_files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".json"]


def _empty(store: Store, folder: Path, files: list[Path]) -> None:
    """The record stays. Its list of files tells the next run to build them again."""
    name = f"{folder.parent.name}/{folder.name}/{folder.parent.name.removesuffix('s')}.json"
    record = store.recall(name, kind_of(name))
    if isinstance(record, Workload | Model) and not record.file_bytes:
        store.write(name, replace(record, file_bytes={f.name: f.stat().st_size for f in files}))
    for file in files:
        file.unlink()


def _used(store: Store) -> set[str]:
    """The keys in each study's latest plan."""
    used: set[str] = set()
    for marker in store.root.parent.glob("*/.run/plan-*"):
        with contextlib.suppress(OSError, ValueError):
            used.update(key for key in json.loads(marker.read_bytes()) if isinstance(key, str))
    return used
