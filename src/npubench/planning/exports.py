"""The steps that planning runs in a worker, and stores: finding sizes, and exporting a repository.

They come first because a cell's keys hash its model's file.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import filelock

from npubench.config.schema import Config
from npubench.console import say
from npubench.errors import CellError, InputError
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.hardware.machine import version
from npubench.planning import hub
from npubench.specs import Processor
from npubench.store import atomic, keys
from npubench.store.records import Export, Sizes
from npubench.store.store import R, Store
from npubench.worker.jobs import EXPORT, MODEL_FILE, SIZES, ExportJob

Shapes = dict[str, tuple[int, ...]]

# By the extra that installs them.
_PACKAGES = {
    "data": ("transformers", "soundfile"),
    "export": ("torch", "transformers", "onnxscript", "timm"),
}


def require(extra: str, what: str) -> None:
    if not all(map(version, _PACKAGES[extra])):
        raise InputError(
            f'{what} needs the {extra} extra. Run `pip install ".[{extra}]"` in the npubench '
            "checkout."
        )


class Exports:
    """Its methods raise CellError with the reason why a step failed."""

    def __init__(self, store: Store, launcher: Launcher, config: Config) -> None:
        self._store, self._launcher, self._config = store, launcher, config

    def sizes(self, processor: Processor, data: Sequence[Path], digests: Sequence[str]) -> Sizes:
        name = f"sizes/{keys.sizes(processor.digest, digests)}.json"
        if (record := self._store.recall(name, Sizes)) is None:
            record, _ = self._run(SIZES, (processor, data), Sizes)
            # What a processor lacks is often a package, which the user then installs.
            self._store.write_later(name, _successful(record))
        return record

    def model(
        self, title: str, source: str, shapes: Shapes, job: Callable[[Path], ExportJob]
    ) -> tuple[Path, Export]:
        """`source` is a commit or a digest. `job` takes the target folder, and may download."""
        key = keys.export(source, shapes, list(map(version, _PACKAGES["export"])))
        name, folder = f"exports/{key}/export.json", (self._store.root / "exports" / key).absolute()
        if (record := self._stored(name, folder)) is None:
            hub.require_online(f"the export of {title}")
            folder.parent.mkdir(parents=True, exist_ok=True)
            # The store's own lock is taken only after planning.
            with filelock.FileLock(folder.with_suffix(".lock")):
                record = self._stored(name, folder) or self._export(title, name, job(folder))
        return folder / MODEL_FILE, _successful(record)

    def _stored(self, name: str, folder: Path) -> Export | None:
        if (record := self._store.recall(name, Export)) is None:
            return None
        if failure := record.failure:
            is_final = not (failure.transient or failure.timed_out_s or self._config.retry_failed)
            return record if is_final else None
        return record if _file_bytes(folder) == record.file_bytes else None

    def _export(self, title: str, name: str, job: ExportJob) -> Export:
        say(f"Exporting {title} to ONNX.")
        shutil.rmtree(job.folder, ignore_errors=True)
        job.folder.mkdir(exist_ok=True)
        record, log = self._run(EXPORT, job, Export)
        atomic.write_bytes(
            self._store.root / "logs" / f"export-{job.folder.name}.log", log.encode()
        )
        if failure := record.failure:
            reason = f"{title} can't be exported. {failure.reason}"
            record = Export(failure=replace(failure, reason=reason))
        self._store.write(name, record := replace(record, file_bytes=_file_bytes(job.folder)))
        return record

    def _run(self, function: str, job: object, kind: type[R]) -> tuple[R, str]:
        return self._launcher.run(Task(function, job, self._config.limits.timeout_s), kind)


def _successful(record: R) -> R:
    if record.failure:
        raise CellError(record.failure.status, record.failure.reason)
    return record


def _file_bytes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.suffix != ".json"}
