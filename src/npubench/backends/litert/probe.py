"""Load the delegate, and run a tiny model on it."""

import platform
from importlib import metadata
from pathlib import Path

import numpy as np

from npubench.backends.litert import DELEGATE, EMULATED, library
from npubench.backends.litert.session import delegated, open_interpreter
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.tflite import sample
from npubench.specs import Target
from npubench.store.records import Probe


def probe(target: Target, scratch: Path) -> Probe:
    try:
        lite = open_interpreter(target, "single", sample.write_sample(scratch))
        lite.run([np.ones(sample.SHAPE, np.int8)])
    except RuntimeError as error:
        message = f"LiteRT can't run an 8-bit ADD: {runtime.plain_message(error)}."
        raise CellError("unavailable", message) from error
    name = Path(target.options[DELEGATE]).name
    seen = [f"LiteRT {metadata.version('ai-edge-litert')}"]
    if name != "builtin":
        seen.append(f"{name}, which {'took' if delegated(lite)[0] else 'left'} an 8-bit ADD")
    return Probe(silicon=not _emulated(target, name.lower()), seen=tuple(seen))


def _emulated(target: Target, name: str) -> bool:
    """LiteRT can't tell what is behind a delegate, so this knows only the one common case."""
    if library(target) is None:
        return machine.python_is_emulated()
    arm = machine.python_is_emulated() or platform.machine().lower().startswith(("arm", "aarch"))
    # Away from a Snapdragon, Qualcomm's delegate answers from its emulator.
    return target.options.get(EMULATED) == "1" or ("qnn" in name and not arm)
