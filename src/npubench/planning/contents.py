"""What planning needs to know of a user's file, remembered until the file changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.errors import CellError
from npubench.planning.exports import Exports
from npubench.specs import Processor, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure, Record
from npubench.store.store import Store
from npubench.worker.raw import items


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

    def __init__(self, store: Store, exports: Exports | None = None) -> None:
        self._store, self.exports = store, exports
        self.seen: dict[str, Contents] = {}

    def contents(self, path: Path, model: WorkloadSpec | None = None, medium: str = "") -> Contents:
        """With `model` it is read as one, and with `medium` as raw data. Raises InputError."""
        memo = f"files/{keys.fingerprint(str(path), medium or (model and model.cuts))}.json"
        contents = self._store.recall(memo, Contents)
        if contents is None or not contents.is_current:
            contents = _read_raw(path, medium) if medium else read_contents(path, model)
            if not contents.failure:
                self._store.write_later(memo, contents)
        self.seen[str(path)] = contents
        return contents

    def of_data(self, paths: Sequence[Path], processor: Processor | None) -> list[str]:
        """The digests of a sweep's inputs."""
        medium = processor.medium if processor else ""
        digests = [self.contents(p, medium=medium if items.is_raw(p) else "").digest for p in paths]
        return [*digests, *items.labels_of(paths)] if processor else digests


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


def _read_raw(path: Path, medium: str) -> Contents:
    # A folder's own stamp changes when a file is added to it.
    files = items.files_in(path, medium)
    folders = {
        path,
        *(own for own in path.rglob("*") if own.is_dir()),
        *(f.parent for f in files if f != path),
    }
    stamps = {str(file): _stamp(file) for file in (*sorted(folders), *files)}
    listed = items.read([path], medium)
    stamps = {str(item.file): _stamp(item.file) for item in listed if item.file} | stamps
    samples = [(item.name, item.label, items.content(item)) for item in listed]
    return Contents(digest=keys.fingerprint(samples), stamps=stamps)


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
