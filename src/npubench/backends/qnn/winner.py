"""What a winner's folder gets for Qualcomm's NPU: code that finds it, and a compile for it."""

import re
from collections.abc import Iterator
from pathlib import Path

from npubench.backends import tiny
from npubench.backends.backend import Precompiled
from npubench.backends.qnn import as_provider, session
from npubench.backends.qnn.chips import SNAPDRAGONS
from npubench.backends.sessions import assigned
from npubench.backends.vendor import identify
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.specs import Target


def files(_: Target) -> dict[str, bytes]:
    return as_provider.program_files() | {"probe.onnx": tiny.EIGHT_BIT.serialized()}


def precompile(job: tuple[Target, Path, Path]) -> Iterator[Precompiled]:
    # Imported here, because it needs the plugin, and the command that asks for `files` may not.
    from npubench.backends.qnn.shipped import versions

    target, model, context = job
    session.open_session(target, model, {}, entries=session.writing_context(context))
    if assigned(session.open_session(target, context, {}), on_cpu=True):
        raise CellError("failed", "The compiled model is not wholly on the NPU.")
    yield Precompiled(made_for=chip_of(target) | versions(model.parent))


def chip_of(target: Target) -> dict[str, str]:
    """What a compile is for: the chip's title, and a pattern for its processor's name."""
    # A real chip compiles for itself, whatever the target calls it.
    name = machine.processor()
    chip = SNAPDRAGONS.get((identify(name, SNAPDRAGONS) if target.silicon else target.chip) or "")
    title, pattern = (chip.title, chip.pattern) if chip else (name, f"^{re.escape(name)}$")
    return {"chip": title, "processor": pattern}
