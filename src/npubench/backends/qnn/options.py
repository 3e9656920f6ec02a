"""The modes and options of Qualcomm's NPU."""

from npubench.backends.options import Options, Rule, count, library, one_of, refused, switch
from npubench.backends.qnn.chips import DEFAULT_CHIP, FITTED_TO, SNAPDRAGONS
from npubench.errors import InputError
from npubench.specs import Target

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
# Our own option: compile once, and load the compiled graph from then on.
CONTEXT_CACHE = "context_cache"
SHARED_MEMORY = "enable_htp_shared_memory_allocator"
FINALIZATION = "htp_graph_finalization_optimization_mode"
_OFFLOAD = "offload_graph_io_quantization"
_BLOCKS = "enable_block_quant_weight_optimization"

_RULES: dict[str, Rule] = {
    _OFFLOAD: switch,
    FINALIZATION: one_of("0", "1", "2", "3"),
    SHARED_MEMORY: switch,
    _BLOCKS: switch,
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


def _within_memory(target: Target) -> Target:
    chip, asked = SNAPDRAGONS[target.chip or DEFAULT_CHIP], int(target.options.get("vtcm_mb", 0))
    # The compiler would plan for memory that the chip doesn't have, and say nothing.
    if asked > chip.vtcm_mb:
        raise InputError(f"vtcm_mb is {asked}, but the {chip.title} has {chip.vtcm_mb} MB.")
    return target


def why_not_predicted(target: Target) -> str:
    usual = SNAPDRAGONS[FITTED_TO].vtcm_mb
    if "backend_path" in target.options:
        return "the compiler in backend_path has an unknown version"
    is_usual = int(target.options.get("vtcm_mb", usual)) == usual
    return "" if is_usual else f"only a vtcm_mb of {usual} was validated"


OPTIONS = Options(
    _RULES,
    _within_memory,
    # The provider's own default moves the conversions of float inputs and outputs to the CPU.
    defaults={_OFFLOAD: "0"},
    # The provider's own default is 2. Qualcomm publishes its times for 3.
    best={FINALIZATION: "3"},
    loading={CONTEXT_CACHE: "1"},
    # Without the first, blocks run in fp16. Without the second, many rows read the weights twice.
    for_blocks={_BLOCKS: "1", FINALIZATION: "3"},
    generating={FINALIZATION: "3"},
    # Otherwise the NPU copies the whole cache for every token.
    generating_on_hardware={SHARED_MEMORY: "1"},
    tuned={FINALIZATION: ("3",), _OFFLOAD: ("1",)},
    for_hardware=(_OFFLOAD,),
    short_names={FINALIZATION: "finalization", SHARED_MEMORY: "shared_memory", _OFFLOAD: "offload"},
    phrases={
        **{f"finalization={level}": f"compiler optimization level {level}" for level in "0123"},
        "finalization=default": "the compiler's usual optimization level",
        "offload=1": "inputs and outputs converted on the CPU",
        **dict.fromkeys(
            ("offload=0", "offload=default"), "inputs and outputs converted on the NPU"
        ),
    },
    probed=("backend_path",),
    choose_hardware=False,
)
