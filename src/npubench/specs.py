"""What a study asks for, once its configuration has been checked and expanded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.config.scenarios import BACK_TO_BACK
from npubench.kinds import KINDS, SINGLE_RUN, Kind

Value = int | str
# Each input's dimensions: a size, or a name. None where the file doesn't give even the rank.
Signature = Mapping[str, list[int | str] | None]

# The seed of usefulsensors/qc_npu_benchmark, so that the MatMul gets the same inputs as there.
DEFAULT_SEED = 7528840384
# The limit on test samples where a study sets none.
ALL_SAMPLES = 10**9
# A workload has at least this many if there are as many, so that lower limits share it.
FEW_SAMPLES = 8
# The default gate of `bench` and `tune` for a user's model. docs/accuracy.md says why.
# No scheme was seen between 14 and 23 dB, so it is the next round figure on the safe side.
SHIPPING_SNR_DB = 25.0
# `tune`'s default beside a task. A search keeps the roughest set-up that passes, and on some dozens
# of samples a broken one may give the same labels by luck. So the error must be small too.
TUNING_TASK_SNR_DB = 20.0
# The default gate of a language model that reads a text. docs/llm.md says why.
LEAST_TOKEN_AGREEMENT = 0.75


@dataclass(frozen=True, kw_only=True)
class UserFunction:
    """A function of the user's. It travels as text, since it may run on another machine."""

    file_name: str
    name: str
    source: str

    @property
    def title(self) -> str:
        return f"{self.file_name}:{self.name}"


@dataclass(frozen=True, kw_only=True)
class Processor:
    """What turns raw data into a model's inputs: a repository's own processor, or a function."""

    # Whether a sample is a text, an image or a sound.
    medium: str
    folder: Path | None = None
    function: UserFunction | None = None
    # The repository whose config names the model's classes. It may be another than `folder`.
    model: Path | None = None
    # How many arguments the function takes.
    arguments: int = 1
    # One of tasks.py's, by which the answers are scored.
    task: str | None = None
    # Of all the above, and of the folder's files.
    digest: str = ""


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """A language model's architecture. models/decoder/config.py reads it from a config.json."""

    layers: int
    width: int
    # Of the feed-forward network. With experts, of those that one token uses.
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    # Whether the head multiplies by the embedding table.
    tied: bool = False
    norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    rope_scaling: Mapping[str, float | str | tuple[float, ...]] = field(default_factory=dict)
    # The products that add a bias, and whether queries and keys have norms of their own.
    biased: tuple[str, ...] = ()
    qk_norm: bool = False
    first_token: int = 0
    longest_context: int | None = None
    # Its `model_type`, which also tells how the weights are named.
    family: str = ""
    # The layers that attend only to the last `window` tokens, and any rotary base of their own.
    local_layers: tuple[int, ...] = ()
    window: int | None = None
    local_rope_theta: float | None = None
    # How many of a head's values are rotated, if not all, and what they are multiplied by.
    rotary_size: int | None = None
    rope_gain: float = 1.0
    # Gemma's: GELU in place of SiLU, a norm after attention and after the feed-forward network,
    # the number whose root divides the scores, and the soft limits of scores and logits.
    gelu: bool = False
    post_norms: bool = False
    query_scalar: float | None = None
    score_cap: float | None = None
    logit_cap: float | None = None
    # The rest differs only for models that are predicted, and can't be built for this reason.
    why_not_built: str = ""
    # Whether the feed-forward network has three matrices, and not two.
    gated: bool = True
    # As `hidden`, but of the experts that a token leaves out.
    idle_hidden: int = 0
    # Whether it is the language model inside a model for images or sound.
    is_text_part: bool = False


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    """A generator with its parameters, or a user's file with its dimensions."""

    name: str
    file: Path | None = None
    revision: str | None = None
    params: Mapping[str, Value] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    calibration: tuple[Path, ...] = ()
    seed: int = DEFAULT_SEED
    # Whether half of the test samples are kept out of calibration and of every other choice.
    holds_out: bool = False
    # The tensors to keep as outputs, if not the file's own, and the inputs to make constants.
    outputs: tuple[str, ...] = ()
    pins: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Fixed shapes for inner tensors whose size the data decides.
    bounds: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # Only what is computed from these tensors is kept. The rest still computes its inputs.
    after: tuple[str, ...] = ()
    # The model that gives the right answers, if that is not `file` itself.
    reference: Path | None = None
    # Made when a scheme's model is built, so they are no part of the digest.
    rewrites: tuple[str, ...] = ()
    # The user's own functions: the one that generates it, and those among its rewrites.
    generator: UserFunction | None = None
    own_rewrites: tuple[UserFunction, ...] = ()
    # Set where `inputs` or `calibration` is raw data.
    processor: Processor | None = None
    # Set where `file` is npubench's export of a repository: its SNR against the original.
    export_snr_db: float | None = None
    # For a language model: its architecture, and its folder's files that are used. `file` is its
    # config.json, and `inputs` and `calibration` are texts.
    decoder: Decoder | None = None
    weights: tuple[Path, ...] = ()
    tokenizer: Path | None = None
    # Those that hold its chat template and its special tokens.
    chat_files: tuple[Path, ...] = ()
    # Set by planning: a hash of the float model and its inputs, the same on any machine.
    digest: str = ""

    @property
    def kind(self) -> Kind:
        return next((kind for kind in KINDS if getattr(self, kind.spec_field, None)), SINGLE_RUN)

    @property
    def cuts(self) -> list[object]:
        """All that cuts a user's model down, as keys hold it."""
        later = [self.bounds, self.after] if self.bounds or self.after else []
        return [self.outputs, self.pins, *later]

    @property
    def outline(self) -> "WorkloadSpec":
        """What running its stored model needs. It names no file, so it may go to any machine."""
        return WorkloadSpec(name=self.name, params=self.params, decoder=self.decoder)

    @property
    def files(self) -> list[Path]:
        single = filter(None, [self.file, self.reference, self.tokenizer])
        return [*single, *self.weights, *self.chat_files, *self.inputs, *self.calibration]


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """A numeric form. config/schema.py describes each field."""

    activations: str
    weights: str
    per_channel: bool = False
    block_size: int | None = None
    symmetric: bool = False
    calibration_method: str = "minmax"
    edges: str = "float"
    wider: tuple[str, ...] = ()
    keep_float: tuple[str, ...] = ()
    equalize: bool = False
    bias_correction: bool = False
    headroom: float = 1.0
    narrow_embeddings: bool = False
    # None leaves it to the workload: GPTQ for a language model's 4 bits, and otherwise nearest.
    rounding: str | None = None
    wider_share: float = 0.0
    # For a scheme that is the user's own function. Its types are then `as_is`.
    function: UserFunction | None = None


@dataclass(frozen=True, kw_only=True)
class Target:
    """The settings of a device that can change a result."""

    backend: str
    chip: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    # True for real hardware, False for an emulator; a probe of the machine decides.
    silicon: bool = False

    def without(self, names: Collection[str]) -> "Target":
        """The same, less these options."""
        return replace(self, options={k: v for k, v in self.options.items() if k not in names})

    def with_defaults(self, options: Mapping[str, str]) -> "Target":
        return replace(self, options={**options, **self.options})


@dataclass(frozen=True, kw_only=True)
class Host:
    """Where a device's workers run. By default on this machine, in this Python."""

    python: str | None = None
    ssh: str | None = None
    ssh_options: tuple[str, ...] = ()
    # On the other machine, for the files that are sent there.
    folder: str = "~/.cache/npubench"


HERE = Host()


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a model must be made for a device. Keys hold what differs, so no default may change."""

    # For schemes with integer activations. These two overrule the scheme's own types.
    signed_only: bool = False
    symmetric_only: bool = False
    # Whether a MatMul's live second operand gets 8 bits, unless the scheme's weights have 16.
    narrow_live_operands: bool = True
    # Whether weights with a scale per channel may have offsets too.
    offsets_per_channel: bool = False
    # Whether a 16-bit Sigmoid or Tanh gets a fixed scale, and a 16-bit Log a least one.
    fixed_scales: bool = True
    # Whether the floats that a Cast makes of wide integers, such as a mask, may get 8 bits.
    quantizes_casts: bool = True
    # The highest rank that `lower_rank` leaves.
    most_axes: int = 5
    # The operators that `replace_ops` replaces. None is all that it has equivalents for.
    refused: tuple[str, ...] | None = None
    # Where that is None: the operators that the standard defines as functions, but that the device
    # has kernels for. `replace_ops` writes out all others.
    native: tuple[str, ...] = (
        *("Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "PRelu", "Relu"),
        *("Softmax", "LogSoftmax", "Softplus", "GreaterOrEqual", "LessOrEqual", "ReduceL2"),
        *("LayerNormalization", "GroupNormalization", "RMSNormalization"),
        *("DepthToSpace", "SpaceToDepth", "DynamicQuantizeLinear"),
    )
    # As in `Equal:bool`. `replace_ops` runs these in int32. None is all that it can, but int64.
    refused_types: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a cell keeps of its backend, so that its results can be read where that is missing."""

    # The distributions whose version can change a result.
    packages: tuple[str, ...] = ()
    # What answers for the hardware where there is none, as in "npu used ...".
    stand_in: str = "a stand-in"
    # True where a mode is a choice of the compiler's, so that each mode has its own check.
    compiles_each_mode: bool = False
    # Matrix sizes that are no multiple of this waste part of the accelerator.
    tile: int | None = None
    # The options that change how a model is loaded, and not what is compiled.
    loading_options: tuple[str, ...] = ()
    rules: Rules = Rules()


@dataclass(frozen=True, kw_only=True)
class Device:
    name: str
    # The study's own name for it, which the combinations of its settings share.
    family: str = ""
    # What its name adds to that, as in `vtcm=4`.
    settings: str = ""
    target: Target
    host: Host = HERE
    # The releases of its backend's packages, if the study names any.
    versions: Mapping[str, str] = field(default_factory=dict)
    # What the accelerator is called in "NPU operators = 4"; None for the CPU itself.
    accelerator: str | None = None
    # True for the CPU itself, and where the "accelerator" is a library for it.
    on_cpu: bool = False
    peak_gops: Mapping[str, float] = field(default_factory=dict)
    traits: Traits = Traits()

    @property
    def kind(self) -> str:
        return self.accelerator or "CPU"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How one round times a cell. The first three, where given, replace what adapts."""

    warmup: int | None = None
    iterations: int | None = None
    seconds: float | None = None
    max_warmup_seconds: float = 0.25
    noise_pct: float = 0.5
    min_seconds: float = 0.25
    max_seconds: float = 1.0
    turns: bool = True


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The least that a cell must reach in each measure. None leaves a measure out."""

    min_snr_db: float = 10.0
    min_cosine: float | None = None
    min_top1_agreement: float | None = None
    min_top5_agreement: float | None = None
    min_exact_agreement: float | None = None
    min_score: float | None = None
    min_agreement: float | None = None

    def limits(self) -> dict[str, float]:
        """By measure, those that are set beside the SNR."""
        given = ((name.removeprefix("min_"), least) for name, least in vars(self).items())
        return {name: least for name, least in given if least is not None and name != "snr_db"}


@dataclass(frozen=True, kw_only=True)
class Metering:
    """How a cell's energy is measured."""

    seconds: float = 20.0
    idle_seconds: float = 5.0
    rail: str | None = None


@dataclass(frozen=True, kw_only=True)
class Cell:
    workload: WorkloadSpec
    scheme: str
    # Only for a scheme that the study itself defines.
    definition: Scheme | None = None
    device: Device
    # None where modes have no meaning: on an emulator, or on a device that is not there.
    mode: str | None
    # None where nothing is timed.
    scenario: str | None = BACK_TO_BACK
