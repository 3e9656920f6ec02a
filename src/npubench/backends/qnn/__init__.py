"""Qualcomm's NPU through the onnxruntime-qnn plugin: the chip, or its compiler and emulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Estimator, Examination, Examiner, Loader
from npubench.backends.options import Rule, count, library, one_of, refused, switch
from npubench.errors import InputError, choose
from npubench.hardware.chips import SNAPDRAGONS
from npubench.specs import Target
from npubench.store.records import Check

if TYPE_CHECKING:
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
SHARED_MEMORY = "enable_htp_shared_memory_allocator"
FINALIZATION = "htp_graph_finalization_optimization_mode"

_OPTIONS: dict[str, Rule] = {
    "offload_graph_io_quantization": switch,
    FINALIZATION: one_of("0", "1", "2", "3"),
    SHARED_MEMORY: switch,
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


class Qnn(Backend):
    name = "qnn"
    packages = ("onnxruntime", "onnxruntime-qnn")
    accelerator_name = "NPU"
    modes = MODES
    default_modes = ("burst",)
    stand_in = "Qualcomm's compiler and emulator"
    tile = 32
    wants_integers = True
    precompiled_by = ("QNN",)
    option_rules = _OPTIONS
    # The provider's own default moves the conversions of float inputs and outputs to the CPU.
    default_options: Mapping[str, str] = {"offload_graph_io_quantization": "0"}
    # The provider's own default is 2. Qualcomm publishes its times for 3.
    best_options: Mapping[str, str] = {FINALIZATION: "3"}
    loading_options: Mapping[str, str] = {CONTEXT_CACHE: "1"}
    driver_kinds = ("NPU",)
    options_choose_hardware = False
    short_names: Mapping[str, str] = {
        FINALIZATION: "finalization",
        SHARED_MEMORY: "shared_memory",
        "offload_graph_io_quantization": "offload",
    }
    tuned_modes = MODES[:2]
    tuned_options: Mapping[str, Sequence[str]] = {
        FINALIZATION: ("3", "2"),
        "offload_graph_io_quantization": ("1",),
    }

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            numbers = {str(known.soc_model): name for name, known in SNAPDRAGONS.items()}
            chip = numbers.get(chip) or choose("chip", chip, SNAPDRAGONS)
        checked = self.validate_options(options)
        limit = SNAPDRAGONS[chip or DEFAULT_CHIP]
        # The compiler would plan for memory that the chip doesn't have, and say nothing.
        if int(checked.get("vtcm_mb", 0)) > limit.vtcm_mb:
            raise InputError(
                f"vtcm_mb is {checked['vtcm_mb']}, but the {limit.title} has {limit.vtcm_mb} MB."
            )
        return Target(backend="qnn", chip=chip, options=checked)

    def probed_as(self, target: Target) -> Target:
        return replace(
            target, options={k: v for k, v in target.options.items() if k == "backend_path"}
        )

    def examiner(self) -> Examiner:
        from npubench.backends.qnn.examine import QnnExamination
        from npubench.backends.qnn.probe import probe

        return Examiner(probe, QnnExamination)

    def completed_check(self, examination: Examination, check: Check) -> Check:
        from npubench.backends.qnn.examine import QnnExamination

        assert isinstance(examination, QnnExamination)
        return examination.completed(check)

    def try_options(self, target: Target, model: Path, feed: Feed, check: Check) -> Check:
        from npubench.backends.qnn.sharing_trial import try_shared_memory

        return try_shared_memory(target, model, feed, check)

    def estimator(self) -> Estimator:
        from npubench.backends.qnn.estimates import basis

        return basis

    def loader(self) -> Loader:
        from npubench.backends.qnn import session

        return session

    def program_files(self, target: Target) -> Mapping[str, bytes]:
        from npubench.backends import tiny

        module = Path(__file__).with_name("shipped.py")
        return {"npu.py": module.read_bytes(), "probe.onnx": tiny.EIGHT_BIT.serialized()}
