"""A worker's life: import, wait for a job, do it, and leave the record."""

import contextlib
import faulthandler
import gc
import json
import locale
import logging
import os
import pkgutil
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from npubench import privacy
from npubench.backends.catalog import USUAL_NPU
from npubench.errors import CellError
from npubench.store import atomic
from npubench.store.records import Failure
from npubench.worker import channel, protocol, pulse

# The modules that most jobs of each mode need, and functions to call once for all of them. None
# starts a thread, so it is safe to fork after.
WARM_UP = {
    protocol.UNTIMED: (
        *("worker.prepare", "worker.build", "worker.single_run", "worker.probe"),
        *("models.workloads.onnx_model", "backends.cpu.examine", f"backends.{USUAL_NPU}.examine"),
        # numpy imports `ma` in the first call of `unique`, which is a quarter of a small check.
        *("models.schemes.static", "worker.tensors:np.ma"),
    ),
    protocol.REPORTING: ("report.drafts:warm_up",),
    protocol.MEASURING: ("worker.timing", "backends.cpu.session"),
}
# Exit statuses of a fork. After a job that needed one of these slow imports, the parent loads the
# module of ours that goes with it, for the next jobs.
_LAUNCHER_GONE = 75
_DONE_WITH = {
    76: ("onnx_ir", "worker.rewriting"),
    77: ("onnx.backend.test", "models.workloads.operators.draft"),
}


def serve(mode: str) -> NoReturn:
    # Python would hold back Ctrl-C until a native call returns, and a compile may never return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel.take_over_output()
    faulthandler.enable()
    logging.basicConfig(level=logging.WARNING)
    if sys.platform == "win32":
        # onnx hands paths to C as UTF-8, which C would read in the system's code page.
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
    gc.disable()
    # The job that needs a missing or broken package reports it.
    with contextlib.suppress(Exception):
        for name in WARM_UP[mode]:
            if callable(function := pkgutil.resolve_name(f"npubench.{name}")):
                function()
    gc.freeze()
    gc.enable()
    forks = protocol.FORKS and mode != protocol.MEASURING
    if sys.platform == "linux":
        while forks and (pid := os.fork()):
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if status == _LAUNCHER_GONE:
                os._exit(status)
            channel.tell(protocol.EXIT, 0 if status in _DONE_WITH else status)
            if status in _DONE_WITH:
                pkgutil.resolve_name(f"npubench.{_DONE_WITH[status][1]}")
        # If memory runs out, the system is to end this process, and not the run or an editor.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")
    inherited = set(sys.modules)
    pulse.listeners.append(lambda *words: channel.tell(protocol.ALIVE, *words))
    channel.tell(protocol.READY, os.getpid())
    if line := channel.listen():
        _work(Path(json.loads(line)))
    sys.stdout.flush()
    if line and not forks:
        # Windows unloads the libraries even now, and some drivers then crash or hang.
        channel.tell(protocol.DONE)
    # The record is written, and unloading the runtimes takes as long as a small job.
    imported = sys.modules.keys() - inherited if forks else set()
    done = next((status for status, (slow, _) in _DONE_WITH.items() if slow in imported), 0)
    os._exit(done if line else _LAUNCHER_GONE)


def _work(folder: Path) -> None:
    """The function yields ever fuller records, so that a crash keeps what was learned."""
    os.chdir(folder)
    # Libraries' temporary files go with the folder, even if the worker is killed.
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    given_s, record = time.time(), {}
    try:
        name, job = protocol.unpacked((folder / protocol.JOB_FILE).read_bytes())
        function, ready_s = pkgutil.resolve_name(name), time.time()
        for result in function(job):
            record = asdict(result) | {"span_unix_s": (given_s, ready_s, time.time())}
            _leave(folder, record)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) or protocol.NO_DLL in str(error):
            # The launcher knows which Python this is, and explains.
            raise
        traceback.print_exc()
        _leave(folder, record | {"failure": asdict(_failure(error))})
    (folder / protocol.JOB_FILE).unlink(missing_ok=True)


def _failure(error: Exception) -> Failure:
    if isinstance(error, CellError):
        reason = privacy.redact_files(str(error))
        finding = error.finding and privacy.redact_finding(error.finding)
        return Failure(error.status, reason, transient=error.transient, finding=finding)
    if isinstance(error, MemoryError):
        reason = "It ran out of memory. Close other programs, or use smaller sizes."
        return Failure("failed", reason, transient=True)
    from npubench.models.runtime import plain_message

    return Failure("failed", f"{type(error).__name__}: {plain_message(error)}.")


def _leave(folder: Path, record: dict[str, Any]) -> None:
    # A message may hold the undecodable part of a file's name, which no reader of JSON takes.
    data = json.dumps(record, ensure_ascii=False).encode(errors="replace")
    atomic.write_bytes(folder / protocol.RECORD_FILE, data)
