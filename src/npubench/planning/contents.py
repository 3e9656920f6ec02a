"""What planning needs to know of a user's file, remembered until the file changes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.errors import CellError
from npubench.models import formats
from npubench.store import store
from npubench.store.keys import file_sha256
from npubench.store.records import Failure, Record


@dataclass(frozen=True, kw_only=True)
class Contents(Record):
    # Of the file and its side files.
    digest: str = ""
    signature: dict[str, list[int | str] | None] = field(default_factory=dict)
    stamps: dict[str, list[int]] = field(default_factory=dict)


def contents(path: Path, *, is_model: bool) -> Contents:
    memo = store.STORE / "files" / f"{store.fingerprint(str(path), is_model)}.json"
    if memo.exists():
        known = store.read(memo, Contents)
        if all(_stamp(Path(file)) == stamp for file, stamp in known.stamps.items()):
            return known
    try:
        found, paths = _read_model(path) if is_model else (Contents(), [path])
        stamps = {str(file): _stamp(file) for file in paths}
        found = replace(found, stamps=stamps, digest=store.fingerprint(*map(file_sha256, paths)))
    except CellError as error:
        return Contents(failure=Failure(error.status, str(error)))
    except OSError as error:
        return Contents(failure=Failure("failed", f"{path.name} can't be read: {error.strerror}."))
    store.write(memo, found)
    return found


def _read_model(path: Path) -> tuple[Contents, list[Path]]:
    summary = formats.of_file(path).reader().summary(path)
    if summary.problem:
        raise summary.problem
    return Contents(signature=dict(summary.signature)), [path, *summary.side_files]


def _stamp(path: Path) -> list[int]:
    # The change time catches an edit that keeps the size and restores the modification time.
    stat = path.stat() if path.exists() else None
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] if stat else []
