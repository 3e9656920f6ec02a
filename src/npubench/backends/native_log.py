"""Read back what native code has printed in a worker, whose standard error is a temporary file."""

import ctypes
import os
import sys

_STANDARD_ERROR = 2


def position() -> int:
    _flush()
    return os.lseek(_STANDARD_ERROR, 0, os.SEEK_END)


def since(start: int) -> str:
    _flush()
    with open(_STANDARD_ERROR, "rb", closefd=False) as log:
        log.seek(start)
        # On Windows, ONNX Runtime logs in UTF-16, between other libraries' single-byte lines.
        return log.read().replace(b"\0", b"").decode(errors="replace")


def _flush() -> None:
    """A worker's standard output is that file too, and C holds back what is printed there."""
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
