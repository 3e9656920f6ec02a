"""What planning needs to know of a user's file, remembered until the file changes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.errors import CellError
from npubench.specs import WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure, Record
from npubench.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Contents(Record):
    # Of the file and its side files.
    digest: str = ""
    signature: dict[str, list[int | str] | None] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    stamps: dict[str, list[int]] = field(default_factory=dict)

    @property
    def is_current(self) -> bool:
        return all(_stamp(Path(file)) == stamp for file, stamp in self.stamps.items())


class Files:
    """The user's files that a study names."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.seen: dict[str, Contents] = {}

    def contents(self, path: Path, model: WorkloadSpec | None = None) -> Contents:
        """With `model`, the file is read as one. Raises InputError for what cuts it."""
        memo = f"files/{keys.fingerprint(str(path), model and model.cuts)}.json"
        contents = self._store.recall(memo, Contents)
        if contents is None or not contents.is_current:
            contents = read_contents(path, model)
            if not contents.failure:
                self._store.write_later(memo, contents)
        self.seen[str(path)] = contents
        return contents


def read_contents(path: Path, model: WorkloadSpec | None) -> Contents:
    # Each stamp is taken before its file is read, so that a change meanwhile is noticed.
    first = {str(path): _stamp(path)}
    try:
        contents, paths = _read_model(path, model) if model else (Contents(), [path])
        stamps = {str(file): _stamp(file) for file in paths} | first
        return replace(contents, stamps=stamps, digest=keys.files_digest(paths))
    except CellError as error:
        return Contents(failure=Failure(error.status, str(error)))
    except OSError as error:
        return Contents(failure=Failure("failed", f"{path.name} can't be read: {error.strerror}."))


def _read_model(path: Path, spec: WorkloadSpec) -> tuple[Contents, list[Path]]:
    # Imported here: it loads onnx, which a plan needs only for a file that has changed.
    from npubench.models.workloads.load import load_summary

    summary = load_summary(spec, path)
    if summary.problem:
        raise summary.problem
    contents = Contents(signature=dict(summary.signature), unused=summary.unused)
    return contents, [path, *summary.side_files]


def _stamp(path: Path) -> list[int]:
    # The change time catches an edit that keeps the size and restores the modification time.
    stat = path.stat() if path.exists() else None
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] if stat else []
