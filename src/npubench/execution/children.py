"""A launcher's child processes, none of which may outlive it."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from npubench.errors import StoppedError
from npubench.execution import reaper

STOPPED = "The run was stopped."
_START_S = 1.0


class Children:
    def __init__(self) -> None:
        self._alive: set[psutil.Process] = set()
        self._stopping = False
        self._reaper: subprocess.Popen[bytes] | None = None
        self._telling = threading.Lock()

    def start(self, command: Sequence[str], **options: Any) -> psutil.Popen:
        """Raises StoppedError, and OSError."""
        self.require_running()
        child = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.adopt(child)
        return child

    def adopt(self, process: psutil.Process) -> None:
        self._alive.add(process)
        self._tell_reaper(f"+{process.pid}")
        if self._stopping:
            kill(process)

    def end(self, process: psutil.Process) -> None:
        kill(process)
        self._alive.discard(process)
        self._tell_reaper(f"-{process.pid}")
        if isinstance(process, psutil.Popen):
            process.wait()
            with contextlib.suppress(OSError):
                process.stdin.close()

    def stop(self) -> None:
        """Kill every child, and start no other. A signal handler may call this."""
        self._stopping = True
        for process in list(self._alive):
            kill(process)

    def close(self) -> None:
        for process in list(self._alive):
            self.end(process)
        if self._reaper:
            self._reaper.communicate()
            self._reaper = None

    def require_running(self) -> None:
        if self._stopping:
            raise StoppedError(STOPPED)

    def _tell_reaper(self, line: str) -> None:
        # Under a lock, or two threads would each start a reaper that hears only half.
        with self._telling, contextlib.suppress(OSError):
            self._reaper = self._reaper or subprocess.Popen(
                [sys.executable, "-I", "-S", reaper.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # On Windows, a process keeps its working directory from being deleted.
                cwd=Path(sys.executable).parent,
            )
            assert self._reaper.stdin
            os.write(self._reaper.stdin.fileno(), f"{line}\n".encode())


def kill(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        if sys.platform == "win32":
            # An environment's python.exe starts the real one. Killed in the act, it would leave
            # that one half made, and waiting for ever.
            time.sleep(min(max(process.create_time() + _START_S - time.time(), 0), _START_S))
        process.kill()
