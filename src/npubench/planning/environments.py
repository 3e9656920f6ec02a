"""What each device's machine has: its packages, and whether the hardware is real."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.config.schema import DeviceEntry
from npubench.errors import CellError, InputError
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task, interpreter
from npubench.paths import PYTHON_VARIABLE
from npubench.planning import hub, installs
from npubench.specs import HERE, Device, Host
from npubench.store import keys
from npubench.store.records import Failure, Probe, Site
from npubench.store.store import Store
from npubench.worker import describe, jobs

_TIMEOUT_S = 120


class Environments:
    """Each question is put to a machine once."""

    def __init__(self, store: Store, launcher: Launcher, cluster: str = "") -> None:
        self._store, self._launcher, self._cluster = store, launcher, cluster
        self._sites: dict[tuple[Host, str], Site] = {}
        self._probes: dict[str, Probe] = {}
        self._failed_installs: dict[str, Failure] = {}

    def installed(self, device: Device) -> tuple[Device, Failure | None]:
        """The device in the environment that has its `versions`, or else why there is none."""
        asked = repr((device.host, device.versions))
        if device.versions and asked not in self._failed_installs:
            try:
                python = installs.python_for(device, self._store.root)
                return replace(device, host=Host(python=python)), None
            except CellError as error:
                self._failed_installs[asked] = Failure(error.status, str(error))
            except hub.NotCachedError:
                # A dry run goes on, so that it can name all that a real one would install.
                self._failed_installs[asked] = Failure("unavailable", "It is not installed yet.")
        failure = self._failed_installs.get(asked)
        # The versions in the Python that it was to be made from are not this device's.
        return (replace(device, host=HERE) if failure else device), failure

    def site(self, device: Device) -> Site:
        """A machine that can't be reached is as it last was, so that its results still show."""
        host, backend = device.host, device.target.backend
        if (host, backend) not in self._sites:
            site = described(self._launcher, host, [backend])
            name = f"sites/{keys.site(host, backend)}.json"
            if host.ssh and site.failure:
                site = self._store.recall(name, Site) or site
            elif host.ssh:
                self._store.write_later(name, site)
            self._sites[host, backend] = site
        return self._sites[host, backend]

    def key(self, device: Device) -> str:
        site, backend = self.site(device), device.target.backend
        versions = site.packages.get(backend, {}) if device.on_cpu else site.versions(backend)
        # A cluster's jobs run on other nodes than the one that was described.
        on_cluster = self._cluster and not device.host.ssh
        node = f"{site.node} {self._cluster}" if on_cluster else site.node
        return keys.environment(site.described, node, versions)

    def probe(self, device: Device) -> Probe:
        backend = BACKENDS[device.target.backend]
        site = self.site(device)
        if site.failure:
            return Probe(failure=site.failure)
        if backend.hardware.probed_in_process and device.host == HERE:
            return backend.probe(device.target, self._store.root)
        target = backend.options.for_probe(device.target)
        name = f"probes/{keys.probe(target, self.key(device))}.json"
        if probe := self._probes.get(name) or self._store.recall(name, Probe):
            return self._probes.setdefault(name, probe)
        task = Task(jobs.PROBE, target, _TIMEOUT_S, device.host.python)
        probe, _ = self._launcher.run(task, Probe, device.host)
        # Some drivers crash or hang as their process ends. By then the answer is written.
        if probe.silicon or probe.seen:
            probe = replace(probe, failure=None)
        if probe.failure:
            probe = Probe(failure=Failure("unavailable", probe.failure.reason))
        # A stand-in is not stored where a driver, or another try, may yet find the hardware.
        elif probe.silicon or not (
            backend.hardware.driver_may_appear or site.drivers.get(backend.name)
        ):
            self._store.write_later(name, probe)
        return self._probes.setdefault(name, probe)


def described(launcher: Launcher, host: Host, backends: Sequence[str]) -> Site:
    if host == HERE:
        return describe.site(backends)
    site, _ = launcher.run(Task(jobs.DESCRIBE, list(backends), _TIMEOUT_S, host.python), Site, host)
    return Site(failure=replace(site.failure, status="unavailable")) if site.failure else site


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
        if path := interpreter(text, base):
            return Host(python=path)
    source = "" if python else f", which {PYTHON_VARIABLE} names"
    raise InputError(
        f"there is no Python at '{text}'{source}. Give an interpreter, or an environment's folder."
    )
