"""Delete the models and environments that no study needs. Measurements are never touched."""

import contextlib
import itertools
import json
from pathlib import Path

from npubench.planning import installs
from npubench.store.store import Store


def clean(store: Store, *, everything: bool, dry_run: bool) -> tuple[int, int]:
    """How many folders that is, and their bytes."""
    if not store.root.is_dir():
        return 0, 0
    store.lock()
    used = set() if everything else _used(store)
    kinds = "exports", "workloads", "models", installs.FOLDER
    folders = [folder for kind in kinds for folder in store.root.glob(f"{kind}/*")]
    if everything:
        folders.append(store.root / "samples")
    unused = [files for f in folders if f.name not in used and (files := _large_files(f))]
    size = sum(file.stat().st_size for files in unused for file in files)
    if not dry_run:
        store.remove_leftovers()
        # Each record stays. Its list of files tells the next run to build them again.
        for file in itertools.chain(*unused):
            file.unlink()
    return len(unused), size


def _large_files(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".json"]


def _used(store: Store) -> set[str]:
    """The keys in each study's latest plan."""
    used: set[str] = set()
    for marker in store.root.parent.glob("*/.run/plan-*"):
        with contextlib.suppress(OSError, ValueError):
            used.update(key for key in json.loads(marker.read_bytes()) if isinstance(key, str))
    return used
