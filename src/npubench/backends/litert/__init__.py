"""LiteRT (TensorFlow Lite): its built-in kernels, XNNPACK, or a vendor's external delegate."""

from dataclasses import replace
from pathlib import Path

from npubench.backends.backend import Backend, Formats, Hardware
from npubench.backends.cpu import modes
from npubench.backends.options import Modes, Options, switch
from npubench.backends.options import library as whole_path
from npubench.errors import InputError, unknown
from npubench.function import Function
from npubench.models.tflite.files import require_litert
from npubench.specs import Target
from npubench.store.records import Probe

# Our own options. Any other goes to an external delegate.
DELEGATE, EMULATED = "delegate", "emulated"
_XNNPACK = "XNNPACK delegate"
_OWN_KERNELS = {"xnnpack": _XNNPACK, "builtin": None}


def library(target: Target) -> str | None:
    """The external delegate's, if there is one."""
    return None if target.options[DELEGATE] in _OWN_KERNELS else target.options[DELEGATE]


def delegate_name(target: Target) -> str | None:
    return _OWN_KERNELS.get(target.options[DELEGATE], "delegate")


def _checked(target: Target) -> Target:
    if target.chip is not None:
        raise InputError("the litert backend has no `chip`; choose with the option `delegate`.")
    validated = {DELEGATE: "xnnpack", **target.options}
    given = validated[DELEGATE].strip()
    if given.lower() in _OWN_KERNELS:
        for name in (name for name in target.options if name != DELEGATE):
            more = "Other options are for a delegate that is given by its library."
            raise InputError(f"{unknown('option', name, [DELEGATE])} {more}")
        validated[DELEGATE] = given.lower()
    elif not Path(given).suffix:
        more = "Or give the path of a delegate's library."
        raise InputError(f"{unknown('delegate', given, _OWN_KERNELS)} {more}")
    # A bare name that is no file here is left for the system's loader to find.
    elif Path(given).exists() or Path(given).name != given:
        validated[DELEGATE] = whole_path(DELEGATE, given)
    if EMULATED in validated:
        validated[EMULATED] = switch(EMULATED, validated[EMULATED])
    return replace(target, options=validated)


def _probe(target: Target, scratch: Path) -> Probe:
    require_litert()
    probe: Probe = Function(f"{__name__}.examine:probe")(target, scratch)
    return probe


BACKEND = Backend(
    name="litert",
    packages=("ai-edge-litert",),
    accelerator=delegate_name,
    probe=_probe,
    examine=Function(f"{__name__}.examine:LiteRtExamination"),
    load=Function(f"{__name__}.session:load"),
    hardware=Hardware(
        stand_in="a delegate's emulator", driver_kinds=("NPU", "GPU"), cpu_libraries=[_XNNPACK]
    ),
    modes=Modes(("all",), parse=modes.validate),
    options=Options(None, _checked),
    takes=Formats(tflite=True),
)
