"""A worker's life: read the job, do it, and leave the record or the reason why there is none."""

import ctypes
import faulthandler
import logging
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from npubench.errors import CellError
from npubench.records import Failure, Record
from npubench.worker.jobs import FAILURE_FILE, RECORD_FILE

_PR_SET_PDEATHSIG = 1


def serve(work: Callable[[Any], Iterable[Record]]) -> None:
    """`work` yields ever fuller records, so that a crash or a time-out keeps what was learned."""
    # Python would hold back Ctrl-C until a native call returns, and a compile may never return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    logging.basicConfig(level=logging.WARNING)
    try:
        for record in work(pickle.load(sys.stdin.buffer)):
            _leave(RECORD_FILE, record)
    except CellError as error:
        traceback.print_exc()
        _leave(FAILURE_FILE, Failure(error.status, str(error)))
    except Exception as error:
        from npubench.runtime import plain_message

        traceback.print_exc()
        _leave(FAILURE_FILE, Failure("failed", f"{type(error).__name__}: {plain_message(error)}."))


def _leave(name: str, value: Record | Failure) -> None:
    partial = Path(f"{name}.part")
    partial.write_bytes(pickle.dumps(value))
    partial.replace(name)
