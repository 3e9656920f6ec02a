"""How a launcher and its worker talk.

A worker says `ready PID`, and is sent the folder that holds its job. It leaves its record there,
deletes the job, and ends; unless it is a fork, it says `done` first. One that is interleaved with
others says `slice STATE BYTES` between its time slices, and is answered with GO or STOP. Jobs are
pickled: they only pass from a run to its own workers. `alive` restarts the job's time limit.
"""

import io
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# What a worker is started for. A measuring one is always a new interpreter, never a fork, and
# never runs beside another on the machine.
UNTIMED, MEASURING, REPORTING = "untimed", "measuring", "reporting"
# Windows has no fork, and macOS's system libraries don't survive one.
FORKS = sys.platform == "linux"
JOB_FILE, RECORD_FILE = "job.pickle", "record.json"
# Starts each of a worker's messages.
MARK = b"npubench-worker"
READY, ALIVE, SLICE, DONE, EXIT = "ready", "alive", "slice", "done", "exit"
GO, STOP = "go", "stop"
# The exit status of a worker whose Python is too old.
OLD_PYTHON = 78
# How Python on Windows begins the error for a package whose native libraries are incomplete.
NO_DLL = "DLL load failed"


def packed(job: object, spell: Callable[[Path], str] = str) -> bytes:
    """With paths as text, since their classes differ between systems and Python versions."""

    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            return spell(value) if isinstance(value, Path) else None

    data = io.BytesIO()
    Packer(data, protocol=5).dump(job)
    return data.getvalue()


def unpacked(data: bytes, path: Callable[[str], Path] = Path) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, text: str) -> Path:
            return path(text)

    return Unpacker(io.BytesIO(data)).load()
