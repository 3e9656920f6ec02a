"""Qualcomm's NPU through the onnxruntime-qnn plugin: the chip, or its compiler and emulator."""

from pathlib import Path

from npubench.backends.backend import Backend, Formats, Hardware, Shipping
from npubench.backends.options import Modes
from npubench.backends.qnn import kernels, options
from npubench.backends.qnn.chips import DEFAULT_CHIP, SNAPDRAGONS
from npubench.backends.vendor import Predictor, TokenRates, UsualSpeed, Vendor
from npubench.function import Function
from npubench.specs import Rules

PREDICTOR = Predictor(
    folder=Path(__file__).with_name("calibrated"),
    publisher="Qualcomm",
    source="qai-hub-models (BSD-3-Clause)",
    mode="burst",
    compiled_with="the compiler's highest optimization level",
    faster_options={options.FINALIZATION: "3", options.SHARED_MEMORY: "1"},
    compiler="Qualcomm's compiler",
    compiler_cure="Install the onnxruntime-qnn of envs/pins.txt, or run the calibration again",
    objection=options.why_not_predicted,
    token_rates=TokenRates(
        publisher="Qualcomm",
        # With its QAIRT engine. Qualcomm also timed it with llama.cpp, on every unit.
        runtime="GenieX",
        # The same release has Genie's rates for 72 of GenieX's set-ups. GenieX's prefill is 1.2 to
        # 4.9 times as fast there, and its decode 0.3 to 2.4 times.
        caveat="The rates of Genie, Qualcomm's other runtime, differ by up to five times.",
        source="qai-hub-models 0.65.0",
    ),
)
_SELF_TESTS = {
    "The profile parses": "profile",
    "The compiler logs its memory traffic": "traffic",
    "A compile can be saved and loaded": "context_cache",
    "Shared memory works": "shared_memory",
    "The modes are accepted, and differ": "modes",
    "It compiles for the chip that predictions need": "estimate",
}
BACKEND = Backend(
    name="qnn",
    packages=("onnxruntime", "onnxruntime-qnn"),
    probe=Function(f"{__name__}.probe:probe"),
    examine=Function(f"{__name__}.examine:QnnExamination"),
    complete_check=Function(f"{__name__}.examine:QnnExamination.completed"),
    try_options=Function(f"{__name__}.sharing_trial:try_shared_memory"),
    load=Function(f"{__name__}.session:load"),
    hardware=Hardware(stand_in="Qualcomm's compiler and emulator", driver_kinds=("NPU",)),
    modes=Modes(options.MODES, tuned=2),
    options=options.OPTIONS,
    takes=Formats(precompiled_by=("QNN",)),
    shipping=Shipping(
        set_up=Function(f"{__name__}.session:program"),
        files=Function(f"{__name__}.winner:files"),
        precompile=Function(f"{__name__}.winner:precompile"),
        genai_stages=Function(f"{__name__}.genai:stages"),
        narrowed_types={"int64": "int32"},
    ),
    vendor=Vendor(
        chips=SNAPDRAGONS,
        default_chip=DEFAULT_CHIP,
        aliases={str(chip.soc_model): name for name, chip in SNAPDRAGONS.items()},
        # It multiplies 16 bits by 8 unsigned or 16 signed ones, and narrows others in silence.
        # These are the default rules, so it shares its models with the CPU, but for `replace_ops`.
        rules=Rules(
            narrow_live_operands=True,
            offsets_per_channel=False,
            fixed_scales=True,
            most_axes=5,
            native=kernels.NATIVE,
            refused_types=kernels.REFUSED_TYPES,
        ),
        tile=32,
        estimate=Function(f"{__name__}.estimates:basis"),
        # About the medians of calibrated/twins.csv. Its decoders wait for their weights.
        usual_speed=UsualSpeed(
            macs_per_ms={"fp16": 1.2e9, "int8": 4e9}, weight_bytes_per_ms=3e7, edge_bytes_per_ms=4e6
        ),
        predictor=PREDICTOR,
        self_tests={
            claim: Function(f"{__name__}.self_tests:{name}") for claim, name in _SELF_TESTS.items()
        },
    ),
)
