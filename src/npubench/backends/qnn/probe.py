"""Tell a real NPU from the emulator, and find out which chip it is."""

from dataclasses import replace
from pathlib import Path

from npubench.backends import tiny
from npubench.backends.placement import Origins
from npubench.backends.providers.discovery import describe
from npubench.backends.qnn import session as qnn
from npubench.backends.qnn.chips import DEFAULT_CHIP, SNAPDRAGONS
from npubench.backends.qnn.compilation import Compilation
from npubench.backends.vendor import identify
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.importers.qnn_csv import QnnProfile
from npubench.models import runtime
from npubench.specs import Target
from npubench.store.records import Probe

# Closing a session crashes or hangs some drivers, which must not cost the answer.
_KEPT_OPEN: list[Compilation] = []


def probe(target: Target, scratch: Path) -> Probe:
    """By running a tiny model and reading its profile."""
    path = tiny.EIGHT_BIT.write(scratch)
    # Neither the device's type nor Python's architecture can tell: x64 Python drives a real NPU.
    try:
        any_chip, origins = replace(target, chip=None), Origins(tiny.EIGHT_BIT.view())
        compiled = Compilation(any_chip, path, origins, scratch / "probe")
        runtime.run_once(compiled.session, tiny.EIGHT_BIT.feed)
    except Exception as error:
        reason = f"{runtime.plain_message(error)}."
        # So small a model is never the cause of a rejection.
        if isinstance(error, CellError) and error.status == "unsupported":
            said = runtime.plain_message(error.__cause__ or error)
            reason = (
                f"QNN can't start ({said}). Check that the plugin's release suits onnxruntime's."
            )
        raise CellError("unavailable", reason) from error
    if not compiled.on_npu:
        raise CellError("unavailable", "QNN starts, but leaves even an 8-bit Add to the CPU.")
    _KEPT_OPEN.append(compiled)
    seen = tuple(map(describe, qnn.plugin()[0]))
    if not ran_on_a_chip(compiled.profile()):
        return Probe(silicon=False, chip=target.chip or DEFAULT_CHIP, seen=seen)
    return Probe(silicon=True, chip=real_chip(target.chip, machine.processor()), seen=seen)


def ran_on_a_chip(profile: QnnProfile) -> bool:
    if profile.silicon is None:
        raise CellError(
            "unavailable",
            "QNN wrote no profile of its run, so a chip can't be told from the emulator. On "
            "Windows an ETW trace diverts it: stop Windows Performance Recorder, and run again.",
            transient=True,
        )
    return profile.silicon


def real_chip(asked: str | None, processor: str) -> str | None:
    """The chip that a real NPU's rows belong to, or None if we don't know this processor."""
    chip = identify(processor, SNAPDRAGONS)
    if asked and chip and asked != chip:
        raise CellError(
            "unavailable", f"This machine's chip is {chip}, not {asked}. Set `chip: {chip}`."
        )
    return chip
