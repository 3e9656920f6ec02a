"""Put outputs into a results folder, replacing only files that we wrote and nobody has changed.

Outputs are written to a draft folder first. For each file or folder at the draft's top,
`.written/` then keeps the hashes of what was moved into place.
"""

import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from npubench.console import say
from npubench.store import atomic
from npubench.store.keys import file_sha256

WRITTEN = ".written"
# Marks the folder of a merge.
MERGED = ".merged"
# Each file's path within the results folder, and the hashes that are ours.
_Hashes = dict[str, list[str]]


@contextlib.contextmanager
def draft_in(parent: Path) -> Iterator[Path]:
    """`parent` must be on the results' disk, so that publishing only renames files."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".") as draft:
        yield Path(draft)


def publish(draft: Path, folder: Path) -> None:
    """Move the draft's files into the folder. A changed file is kept beside its successor."""
    for path in in_the_way(draft, folder):
        marks = itertools.chain(["edited"], (f"edited-{number}" for number in itertools.count(2)))
        names = (path.with_name(f"{path.stem}.{mark}{path.suffix}") for mark in marks)
        kept = path.rename(next(name for name in names if not name.exists()))
        say(f"{path.as_posix()} was changed, so it is kept as {kept.name}.")
    for top in list(draft.iterdir()):
        old, new = _known(folder, top.name), _hashes(draft, _files(top))
        # Both sets first, so that a crash halfway leaves no file of ours looking like a user's.
        _remember(folder, top.name, {n: old.get(n, []) + new.get(n, []) for n in old | new})
        for name in old.keys() - new.keys():
            if not _is_changed(folder / name, old[name]):
                (folder / name).unlink(missing_ok=True)
        if top.is_dir():
            (folder / top.name).mkdir(exist_ok=True)
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
        _remember(folder, top.name, new)


def amend(folder: Path, top: str, texts: Mapping[str, str]) -> bool:
    """Replace some files that we wrote under `top`. False, and none is, if any has been changed."""
    known = _known(folder, top)
    paths = (folder / name for name in known)
    if not known or not all(map(Path.is_file, paths)):
        return False
    if any(_is_changed(folder / name, hashes) for name, hashes in known.items()):
        return False
    for name, text in texts.items():
        atomic.write_bytes(folder / top / name, text.encode())
    _remember(folder, top, known | _hashes(folder, (folder / top / name for name in texts)))
    return True


def move_ours(folder: Path, top: str, name: str) -> None:
    """Move the files that we wrote under `top` to a new folder of that name beside it."""
    for file in (folder / path for path in _known(folder, top)):
        if file.is_file():
            target = folder / name / file.relative_to(folder / top)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)


def in_the_way(draft: Path, folder: Path) -> list[Path]:
    """The files that the draft would replace, but that someone else wrote or changed."""
    changed = []
    for top in sorted(draft.iterdir()):
        old = _known(folder, top.name)
        for name, new in _hashes(draft, _files(top)).items():
            if _is_changed(folder / name, old.get(name, []) + new):
                changed.append(folder / name)
    return changed


def users_files(folder: Path, tops: Sequence[str]) -> list[Path]:
    """The files among these outputs that someone else wrote or changed."""
    known = {name: hashes for top in tops for name, hashes in _known(folder, top).items()}
    files = (file for top in tops for file in _files(folder / top))
    return [f for f in files if _is_changed(f, known.get(f.relative_to(folder).as_posix(), []))]


def any_lost(folder: Path, tops: Iterable[str]) -> bool:
    """Whether a file that we wrote has been deleted or emptied."""
    for top in tops:
        for name, hashes in _known(folder, top).items():
            path = folder / name
            if not path.is_file() or (not path.stat().st_size and file_sha256(path) not in hashes):
                return True
    return False


def claim(top: Path, until_unix_s: float) -> None:
    """Take the files of one output for ours, but for those that were changed after that time."""
    ours = [file for file in _files(top) if file.stat().st_mtime <= until_unix_s]
    _remember(top.parent, top.name, _hashes(top.parent, ours))


def _is_changed(path: Path, hashes: list[str]) -> bool:
    """An empty file holds nobody's work."""
    return path.is_file() and path.stat().st_size > 0 and file_sha256(path) not in hashes


def _files(top: Path) -> list[Path]:
    return [path for path in (top, *sorted(top.rglob("*"))) if path.is_file()]


def _hashes(root: Path, files: Iterable[Path]) -> _Hashes:
    return {file.relative_to(root).as_posix(): [file_sha256(file)] for file in files}


def _known(folder: Path, top: str) -> _Hashes:
    try:
        known = dict(json.loads((folder / WRITTEN / f"{top}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    # A folder from elsewhere must not be able to name a file outside itself.
    return {n: h for n, h in known.items() if Path(os.path.normpath(n)).parts[0] == top}


def _remember(folder: Path, top: str, hashes: _Hashes) -> None:
    atomic.write_bytes(folder / WRITTEN / f"{top}.json", json.dumps(hashes).encode())
