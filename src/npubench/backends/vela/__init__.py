"""Arm's Ethos-U NPUs, through their compiler. It estimates, and nothing is ever timed."""

from collections.abc import Mapping
from dataclasses import replace

from npubench.backends.backend import Backend, Examiner
from npubench.backends.options import apply_rules
from npubench.backends.vela import systems
from npubench.errors import choose
from npubench.hardware.chips import ETHOS_US
from npubench.models.tflite.files import require_litert, require_package
from npubench.specs import Target

DEFAULT_CHIP = "ethos-u85-256"


class Vela(Backend):
    name = "vela"
    packages = ("ethos-u-vela", "ai-edge-litert")
    accelerator_name = "NPU"
    modes = systems.MODES
    default_modes = modes[:1]
    mode_option = systems.MODE_OPTION
    only_compiles = True
    stand_in = "Arm's Vela compiler"
    short_names = systems.SHORT_NAMES
    reads_tflite = True

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        chip = choose("chip", (chip or DEFAULT_CHIP).replace("_", "-"), ETHOS_US)
        target = Target(
            backend=self.name, chip=chip, options=apply_rules(options, systems.rules(chip))
        )
        systems.system_of(target)
        return target

    def probed_as(self, target: Target) -> Target:
        return replace(target, options={})

    def examiner(self) -> Examiner:
        require_package("ethosu", "ethos-u-vela", "ethos")
        require_litert("ethos")
        from npubench.backends.vela.examine import VelaExamination, probe

        return Examiner(probe, VelaExamination)
