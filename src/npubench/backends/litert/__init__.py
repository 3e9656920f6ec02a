"""LiteRT (TensorFlow Lite): its built-in kernels, XNNPACK, or a vendor's external delegate."""

from collections.abc import Mapping
from pathlib import Path

from npubench.backends.backend import Backend, Examiner, Loader
from npubench.backends.cpu import modes
from npubench.backends.options import library as whole_path
from npubench.backends.options import switch
from npubench.errors import InputError, unknown
from npubench.models.tflite.files import require_litert
from npubench.specs import Target

# Our own options. Any other goes to an external delegate.
DELEGATE, EMULATED = "delegate", "emulated"
_OWN_KERNELS = {"xnnpack": "XNNPACK delegate", "builtin": None}


def library(target: Target) -> str | None:
    """The external delegate's, if there is one."""
    return None if target.options[DELEGATE] in _OWN_KERNELS else target.options[DELEGATE]


def delegate_name(target: Target) -> str | None:
    return _OWN_KERNELS.get(target.options[DELEGATE], "delegate")


class LiteRt(Backend):
    name = "litert"
    driver_kinds = ("NPU", "GPU")
    packages = ("ai-edge-litert",)
    default_modes = ("all",)
    stand_in = "a delegate's emulator"
    reads_tflite = True

    def accelerator(self, target: Target) -> str | None:
        return delegate_name(target)

    def runs_on_cpu(self, target: Target) -> bool:
        return library(target) is None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            raise InputError("the litert backend has no `chip`; choose with the option `delegate`.")
        validated = {DELEGATE: "xnnpack", **options}
        given = validated[DELEGATE].strip()
        if given.lower() in _OWN_KERNELS:
            for name in (name for name in options if name != DELEGATE):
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
        return Target(backend="litert", options=validated)

    def validate_mode(self, mode: str) -> str:
        return modes.validate(mode)

    def examiner(self) -> Examiner:
        require_litert()
        from npubench.backends.litert.examine import LiteRtExamination, probe

        return Examiner(probe, LiteRtExamination)

    def loader(self) -> Loader:
        from npubench.backends.litert import session

        return session
