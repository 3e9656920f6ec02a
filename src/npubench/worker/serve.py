"""A worker's life: read the job, do it, and leave the record or the reason why there is none."""

import contextlib
import ctypes
import faulthandler
import json
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from npubench.errors import CellError
from npubench.store.records import Failure, Record
from npubench.worker.jobs import FAILURE_FILE, JOB_FILE, KIND_KEY, RECORD_FILE, unpacked

_PR_SET_PDEATHSIG = 1


def serve(work: Callable[[Any], Iterable[Record]]) -> None:
    """`work` yields ever fuller records, so that a crash or a time-out keeps what was learned."""
    # Python would hold back Ctrl-C until a native call returns, and a compile may never return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # If memory runs out, the system is to end this process, and not the run or an editor.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")
    faulthandler.enable()
    logging.basicConfig(level=logging.WARNING)
    try:
        launched, ready = Path(JOB_FILE).stat().st_mtime, time.time()
        for found in work(unpacked(Path(JOB_FILE).read_bytes())):
            record = replace(found, span_unix_s=(launched, ready, time.time()))
            _leave(RECORD_FILE, asdict(record) | {KIND_KEY: type(record).__name__})
    except CellError as error:
        traceback.print_exc()
        _fail(Failure(error.status, str(error), passing=error.transient))
    except MemoryError:
        reason = "It ran out of memory. Close other programs, or use smaller sizes."
        _fail(Failure("failed", reason, passing=True))
    except Exception as error:
        from npubench.models.runtime import plain_message

        traceback.print_exc()
        reason = f"{type(error).__name__}: {plain_message(error)}."
        _fail(Failure("failed", reason))


def _fail(failure: Failure) -> None:
    """Its reason is published, and the home folder holds the user's name."""
    reason = failure.reason
    with contextlib.suppress(RuntimeError):
        reason = reason.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
    _leave(FAILURE_FILE, asdict(replace(failure, reason=reason)))


def _leave(name: str, value: dict[str, Any]) -> None:
    partial = Path(f"{name}.part")
    partial.write_text(json.dumps(value), encoding="utf-8")
    partial.replace(name)
