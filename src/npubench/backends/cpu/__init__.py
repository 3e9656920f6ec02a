"""ONNX Runtime's CPU provider."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from npubench.backends.backend import Backend, Examiner, Loader
from npubench.backends.cpu import modes
from npubench.backends.options import switch
from npubench.hardware import machine
from npubench.specs import Target
from npubench.store.records import Failure, Probe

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


class Cpu(Backend):
    name = "cpu"
    packages = ("onnxruntime",)
    default_modes = ("all",)
    probes_in_process = True
    fuses_attention = True
    option_rules = _OPTIONS
    # Without this, products of unsigned and signed 8-bit numbers saturate on x86 that lacks VNNI.
    default_options: Mapping[str, str] = {"session.x64quantprecision": "1"}
    options_choose_hardware = False
    short_names: Mapping[str, str] = {name: name.rpartition(".")[2] for name in _OPTIONS}
    tuned_modes = ("all", "single")
    tuned_options: Mapping[str, Sequence[str]] = {
        "session.x64quantprecision": ("0",),
        "session.qdqisint8allowed": ("1",),
    }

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

    def examiner(self) -> Examiner:
        from npubench.backends.cpu.examine import CpuExamination

        return Examiner(self.probe, CpuExamination)

    def loader(self) -> Loader:
        from npubench.backends.cpu import session

        return session
