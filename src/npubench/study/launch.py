"""Run a script in a child process, so that a crash or a hang in native code costs one record."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from npubench import native_log
from npubench.records import Failure
from npubench.study.home import SCRIPTS
from npubench.worker.jobs import FAILURE_FILE, RECORD_FILE

_KEPT_LOG_BYTES = 100_000
# How a child ends when the user stops the run: by SIGINT or SIGTERM, or by Ctrl-C on Windows.
_STOPPED = (-signal.SIGINT, -signal.SIGTERM, 0xC000013A)


class StoppedError(Exception):
    """The user ended the run. This must not be stored as the cell's failure."""


def run_worker(
    script: str, job: object, *, scratch: Path, timeout_s: float, log: Path | None = None
) -> tuple[Any, Failure | None]:
    """The last record that the worker left, if any, and why it stopped short, if it did."""
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch, prefix="", ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        failure = _supervise(script, job, folder, timeout_s)
        record, stated = (
            pickle.loads(file.read_bytes()) if (file := folder / left).exists() else None
            for left in (RECORD_FILE, FAILURE_FILE)
        )
        failure = stated or failure
        if failure and log:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes((folder / native_log.FILE).read_bytes()[-_KEPT_LOG_BYTES:])
        return record, failure


def run_script(script: str, job: object) -> None:
    """Run a step that only reads records. Its failure is the study's, not a cell's."""
    subprocess.run(_command(script), input=pickle.dumps(job), check=True)


def _command(script: str) -> list[str]:
    # No shell, since cmd.exe breaks quoting. -P: the scripts must not shadow installed modules.
    return [sys.executable, "-P", str(SCRIPTS / f"{script}.py")]


def _supervise(script: str, job: object, folder: Path, timeout_s: float) -> Failure | None:
    environment = os.environ | {
        # Libraries' temporary files go with the folder, even if the worker is killed.
        "TMPDIR": str(folder),
        # numpy's idle threads spin for a while, on the cores that are being timed.
        "OPENBLAS_NUM_THREADS": "1",
    }
    with (folder / native_log.FILE).open("ab") as output:
        try:
            status = subprocess.run(
                _command(script),
                input=pickle.dumps(job),
                stdout=output,
                stderr=output,
                cwd=folder,
                env=environment,
                timeout=timeout_s,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            reason = f"It timed out after {timeout_s:g} s. Raise limits.timeout_s to try again."
            return Failure("failed", reason, timeout_s)
    if status in _STOPPED:
        raise StoppedError("The run was stopped. The same command goes on from here.")
    return Failure("failed", f"The worker crashed with {_cause(status)}.") if status else None


def _cause(status: int) -> str:
    if status > 0:
        return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
    name = signal.Signals(-status).name
    return f"{name}, often a sign that memory ran out" if name == "SIGKILL" else name
