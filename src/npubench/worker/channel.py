"""A worker's line to its launcher."""

import functools
import os

from npubench.worker.protocol import MARK


@functools.cache
def take_over_output() -> int:
    """Keep the standard output for messages. What libraries print goes to the log from here on."""
    output = os.dup(1)
    os.dup2(2, 1)
    return output


def tell(*words: object) -> None:
    os.write(take_over_output(), b"\n%s %s\n" % (MARK, " ".join(map(str, words)).encode()))


def listen() -> str:
    """The launcher's next line, or nothing if it has gone."""
    # Unbuffered, since what follows the line may be meant for the next fork.
    with open(0, "rb", buffering=0, closefd=False) as lines:
        return lines.readline().decode().strip()
