"""Carry out an order on another machine, through the user's own ssh."""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from npubench.console import say
from npubench.execution import children
from npubench.execution.interleave import Timed
from npubench.execution.link import Link, LinkError, code_name
from npubench.execution.local import Order
from npubench.execution.process import Outcome
from npubench.specs import Host
from npubench.store.keys import file_sha256
from npubench.store.records import Failure
from npubench.worker.jobs import packed

# Seconds before each new try.
PAUSES_S = (0.5, 2.0, 5.0, 15.0)
# Made by a device for itself, or needed only to build a model.
_NOT_SENT = ("ctx-*", "calibration-*", "*.part", "workload.json", "model.json")

_idle: dict[Host, list[Link]] = defaultdict(list)
# A host that was given up on is not waited for again in this run.
_lost: dict[Host, Failure] = {}
_reached: set[Host] = set()


def perform(host: Host, order: Order) -> Iterator[Timed]:
    left = dict(enumerate(order.tasks))
    # A board that has answered may be starting again. One that never did is more likely off.
    pauses = list(PAUSES_S if host in _reached else PAUSES_S[:1])
    while left and host not in _lost:
        positions = list(left)
        groups = [
            [t for t in g if any(t is other for other in left.values())] for g in order.groups
        ]
        try:
            for rank, heat, outcome in _attempt(
                host, replace(order, groups=list(filter(None, groups)))
            ):
                del left[positions[rank]]
                yield positions[rank], heat, outcome
        except LinkError as error:
            if error.passing and pauses:
                say(f"{host.ssh}: {error} Trying again.")
                time.sleep(pauses.pop(0))
                children.require_running()
            else:
                say(f"{host.ssh}: {error}")
                reason = f"The device's machine can't be used. {_nameless(str(error), host)}"
                _lost[host] = Failure("unavailable", reason, passing=True)
    yield from ((position, "", Outcome(failure=asdict(_lost[host]))) for position in left)


def _attempt(host: Host, order: Order) -> Iterator[Timed]:
    try:
        link = _idle[host].pop()
    except IndexError:
        link = Link(host)
    _reached.add(host)
    folders: dict[str, Path] = {}

    def spell(path: Path) -> str:
        if path.suffix == ".py":
            return code_name(path)
        # A job's other paths are folders of the store, which are named by their hashes.
        name = f"{path.parent.name}/{path.name}"
        folders[name] = path
        return name

    body = packed(order, spell)
    for name, folder in folders.items():
        _send_folder(link, name, folder)
    link.send({"do": "run"}, body)
    while "done" not in (answer := link.receive()):
        yield answer["position"], answer["heat"], Outcome(**answer["outcome"])
    _idle[host].append(link)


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
                raise LinkError(f"{file.name} arrived damaged.", passing=True)


@functools.cache
def _sha256(path: Path, changed_ns: int) -> str:
    return file_sha256(path)


def _nameless(text: str, host: Host) -> str:
    """A reason is published, and ssh names the user and the host, also by its address."""
    text = re.sub(r"\S+@\S+:|(?<=to host )\S+|(?<=hostname )[^\s:]+|\b\d+(\.\d+){3}\b", "...", text)
    for word in re.split("[@:/]", host.ssh or ""):
        text = re.sub(rf"\b{re.escape(word)}\b", "...", text) if word not in ("", "ssh") else text
    return re.sub(r"\S*[/\\](?=python)", "", text)
