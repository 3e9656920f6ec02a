"""One worker process, so that a crash or a hang in native code costs only one record."""

import contextlib
import json
import os
import queue
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil

from npubench.errors import StoppedError
from npubench.execution.children import STOPPED, Children, kill
from npubench.hardware import machine
from npubench.models.user_code import RUNNING_FILE
from npubench.paths import PACKAGE
from npubench.store.records import Failure
from npubench.worker import protocol

_KEPT_LOG_BYTES, _LEAST_FREE_BYTES = 100_000, 1_000_000
# A worker's imports don't count against its job's time limit. Windows can't wait over a month.
_LONGEST_START_S, _LONGEST_WAIT_S = 300, 3e6
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|not enough space on the disk"
)
_NO_MODULE = re.compile(r"(?<=^ModuleNotFoundError: ).*\w'", re.M)
# How a child ends when the user stops the run: by SIGINT or SIGTERM, or by Ctrl-C on Windows.
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, 0xC000013A)


@dataclass(frozen=True)
class Task:
    # As `module:function`. It takes the job, and yields ever fuller records.
    function: str
    job: object
    timeout_s: float
    # None for this one.
    python: str | None = None
    mode: str = protocol.UNTIMED
    # An emulator's threads spin on every core that they may use, so emulators split the cores.
    emulates: bool = False
    # Whether each sign of progress from the worker starts the time limit again.
    is_extended: bool = True
    # Gets what the worker says of its progress. Only on this machine.
    hear: Callable[[str], None] | None = None


@dataclass(frozen=True)
class Outcome:
    # As JSON values: the worker's last record, with its machine and any failure.
    record: dict[str, Any]
    log: str = ""


class Process:
    """It starts at once, imports what it will need, and waits for a job."""

    def __init__(self, children: Children, python: str | None, mode: str) -> None:
        # numpy's idle threads spin for a while, on the cores that are being timed.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        if python:
            # They are this interpreter's, and would hand the other one its packages.
            environment.pop("PYTHONPATH", None)
            environment.pop("PYTHONHOME", None)
            python = interpreter(python, Path()) or python
        # No shell, since cmd.exe breaks quoting.
        command = [python or sys.executable, str(PACKAGE / "worker/__main__.py"), mode]
        self._children = children
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._child = children.start(command, stderr=self._log, env=environment)
        self._messages: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._status: int | None = None
        self._timed_out = False
        # The process that does the job. It is a fork of the child, or on Windows its own child.
        self.worker: psutil.Process | None = None

    @property
    def is_alive(self) -> bool:
        return not self._log.closed and self._child.poll() is None

    def wait_until_ready(self) -> None:
        if self.worker is None and self._status is None:
            for pid in self._receive(_LONGEST_START_S)[:1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self.worker = psutil.Process(int(pid))
                    self._children.adopt(self.worker)

    def begin(self, task: Task, scratch: Path) -> None:
        self.wait_until_ready()
        scratch.mkdir(parents=True, exist_ok=True)
        self._task = task
        self._folder = Path(tempfile.mkdtemp(dir=scratch, prefix="")).absolute()
        (self._folder / protocol.JOB_FILE).write_bytes(protocol.packed((task.function, task.job)))
        self.send(json.dumps(str(self._folder)))

    def send(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._child.stdin.fileno(), f"{line}\n".encode())

    def receive(self) -> list[str]:
        """The words of the worker's next message, or none if its job has ended."""
        if self._status is not None:
            return []
        return self._receive(self._task.timeout_s, is_extended=self._task.is_extended)

    def finish(self) -> Outcome:
        """Wait for the job's end, and get ready for another. Raises StoppedError."""
        while self.receive():
            self.send(protocol.STOP)
        try:
            return self._outcome(self._status or 0)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
            if self.worker:
                self._children.end(self.worker)
            self.worker, self._status = None, None
            self._log.truncate(0)
            if self._timed_out or not self.is_alive:
                self.close()

    def close(self) -> None:
        for process in filter(None, (self.worker, self._child)):
            self._children.end(process)
        self._log.close()

    def _receive(self, timeout_s: float, *, is_extended: bool = True) -> list[str]:
        deadline = time.monotonic() + timeout_s
        try:
            word = protocol.ALIVE
            while word == protocol.ALIVE:
                wait_s = timeout_s if is_extended else max(deadline - time.monotonic(), 0)
                word, *rest = self._messages.get(timeout=min(wait_s, _LONGEST_WAIT_S))
                if word == protocol.ALIVE and self._task.hear:
                    self._task.hear(" ".join(rest))
        except queue.Empty:
            self._timed_out = True
            self._kill()
            word, rest = protocol.EXIT, []
        if word == protocol.DONE:
            self._kill()
            word, rest = protocol.EXIT, ["0"]
        if word != protocol.EXIT:
            return rest
        self._status = int(rest[0]) if rest else int(self._child.wait() or 0)
        if sys.platform == "win32":
            # psutil gives a crash's code, such as 0xC0000005, as a negative number.
            self._status &= 0xFFFFFFFF
        return []

    def _kill(self) -> None:
        for process in filter(None, (self.worker, self._child)):
            kill(process)
        self._child.wait()

    def _listen(self) -> None:
        with self._child.stdout as lines:
            for line in lines:
                # Whatever else an interpreter prints as it starts is no message.
                if line.startswith(protocol.MARK):
                    self._messages.put(line.decode().split()[1:])
        self._messages.put([protocol.EXIT])

    def _outcome(self, status: int) -> Outcome:
        self._children.require_running()
        running = self._folder / RUNNING_FILE
        culprit = running.read_text(encoding="utf-8") if running.exists() else None
        # Any code can end a process with status 0, so that doesn't show that the job was done.
        unfinished = status or (self._folder / protocol.JOB_FILE).exists()
        # Under wine, that is how Ctrl-C ends one.
        interrupted = sys.platform == "win32" and unfinished and not status
        if (status in _STOPPED or interrupted) and not culprit:
            raise StoppedError(STOPPED)
        file = self._folder / protocol.RECORD_FILE
        record = json.loads(file.read_bytes()) if file.exists() else {}
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _KEPT_LOG_BYTES, 0))
        # On Windows, ONNX Runtime logs in UTF-16, between other libraries' single-byte lines.
        log = self._log.read().replace(b"\0", b"").decode(errors="replace")
        self._log.seek(0)
        # Also after a success, which may have gone without some extra that it couldn't write.
        full = shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES
        no_room = _NO_ROOM.search(log) if status or record.get("failure") else None
        if no_room or full:
            cause = no_room[0] if no_room else "The disk is full"
            raise StoppedError(f"{cause}. Make room, for example with `npubench clean`.")
        if unfinished and not record.get("failure"):
            record["failure"] = asdict(self._failure(status, log, culprit))
        return Outcome(record | {"machine": asdict(machine.identity())}, log)

    def _failure(self, status: int, log: str, culprit: str | None) -> Failure:
        """`culprit` is the user's function that was running."""
        if self._timed_out:
            limit_s = self._task.timeout_s
            late = f"{culprit or 'It'} timed out after {limit_s:g} s."
            return Failure("failed", f"{late} Raise limits.timeout_s to try again.", limit_s)
        # It may have run out of memory, or lost its terminal. Another time may well go better.
        killed = -status in (getattr(signal, name, None) for name in ("SIGKILL", "SIGHUP"))
        if culprit:
            reason = f"{culprit} did not return: its process ended with {_cause(status)}."
            return Failure("failed", reason, transient=killed or status in _STOPPED)
        if (missing := _NO_MODULE.search(log)) or status == protocol.OLD_PYTHON:
            cause = missing[0] if missing else "npubench needs Python 3.11 or later"
            reason = f"The device's Python can't run a worker: {cause}. It needs envs/worker.txt."
            return Failure("unavailable", reason, transient=True)
        if complaint := re.search(rf"{protocol.NO_DLL} while importing \w+", log):
            reason = (
                f"{complaint[0]}. Install Microsoft's Visual C++ Redistributable for that Python's "
                "architecture: the packages need its MSVCP140.dll, and don't bring it."
            )
            return Failure("unavailable", reason, transient=True)
        return Failure("failed", f"The worker crashed with {_cause(status)}.", transient=killed)


def interpreter(text: str, base: Path) -> str | None:
    """The program that a path, an environment's folder or a name on the PATH stands for."""
    given = base / Path(text.replace("\\", "/")).expanduser()
    inside = ("bin/python", "Scripts/python.exe", "python.exe")
    # Not resolved: an environment's python is a link, and means something else at its target.
    for path in (given, Path(f"{given}.exe"), *(given / name for name in inside)):
        if path.is_file() and os.access(path, os.X_OK):
            return str(path.absolute())
    program = shutil.which(text)
    return program and str(Path(program).absolute())


def _cause(status: int) -> str:
    if status >= 0:
        return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
    name = signal.Signals(-status).name
    return f"{name}, often a sign that memory ran out" if name == "SIGKILL" else name
