"""A worker's side of taking turns with others."""

import os
import sys

import psutil

from npubench.worker.jobs import GO, TURN_MARK
from npubench.worker.sampling import State


class Turns:
    def __init__(self) -> None:
        # Standard output is the line to the parent, so what libraries print goes to the log.
        self._line = os.dup(1)
        os.dup2(2, 1)
        self._held_bytes = 0

    def wait(self, state: State) -> bool:
        """Whether to take another turn."""
        self._held_bytes = self._held_bytes or psutil.Process().memory_info().rss
        # With the id, because on Windows the process that the parent started is only a launcher.
        os.write(self._line, f"\n{TURN_MARK} {state} {os.getpid()} {self._held_bytes}\n".encode())
        return sys.stdin.buffer.read(1) == GO
