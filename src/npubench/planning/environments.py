"""Where each device's workers run, and what is there."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from npubench.backends.catalog import BACKENDS
from npubench.config.schema import DeviceEntry
from npubench.errors import InputError
from npubench.execution.launcher import run_worker
from npubench.execution.process import interpreter
from npubench.paths import PYTHON_VARIABLE
from npubench.specs import HERE, Device, Host
from npubench.store import store
from npubench.store.records import Failure, Probe, Site
from npubench.worker import describe

_TIMEOUT_S = 120
_unstored: dict[str, Probe] = {}


def host_of(entry: DeviceEntry, python: str | None, beside: Path | None) -> Host:
    """`python` is the study's own, which holds for the devices on this machine."""
    if entry.ssh is None:
        if entry.ssh_options or entry.folder:
            raise InputError("`ssh_options` and `folder` need `ssh`, the machine to log in to.")
        return local_host(entry.python or python, beside)
    if not re.fullmatch(r"[^\s-]\S*", entry.ssh):
        raise InputError(
            f"ssh is '{entry.ssh}', but takes only a name such as pi@board. "
            "Put flags under `ssh_options`."
        )
    if re.search(r"[\"'`$;&|<>%\n]", entry.python or ""):
        raise InputError("with `ssh`, `python` is a plain path, with nothing for a shell to read.")
    return Host(
        python=entry.python or "python3",
        ssh=entry.ssh,
        ssh_options=tuple(entry.ssh_options or ()),
        folder=entry.folder or Host.folder,
    )


def local_host(python: str | None = None, beside: Path | None = None) -> Host:
    text = python or os.environ.get(PYTHON_VARIABLE)
    if not text:
        return HERE
    for base in ([beside.parent] if beside else []) + [Path()]:
        if found := interpreter(text, base):
            return Host(python=found)
    source = "" if python else f", which {PYTHON_VARIABLE} names"
    raise InputError(
        f"there is no Python at '{text}'{source}. Give an interpreter, or an environment's folder."
    )


def described(host: Host, backends: Sequence[str]) -> Site:
    if host == HERE:
        return describe.site(backends)
    found, failure = run_worker("describe", list(backends), timeout_s=_TIMEOUT_S, host=host)
    return Site(failure=replace(failure, status="unavailable")) if failure else cast(Site, found)


@functools.cache
def site(host: Host, backend: str) -> Site:
    """A machine that can't be reached is as it last was, so that its results still show."""
    found = described(host, [backend])
    path = store.STORE / "sites" / f"{store.fingerprint(host, backend)}.json"
    if host.ssh and found.failure:
        return store.recall(path, Site) or found
    if host.ssh:
        store.write(path, found)
    return found


@functools.cache
def environment(host: Host, backend: str) -> str:
    """A hash of the machine and the backend's versions. If it changes, all is measured again."""
    there = site(host, backend)
    return store.fingerprint(there.described, there.node, there.packages.get(backend))


def probe(device: Device) -> Probe:
    name, host = device.target.backend, device.host
    backend = BACKENDS[name]
    if failure := site(host, name).failure:
        return Probe(failure=failure)
    if backend.probes_in_process and host == HERE:
        return backend.probe(device.target, store.STORE)
    target = backend.probed_as(device.target)
    key = store.fingerprint(target, environment(host, name))
    path = store.STORE / "probes" / f"{key}.json"
    if known := store.recall(path, Probe) or _unstored.get(key):
        return known
    log = store.STORE / "logs" / f"probe-{key}.log"
    found: Probe
    found, failure = run_worker("probe", target, timeout_s=_TIMEOUT_S, log=log, host=host)
    if failure:
        found = Probe(failure=Failure("unavailable", failure.reason))
    # Neither is remembered from run to run, so that installing a driver is cure enough.
    if found.failure or (backend.stand_in_yields and not found.silicon):
        _unstored[key] = found
    else:
        store.write(path, found)
    return found
