"""ONNX Runtime's CPU provider."""

from pathlib import Path

from npubench.backends.backend import Backend, Formats, Hardware, Shipping
from npubench.backends.cpu import modes
from npubench.backends.options import Modes, Options, switch
from npubench.function import Function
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


def _probe(target: Target, scratch: Path) -> Probe:
    if machine.python_is_emulated():
        reason = (
            "This x64 Python is emulated on an ARM64 processor, so its CPU times would be the "
            "emulator's. Run the study from an ARM64 Python to time the CPU."
        )
        return Probe(failure=Failure("unavailable", reason))
    return Probe(silicon=True)


BACKEND = Backend(
    name="cpu",
    packages=("onnxruntime",),
    accelerator=lambda _: None,
    probe=_probe,
    examine=Function(f"{__name__}.examine:CpuExamination"),
    load=Function(f"{__name__}.session:load"),
    hardware=Hardware(probed_in_process=True),
    modes=Modes(("all", "single"), tuned=2, parse=modes.validate),
    options=Options(
        _OPTIONS,
        # Without this, products of unsigned and signed 8 bits saturate on x86 that lacks VNNI.
        defaults={"session.x64quantprecision": "1"},
        tuned={"session.x64quantprecision": ("0",), "session.qdqisint8allowed": ("1",)},
        short_names={name: name.rpartition(".")[2] for name in _OPTIONS},
        choose_hardware=False,
    ),
    takes=Formats(fused_attention=True),
    shipping=Shipping(set_up=Function(f"{__name__}.session:program")),
)
