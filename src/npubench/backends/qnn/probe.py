"""Tell a real NPU from the emulator by running a tiny model and reading its profile."""

from dataclasses import replace
from pathlib import Path

from npubench.backends import tiny
from npubench.backends.providers.discovery import describe
from npubench.backends.qnn import DEFAULT_CHIP
from npubench.backends.qnn.compilation import Compilation
from npubench.backends.qnn.session import plugin
from npubench.errors import CellError
from npubench.hardware import chips, machine
from npubench.models import runtime
from npubench.specs import Target
from npubench.store.records import Probe


def probe(target: Target, scratch: Path) -> Probe:
    path = tiny.EIGHT_BIT.write(scratch)
    # Neither the device's type nor Python's architecture can tell: x64 Python drives a real NPU.
    try:
        compiled = Compilation(replace(target, chip=None), path, scratch / "probe", "detailed")
        runtime.run_once(compiled.session, tiny.EIGHT_BIT.feed)
    except Exception as error:
        raise CellError("unavailable", f"{runtime.plain_message(error)}.") from error
    if not compiled.on_npu:
        raise CellError("unavailable", "QNN starts, but leaves even an 8-bit Add to the CPU.")
    seen = tuple(map(describe, plugin()[0]))
    if not compiled.profile().silicon:
        return Probe(silicon=False, chip=target.chip or DEFAULT_CHIP, seen=seen)
    return Probe(silicon=True, chip=real_chip(target.chip, machine.processor()), seen=seen)


def real_chip(asked: str | None, processor: str) -> str | None:
    """The chip that a real NPU's rows belong to. Another chip's name must not get the credit."""
    found = chips.identify(processor)
    if asked and found and asked != found:
        raise CellError(
            "unavailable", f"This machine's chip is {found}, not {asked}. Set `chip: {found}`."
        )
    return found or asked
