"""The one way to have a worker do a job: on this machine, in another Python, or over ssh."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from npubench.execution.children import Children
from npubench.execution.interleave import Batch
from npubench.execution.pool import Pool
from npubench.execution.process import Task
from npubench.execution.remote import Remote
from npubench.specs import HERE, Host
from npubench.store.store import R, adapter
from npubench.worker.protocol import UNTIMED


class Launcher:
    def __init__(self, workers: int = 0) -> None:
        """So many workers for untimed jobs start at once, and do their imports meanwhile."""
        self.children = Children()
        self.pool = Pool(self.children)
        self.pool.start_ahead(None, UNTIMED, workers)
        # Where the workers' temporary files go. A run moves this into its store.
        self.scratch = Path(tempfile.gettempdir())
        # The names of the rounds that were timed through it.
        self.timed: set[str] = set()
        self._remotes: dict[Host, Remote] = {}

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()
        self._remotes.clear()
        self.children.close()

    def run(self, task: Task, kind: type[R], host: Host = HERE) -> tuple[R, str]:
        """The worker's last record, with any failure in it, and its log. Raises StoppedError."""
        (outcome,) = self.run_batch([[task]], kind, host)
        return outcome

    def run_batch(self, batch: Batch, kind: type[R], host: Host) -> Iterator[tuple[R, str]]:
        """As `run`, for each task in order. Tasks that measure are interleaved."""
        if host.ssh:
            outcomes = self._remotes.setdefault(host, Remote(host, self.children)).run(batch)
        else:
            outcomes = self.pool.run(batch, self.scratch)
        return ((adapter(kind).validate_python(end.record), end.log) for end in outcomes)
