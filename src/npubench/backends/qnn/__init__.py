"""Qualcomm's NPU through the onnxruntime-qnn plugin: the chip, or its compiler and emulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Examination, Runner
from npubench.backends.options import (
    Rule,
    count,
    library,
    one_of,
    refused,
    switch,
    validate_options,
)
from npubench.errors import InputError, choose
from npubench.hardware.chips import SNAPDRAGONS
from npubench.specs import Target
from npubench.store.records import Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Feed

MODES = (
    "burst",
    "sustained_high_performance",
    "high_performance",
    "balanced",
    "low_balanced",
    "high_power_saver",
    "power_saver",
    "low_power_saver",
    "extreme_power_saver",
    "default",
)
DEFAULT_CHIP = "x_elite"
# Our own option: compile once, and load the compiled graph from then on.
CONTEXT_CACHE = "context_cache"

_OPTIONS: dict[str, Rule] = {
    "offload_graph_io_quantization": switch,
    "htp_graph_finalization_optimization_mode": one_of("0", "1", "2", "3"),
    "vtcm_mb": count,
    CONTEXT_CACHE: switch,
    "rpc_control_latency": count,
    "qnn_context_priority": one_of("low", "normal", "normal_high", "high"),
    "enable_htp_fp16_clamp_overflow": switch,
    "enable_htp_monolithic_lstm": switch,
    "skip_qnn_version_check": switch,
    "backend_path": library,
    "htp_performance_mode": refused("list it under `modes`."),
    "soc_model": refused("name the chip under `chip`."),
    "profiling_level": refused("every cell is profiled already, in a run that is not timed."),
}
# The provider's own default moves the conversions of float inputs and outputs to the CPU.
_DEFAULTS = {"offload_graph_io_quantization": "0"}
_SHORT_NAMES = {
    "htp_graph_finalization_optimization_mode": "finalization",
    "offload_graph_io_quantization": "offload",
}
_TUNED = {
    "htp_graph_finalization_optimization_mode": ("3", "2"),
    "offload_graph_io_quantization": ("1",),
}


class Qnn(Backend):
    packages: Sequence[str] = ("onnxruntime", "onnxruntime-qnn")
    default_modes: Sequence[str] = ("burst",)
    stand_in: str = "Qualcomm's compiler and emulator"
    options_choose_hardware: bool = False
    tile: int | None = 32
    short_names: Mapping[str, str] = _SHORT_NAMES
    tuned_modes: Sequence[str] = MODES[:2]
    tuned_options: Mapping[str, Sequence[str]] = _TUNED

    def accelerator(self, target: Target) -> str | None:
        return "NPU"

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            numbers = {str(known.soc_model): name for name, known in SNAPDRAGONS.items()}
            chip = numbers.get(chip) or choose("chip", chip, SNAPDRAGONS)
        settled = _DEFAULTS | validate_options(options, _OPTIONS)
        limit = SNAPDRAGONS[chip or DEFAULT_CHIP]
        # The compiler would plan for memory that the chip doesn't have, and say nothing.
        if int(settled.get("vtcm_mb", 0)) > limit.vtcm_mb:
            raise InputError(
                f"vtcm_mb is {settled['vtcm_mb']}, but the {limit.title} has {limit.vtcm_mb} MB."
            )
        return Target(backend="qnn", chip=chip, options=settled)

    def validate_mode(self, mode: str) -> str:
        return choose("mode", mode, MODES)

    def probed_as(self, target: Target) -> Target:
        return replace(
            target, options={k: v for k, v in target.options.items() if k == "backend_path"}
        )

    def probe(self, target: Target, scratch: Path) -> Probe:
        from npubench.backends.qnn.probe import probe

        return probe(target, scratch)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        from npubench.backends.qnn.examine import QnnExamination

        return QnnExamination(target, model, graph, scratch)

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        from npubench.backends.qnn.session import load

        return load(target, mode, model, feed)

    def program(self, target: Target, mode: str) -> str:
        from npubench.backends.qnn.session import program

        return program(target, mode)
