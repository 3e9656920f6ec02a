"""End the workers of a run that was killed.

This file runs by itself, beside the run. It reads `+ID` and `-ID` lines, and when its input ends
it kills what is left. A worker can't watch for that itself, since it may be paused or hang in
native code.
"""

import contextlib
import os
import signal
import sys


def reap() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    alive: set[int] = set()
    for line in sys.stdin:
        (alive.add if line.startswith("+") else alive.discard)(int(line[1:]))
    for pid in alive:
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


if __name__ == "__main__":
    reap()
