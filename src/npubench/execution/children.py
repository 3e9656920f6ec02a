"""The run's child processes, none of which may outlive it."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npubench.errors import StoppedError
from npubench.execution import reaper

STOPPED = "The run was stopped."

_stopping = threading.Event()
_telling = threading.Lock()
_alive: set[subprocess.Popen[bytes]] = set()


def start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Raises StoppedError, and OSError."""
    require_running()
    child = subprocess.Popen(command, stdin=subprocess.PIPE, **options)
    _alive.add(child)
    _tell_reaper(f"+{child.pid}")
    if _stopping.is_set():
        child.kill()
    return child


def end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    _alive.discard(child)
    _tell_reaper(f"-{child.pid}")
    with contextlib.suppress(OSError):
        assert child.stdin
        child.stdin.close()


def stop() -> None:
    """End every child, and start no other."""
    _stopping.set()
    for child in list(_alive):
        child.kill()


def require_running() -> None:
    if _stopping.is_set():
        raise StoppedError(STOPPED)


@functools.cache
def _reaper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", reaper.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # On Windows, a process keeps its working directory from being deleted.
        cwd=Path(sys.executable).parent,
    )


def _tell_reaper(line: str) -> None:
    # Under a lock, or two threads would each start a reaper that hears only half.
    with _telling, contextlib.suppress(OSError):
        pipe = _reaper().stdin
        assert pipe
        os.write(pipe.fileno(), f"{line}\n".encode())
