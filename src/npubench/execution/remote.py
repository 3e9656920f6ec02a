"""The workers on another machine, reached through the user's own ssh."""

import functools
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from npubench.console import say
from npubench.execution.children import Children
from npubench.execution.interleave import Batch
from npubench.execution.link import Link, LinkError
from npubench.execution.process import Outcome
from npubench.specs import Host
from npubench.store.keys import file_sha256
from npubench.store.records import Failure
from npubench.worker.protocol import packed

# Seconds before each new try.
PAUSES_S = (0.5, 2.0, 5.0, 15.0)
# Made by a device for itself, or needed only to build a model.
_NOT_SENT = ("ctx-*", "calibration-*", "*.part", "workload.json", "model.json")


class Remote:
    def __init__(self, host: Host, children: Children) -> None:
        self._host, self._children = host, children
        self._idle: list[Link] = []
        self._has_answered = False
        # Once it is given up on, the machine is not waited for again in this run.
        self._lost: Failure | None = None

    def run(self, batch: Batch) -> Iterator[Outcome]:
        """Yield the outcomes in the tasks' order. If the link drops, the rest are tried again."""
        left = [list(tasks) for tasks in batch]
        # A board that has answered may be starting again. One that never did is more likely off.
        pauses = list(PAUSES_S if self._has_answered else PAUSES_S[:1])
        while any(left) and not self._lost:
            try:
                for outcome in self._attempt(list(filter(None, left))):
                    next(filter(None, left)).pop(0)
                    yield outcome
            except LinkError as error:
                said = f"{self._host.ssh}: {error.detail or error}"
                if error.transient and pauses:
                    say(f"{said} Trying again.")
                    time.sleep(pauses.pop(0))
                else:
                    say(said)
                    reason = f"The device's machine can't be used. {error}"
                    self._lost = Failure("unavailable", reason, transient=True)
        if self._lost:
            yield from (Outcome({"failure": asdict(self._lost)}) for tasks in left for _ in tasks)

    def _attempt(self, batch: Batch) -> Iterator[Outcome]:
        try:
            link = self._idle.pop()
        except IndexError:
            link = Link(self._host, self._children)
        self._has_answered = True
        folders: dict[str, Path] = {}

        def spell(path: Path) -> str:
            # A job's paths are folders of the store, which are named by their hashes.
            name = f"{path.parent.name}/{path.name}"
            folders[name] = path
            return name

        body = packed(batch, spell)
        for name, folder in folders.items():
            _send_folder(link, name, folder)
        link.send({"do": "run"}, body)
        while "done" not in (answer := link.receive()):
            yield Outcome(**answer)
        self._idle.append(link)


def _send_folder(link: Link, name: str, folder: Path) -> None:
    link.send({"do": "ask", "folder": name})
    held = link.receive()["held"]
    for file in sorted(folder.iterdir()):
        if not file.is_file() or any(map(file.match, _NOT_SENT)):
            continue
        sha256 = _sha256(file, file.stat().st_mtime_ns)
        if held.get(file.name) != sha256:
            link.send({"do": "put", "folder": name, "name": file.name, "sha256": sha256}, file)
            if not link.receive()["whole"]:
                link.close()
                raise LinkError(f"{file.name} arrived damaged.", transient=True)


@functools.cache
def _sha256(path: Path, changed_ns: int) -> str:
    return file_sha256(path)
