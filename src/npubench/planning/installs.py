"""A worker environment for each release of a backend's packages that a study asks for."""

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock

from npubench.console import say
from npubench.errors import CellError, InputError, choose
from npubench.execution.process import interpreter
from npubench.hardware.machine import version
from npubench.paths import HOME
from npubench.planning import hub
from npubench.specs import Device
from npubench.store import keys

FOLDER = "environments"
# Written last, so that a folder without it is half made.
_INSTALLED = "installed.txt"
_RUNTIME, _LAST_LINES = "onnxruntime", 3
# A wheel runs no code as it is installed.
_PIP = ("pip", "install", "--only-binary", ":all:", "--no-compile", "--no-input")


def validate(asked: Mapping[str, Sequence[str]], packages: Sequence[str]) -> dict[str, list[str]]:
    """Only releases of the backend's own packages, so that a shared study installs nothing else."""
    for text in (text for own in asked.values() for text in own):
        if not re.fullmatch(r"\d+(\.\d+)*((a|b|rc|\.post|\.dev)\d+)*", text):
            raise InputError(f"'{text}' is no release's number, such as 2.7.0.")
    if sum(len(set(own)) > 1 for own in asked.values()) > 1:
        raise InputError(
            "list several releases of one package only, so that a change has one cause."
        )
    return {
        choose("package", name, packages): list(dict.fromkeys(own)) for name, own in asked.items()
    }


def python_for(device: Device, store_root: Path) -> str:
    """The Python of the device's environment, which is made if need be. Raises CellError."""
    base, requirements = device.host.python or sys.executable, requirements_of(device)
    folder = (store_root / FOLDER / keys.fingerprint(base, requirements)).absolute()
    if python := _finished(folder):
        return python
    title = " and ".join(map(" ".join, device.versions.items()))
    hub.require_online(f"an environment with {title}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not _finished(folder):
            say(f"Installing {title} in an environment of its own.")
            shutil.rmtree(folder, ignore_errors=True)
            _run(title, base, "venv", str(folder))
            _run(title, str(interpreter(folder.name, folder.parent)), *_PIP, *requirements)
            (folder / _INSTALLED).write_text("\n".join(requirements), encoding="utf-8")
    return str(_finished(folder))


def _finished(folder: Path) -> str | None:
    return interpreter(folder.name, folder.parent) if (folder / _INSTALLED).exists() else None


def requirements_of(device: Device) -> list[str]:
    """Those of any worker. The backend's other packages keep the versions that they have here."""
    own = {name: version(name) for name in device.traits.packages} | dict(device.versions)
    lines = (HOME / "envs/worker.txt").read_text(encoding="utf-8").splitlines()
    # Two builds of the runtime would clash, and another backend's plugin may not install.
    unwanted = _RUNTIME if any(name.startswith(_RUNTIME) for name in own) else f"{_RUNTIME}-"
    usual = [line for line in lines if line[:1].isalpha() and not line.startswith(unwanted)]
    return [*usual, *(f"{name}=={number}" if number else name for name, number in own.items())]


def _run(title: str, python: str, *arguments: str) -> None:
    # Isolated, so that no file in the working directory or on PYTHONPATH is taken for a package.
    command = [python, "-I", "-m", *arguments]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if done.returncode:
        # Only to the terminal: pip's words may name a private index, and a row is published.
        say("\n".join(done.stderr.strip().splitlines()[-_LAST_LINES:]))
        raise CellError(
            "unavailable",
            f"{title} can't be installed, and the terminal has the cause. Check the network, and "
            "that this release has a wheel for this machine.",
        )
