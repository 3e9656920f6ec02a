"""Read back what native code has printed in a worker, whose output goes to a file."""

from pathlib import Path

# In the worker's working directory.
FILE = "worker.log"


def position() -> int:
    return Path(FILE).stat().st_size


def since(start: int) -> str:
    with Path(FILE).open("rb") as log:
        log.seek(start)
        # On Windows, ONNX Runtime logs in UTF-16, between other libraries' single-byte lines.
        return log.read().replace(b"\0", b"").decode(errors="replace")
