"""LiteRT (TensorFlow Lite): its built-in kernels, XNNPACK, or a vendor's external delegate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Examination, Runner
from npubench.backends.cpu import modes
from npubench.backends.options import library as whole_path
from npubench.backends.options import switch
from npubench.errors import InputError, unknown
from npubench.models.tflite.files import require_litert
from npubench.specs import Target
from npubench.store.records import Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Feed

# Our own options. Any other goes to an external delegate.
DELEGATE, EMULATED = "delegate", "emulated"
_OWN_KERNELS = {"xnnpack": "XNNPACK delegate", "builtin": None}


def library(target: Target) -> str | None:
    """The external delegate's, if there is one."""
    return None if target.options[DELEGATE] in _OWN_KERNELS else target.options[DELEGATE]


class LiteRt(Backend):
    packages: Sequence[str] = ("ai-edge-litert",)
    default_modes: Sequence[str] = ("all",)
    stand_in: str = "a delegate's emulator"
    runtime_modules: Sequence[str] = ("npubench.backends.litert.session",)
    reads_tflite: bool = True

    def accelerator(self, target: Target) -> str | None:
        return _OWN_KERNELS.get(target.options[DELEGATE], "delegate")

    def runs_on_cpu(self, target: Target) -> bool:
        return library(target) is None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            raise InputError("the litert backend has no `chip`; choose with the option `delegate`.")
        settled = {DELEGATE: "xnnpack", **options}
        given = settled[DELEGATE].strip()
        if given.lower() in _OWN_KERNELS:
            for name in (name for name in options if name != DELEGATE):
                more = "Other options are for a delegate that is given by its library."
                raise InputError(f"{unknown('option', name, [DELEGATE])} {more}")
            settled[DELEGATE] = given.lower()
        elif not Path(given).suffix:
            more = "Or give the path of a delegate's library."
            raise InputError(f"{unknown('delegate', given, _OWN_KERNELS)} {more}")
        # A bare name that is no file here is left for the system's loader to find.
        elif Path(given).exists() or Path(given).name != given:
            settled[DELEGATE] = whole_path(DELEGATE, given)
        if EMULATED in settled:
            settled[EMULATED] = switch(EMULATED, settled[EMULATED])
        return Target(backend="litert", options=settled)

    def validate_mode(self, mode: str) -> str:
        return modes.validate(mode)

    def probe(self, target: Target, scratch: Path) -> Probe:
        require_litert()
        from npubench.backends.litert.probe import probe

        return probe(target, scratch)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        from npubench.backends.litert.examine import LiteRtExamination

        return LiteRtExamination(target, self.accelerator(target), model, graph)

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        from npubench.backends.litert.session import load

        return load(target, mode, model, feed)

    def program(self, target: Target, mode: str) -> str:
        raise InputError("litert has no ONNX Runtime options to set up. Compare it in a study.")
