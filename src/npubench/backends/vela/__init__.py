"""Arm's Ethos-U NPUs, through their compiler. It estimates, and nothing is ever timed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Examination, Runner
from npubench.backends.options import validate_options
from npubench.backends.vela import systems
from npubench.errors import CellError, InputError, choose
from npubench.hardware.chips import ETHOS_US
from npubench.models.tflite.files import require_litert, require_package
from npubench.specs import Target
from npubench.store.records import Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Feed

DEFAULT_CHIP = "ethos-u85-256"


class Vela(Backend):
    packages: Sequence[str] = ("ethos-u-vela", "ai-edge-litert")
    default_modes: Sequence[str] = systems.MODES[:1]
    mode_option: str | None = systems.MODE_OPTION
    stand_in: str = "Arm's Vela compiler"
    short_names: Mapping[str, str] = systems.SHORT_NAMES
    reads_tflite: bool = True

    def accelerator(self, target: Target) -> str | None:
        return "NPU"

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        chip = choose("chip", (chip or DEFAULT_CHIP).replace("_", "-"), ETHOS_US)
        settled = validate_options(options, systems.rules(chip))
        target = Target(backend="vela", chip=chip, options=settled)
        systems.system_of(target)
        return target

    def validate_mode(self, mode: str) -> str:
        return choose("mode", mode, systems.MODES)

    def probed_as(self, target: Target) -> Target:
        return replace(target, options={})

    def probe(self, target: Target, scratch: Path) -> Probe:
        require_package("ethosu", "ethos-u-vela", "ethos")
        require_litert("ethos")
        from npubench.backends.vela.probe import probe

        return probe(target, scratch)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        from npubench.backends.vela.examine import VelaExamination

        return VelaExamination(target, model, graph, scratch)

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        raise CellError("unsupported", "Vela only compiles, so there is nothing to time.")

    def program(self, target: Target, mode: str) -> str:
        raise InputError("vela has no ONNX Runtime options to set up. Compare it in a study.")
