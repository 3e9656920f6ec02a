"""ONNX Runtime's CPU provider."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Examination, Runner
from npubench.backends.cpu import modes
from npubench.backends.options import switch, validate_options
from npubench.errors import InputError
from npubench.hardware import machine
from npubench.specs import Target
from npubench.store.records import Failure, Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Feed

_OPTIONS = dict.fromkeys(
    (
        "session.x64quantprecision",
        "session.qdqisint8allowed",
        "session.intra_op.allow_spinning",
        "session.set_denormal_as_zero",
        "session.disable_prepacking",
    ),
    switch,
)
# Without this, products of unsigned and signed 8-bit numbers saturate on x86 that lacks VNNI.
_DEFAULTS = {"session.x64quantprecision": "1"}
_SHORT_NAMES = {name: name.rpartition(".")[2] for name in _OPTIONS}
_TUNED = {"session.x64quantprecision": ("0",), "session.qdqisint8allowed": ("1",)}


class Cpu(Backend):
    packages: Sequence[str] = ("onnxruntime",)
    default_modes: Sequence[str] = ("all",)
    options_choose_hardware: bool = False
    short_names: Mapping[str, str] = _SHORT_NAMES
    tuned_modes: Sequence[str] = ("all", "single")
    tuned_options: Mapping[str, Sequence[str]] = _TUNED

    def accelerator(self, target: Target) -> str | None:
        return None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            raise InputError("the cpu backend runs on this machine's processor; remove `chip`.")
        return Target(backend="cpu", options=_DEFAULTS | validate_options(options, _OPTIONS))

    def validate_mode(self, mode: str) -> str:
        return modes.validate(mode)

    def probe(self, target: Target, scratch: Path) -> Probe:
        if machine.python_is_emulated():
            reason = (
                "This x64 Python is emulated on an ARM64 processor, so its CPU times would be the "
                "emulator's. Run the study from an ARM64 Python to time the CPU."
            )
            return Probe(failure=Failure("unavailable", reason))
        return Probe(silicon=True)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        from npubench.backends.cpu.examine import CpuExamination

        return CpuExamination(target, model, scratch)

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        from npubench.backends.cpu.session import load

        return load(target, mode, model, feed)

    def program(self, target: Target, mode: str) -> str:
        from npubench.backends.cpu.session import program

        return program(target, mode)
