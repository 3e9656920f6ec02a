"""The keys of a study file, with their types and defaults."""

import contextlib
import itertools
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from npubench.config.document import Document, Key
from npubench.config.limits import MOST_ROUNDS
from npubench.errors import unknown
from npubench.kinds import KINDS, LANGUAGE_MODEL, SINGLE_RUN, Kind
from npubench.specs import (
    ALL_SAMPLES,
    DEFAULT_SEED,
    Gate,
    Metering,
    Sampling,
    WorkloadSpec,
)
from npubench.tasks import LEAST_AGREEMENT

_LONGEST_S = 7 * 24 * 3600


def _whole(value: Any) -> Any:
    """Accept a power of ten as a whole number, as in `macs: 3.4e9`."""
    power = isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?(\d|1[0-7])", value)
    return float(value) if power else value


def _switched(value: Any) -> Any:
    """`true` for a section with its defaults, and `false` for none."""
    if isinstance(value, str):
        with contextlib.suppress(ValidationError):
            return {} if TypeAdapter(bool).validate_python(value) else None
    return value


def _nested(value: Any) -> Any:
    """A plain list is one value. A list that holds lists is an axis."""
    listed = value if isinstance(value, list) else [value]
    axis = listed if any(isinstance(item, list) for item in listed) else [listed]
    return [item if isinstance(item, list) else [item] for item in axis]


def _key(about: str, default: Any = None) -> Any:
    return Field(default, description=about)


T = TypeVar("T")
# One value or several.
Axis = Annotated[
    list[T], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list) else [v])
]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Size = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=_LONGEST_S)]
Text = Annotated[str, Field(min_length=1)]
Operators = Annotated[list[list[Text]], BeforeValidator(_nested)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded: dict[str, Any] = {}
        for key, value in given.items():
            if (name := key.strip().lower()) in folded:
                raise ValueError(f"'{key}' is given twice. Keep one.")
            folded[name] = value
        return folded


class Step(Section):
    label: str = _key("What the report calls this step.", ...)
    scheme: str | None = _key("The scheme from this step on.")
    rewrites: str | None = _key("The rewrites from this step on, joined by +.")
    mode: str | None = _key("The mode from this step on.")
    params: dict[str, str] = _key("Parameters that change at this step.", {})
    options: dict[str, str] = _key("Options that change at this step.", {})


class Sweep(Section):
    workload: Axis[str] | None = _key("Generated workloads: names, or FILE.py:NAME.")
    model: Axis[str] | None = _key(
        "Your own files, folders or globs, hf://owner/repo, or hf://owner/repo/file."
    )
    llm: Axis[Text] | None = _key("Language models: folders, hf://owner/repo, or by name.")
    params: dict[str, Axis[str]] = _key(
        "Sizes, or a model's symbolic dimensions. Those left out are taken from `inputs`.", {}
    )
    schemes: Axis[str] | None = _key(
        "Presets, names from the top-level `schemes`, or FILE.py:NAME. "
        "By default fp32, or as_is for a `model`."
    )
    rewrites: Axis[str] | None = _key(
        "Changes to the graph: names, FILE.py:NAME or none. Join several with +."
    )
    devices: Axis[str] | None = _key("Names from `devices`. By default all.")
    modes: Axis[str] | None = _key("Replace the devices' modes for this sweep.")
    options: dict[str, Axis[str]] = _key("Replace some of the devices' options.", {})
    scenarios: Axis[str] | None = _key("How the model is called. By default back_to_back.")
    ladder: Axis[Step] | None = _key("One cell, changed a step at a time.")
    shapes: dict[str, Axis[Size]] = _key(
        "Replace inputs' shapes, as {image: [1, 3, 224, 224]}.", {}
    )
    types: dict[str, str] = _key("Replace inputs' element types, as {ids: int32}.", {})
    outputs: Axis[Text] | None = _key("Keep only these tensors of a model as its outputs.")
    pin: dict[str, Axis[Text]] = _key("Make inputs constants, as {use_cache: true}.", {})
    bound: dict[str, Axis[Count]] = _key(
        "Fix the shapes of inner tensors that the data sizes, as {frames: 256, found: [1, 64]}.", {}
    )
    after: Axis[Text] | None = _key("Keep only the part of a model that follows these tensors.")
    reference: Text | None = _key(
        "The float model that gives the right answers. By default the model itself."
    )
    inputs: Axis[str] | None = _key(
        "Test inputs: a folder of images or sounds, a .txt, .csv or .jsonl file, or arrays in "
        ".npz or .npy files. By default they are random."
    )
    calibration: Axis[str] | None = _key(
        "Inputs to quantize by. By default the test inputs, or a quarter of raw ones."
    )
    processor: Text | None = _key(
        "What prepares raw inputs: hf://owner/repo, a folder of one, or FILE.py:NAME. "
        "By default the model's own."
    )
    task: Text | None = _key("What raw inputs are scored on, or none. By default the model's own.")
    split: Literal["search", "held_out"] | None = _key(
        "Divide the test inputs in two, and judge on this half. Only the search half calibrates "
        "and chooses layers."
    )
    winner: bool | None = _key(
        "Lead the report with this sweep's first cell, against the study's first. `tune` sets it."
    )
    seed: Annotated[int, Field(ge=0)] = _key("For generated inputs and weights.", DEFAULT_SEED)
    compile_only: bool | None = _key("Compile this sweep's models, and run none of them.")
    predict_only: bool | None = _key("Predict this sweep's language models, and build none.")

    @property
    def kind(self) -> Kind:
        named = (kind for kind in KINDS if any(getattr(self, key) for key in kind.sweep_keys))
        return next(named, SINGLE_RUN)


class SchemeEntry(Section):
    name: Text = _key("What the sweeps call it.", ...)
    base: str = _key("The preset that gives the fields which are left out.", "u8")
    activations: Axis[str] | None = _key("The type of the values that the model computes.")
    weights: Axis[str] | None = _key("The type of the products' weights.")
    per_channel: Axis[bool] | None = _key("A scale for each output channel of the weights.")
    block_size: Axis[Count] | None = _key(
        "A scale for this many weights, with fp32 activations, or with u16 ones and s4 weights."
    )
    symmetric: Axis[bool] | None = _key("Centre every range on zero, as TensorRT needs.")
    calibration_method: Axis[str] | None = _key("How the activations' ranges are found.")
    edges: Axis[str] | None = _key("Whether the inputs and outputs are float or integer.")
    wider: Operators | None = _key("Operator types or names that get more bits, or auto.")
    keep_float: Operators | None = _key("Operator types or names that stay in float.")
    equalize: Axis[bool] | None = _key("Even out the channels between layers that a Relu joins.")
    bias_correction: Axis[bool] | None = _key("Take the weights' mean error off each bias.")
    headroom: Axis[Annotated[float, Field(ge=1, le=256)]] | None = _key(
        "Widen the calibrated range of each 16-bit activation by this factor."
    )
    narrow_embeddings: Axis[bool] | None = _key(
        "Keep large embedding tables in 8 bits, with a scale for each row."
    )
    rounding: Axis[str] | None = _key(
        "How weights are rounded. By default nearest, but gptq for a language model's 4 bits."
    )
    wider_share: Axis[Annotated[float, Field(ge=0, le=1)]] | None = _key(
        "For a language model: the share of its layers' weights that stay in 8 bits."
    )


class DeviceEntry(Section):
    name: Text | None = _key(
        "By default the backend's. Devices with different names are timed separately."
    )
    backend: str = _key("The runtime or compiler.", ...)
    chip: Axis[str] | None = _key(
        "The chip to compile for, where there is no real one. A list is an axis."
    )
    modes: Axis[str] | None = _key("Performance modes, or a CPU's threads and cores.")
    options: dict[str, Axis[str]] = _key("The backend's own options. A list is an axis.", {})
    peak_gops: dict[str, Positive] = _key(
        "Peaks by precision, as {fp32: 1300}, to fill peak_pct. By default the chip's.", {}
    )
    python: Text | None = _key("The interpreter that its workers run in.")
    versions: dict[str, Axis[str]] | None = _key(
        "Releases of the backend's packages, each installed in an environment of its own, as "
        "{onnxruntime: [1.31.0, 1.32.0]}. A list is an axis."
    )
    ssh: Text | None = _key("The machine that it is on, as ssh names it.")
    ssh_options: Axis[str] | None = _key("More arguments for ssh, such as [-p, 2222].")
    folder: Text | None = _key("Where that machine keeps what is sent to it.")


class ImportEntry(Section):
    file: str | None = _key("A profile or log that `npubench explain` reads.")
    source: str | None = _key("Who published the figure.")
    workload: str | None = _key("The workload that was run.")
    params: dict[str, str] = _key("Its parameters.", {})
    device: str | None = _key("What it ran on.")
    chip: str | None = _key("The chip, if it ran on an NPU. Its peak is then known.")
    scheme: str | None = _key("Its numeric form.")
    latency_ms: Positive | None = _key("The published time.")
    macs: Count | None = _key("Multiply-adds in one run.")
    mae: Annotated[float, Field(ge=0)] | None = _key("The published mean absolute error.")
    accelerator_ms: Positive | None = _key("The part of that time which a profile has on the chip.")
    cycles: dict[Text, Size] | None = _key(
        "That profile's cycles by operator type, with Input and Output for moving those."
    )
    likely_cause: str | None = _key("What may explain the time. The report calls it unproved.")
    how_to_check: str | None = _key("How a reader can settle that.")


class Timing(Section):
    rounds: Annotated[Count, Field(le=MOST_ROUNDS)] = _key(
        "Fresh processes for each cell. One gives no interval.", 5
    )
    warmup: Annotated[int, Field(ge=0)] | None = _key(
        "A fixed number of warm-up runs, in place of a warm-up until times settle."
    )
    iterations: Count | None = _key("A fixed number of timed runs in a round.")
    seconds: Seconds | None = _key("A fixed length of sampling in a round.")
    max_warmup_seconds: Seconds = _key("The bound on a warm-up.", Sampling.max_warmup_seconds)
    noise_pct: Positive = _key("A round ends when its median is this steady.", Sampling.noise_pct)
    min_seconds: Seconds = _key("The least sampling in a round.", Sampling.min_seconds)
    max_seconds: Seconds = _key(
        "The most sampling in a round. It wins over min_seconds.", Sampling.max_seconds
    )
    turns: bool = _key("Whether a workload's CPU cells alternate in time slices.", Sampling.turns)
    same_within_pct: Positive = _key("In a verdict, a smaller difference counts as none.", 3.0)


class EnergySection(Section):
    seconds: Seconds = _key("How long each cell runs.", Metering.seconds)
    idle_seconds: Seconds = _key("How long idle power is watched.", Metering.idle_seconds)
    rail: str | None = _key("The sensor. By default the widest.")


class PartsSection(Section):
    seconds: Seconds = _key("For each model. No new cut is tried after this time.", 60.0)


class AdviceSection(Section):
    seconds: Seconds | None = _key(
        "For each faulty model. By default 45, or 0.45 for each MB up to limits.timeout_s."
    )


class AccuracySection(Section):
    # Above 0, which is what a constant answer scores at best.
    min_snr_db: Positive = _key("A cell with less signal to error is inaccurate.", Gate.min_snr_db)
    min_cosine: Share | None = _key("The least mean cosine, per vector along the last axis.")
    min_top1_agreement: Share | None = _key("The least share of vectors with the same argmax.")
    min_top5_agreement: Share | None = _key("The same, with the argmax among the top five.")
    min_exact_agreement: Share | None = _key("The least share of equal integers and booleans.")
    function: Text | None = _key("Your own measure, as FILE.py:NAME. It fills the column `score`.")
    min_score: float | None = _key("The least mean of that function, or the least task score.")
    min_agreement: Share | None = _key(
        "The least share of a task's answers that are the float model's, or differ by a near "
        f"tie. By default {LEAST_AGREEMENT:g}."
    )
    device_samples: Count | None = _key(
        "How many of a task's samples an emulator runs. By default up to 8, by the model's size."
    )
    max_samples: Count | None = _key(
        "Use only this many test samples. "
        f"By default all, or {LANGUAGE_MODEL.default_samples} passages for `llm`."
    )


class Limits(Section):
    timeout_s: Positive = _key(
        "Seconds for any one build, check or round. In a build they start again with each sample.",
        300.0,
    )


class FigureEntry(Section):
    name: str | None = _key("The name of its files. By default from its columns.")
    title: str | None = _key("By default from its columns and workloads.")
    x: str = _key("A column of summary.csv, or a parameter.", ...)
    y: str = _key("A column of summary.csv that holds numbers.", ...)
    hue: str | None = _key("The column that colours the marks.")
    facets: Axis[str] | None = _key("Columns whose values get a panel each.")
    filter: dict[str, Axis[str]] = _key("Keep only these cells, as {scheme: [u8, s8]}.", {})
    x_label: str | None = _key("By default the column's name in words, with its unit.")
    y_label: str | None = _key("Likewise. Sizes in bytes are drawn in MB.")
    log_x: bool = _key("A logarithmic x axis.", False)
    log_y: bool = _key("A logarithmic y axis.", False)


class Report(Section):
    title: str | None = _key("The report's heading. By default its workloads and devices.")
    width_in: Annotated[float, Field(ge=3, le=30)] = _key(
        "The width of every figure, in inches.", 9.5
    )
    height_scale: Annotated[float, Field(ge=0.5, le=4)] = _key(
        "Makes figures taller or flatter.", 1.0
    )
    font: str = _key("A font on this machine, or serif, sans-serif or monospace.", "DejaVu Sans")
    font_size: Annotated[float, Field(ge=4, le=30)] = _key(
        "The size of the figures' text, in points.", 10.0
    )
    theme: str = _key("whitegrid, white, ticks or darkgrid.", "whitegrid")
    formats: Axis[str] = _key(
        "Any of png, svg and pdf. With pdf alone, the report gets PNGs too.", ["png", "svg", "pdf"]
    )
    dpi: Annotated[int, Field(ge=30, le=600)] = _key("The resolution of the PNGs.", 150)
    figures: Axis[FigureEntry] | None = _key("More figures, from the summary's columns.")
    names: bool = _key("Keep host names and absolute paths in the outputs.", False)
    samples: bool = _key("Put the raw samples whose answers differ among the outputs.", False)


class Config(Section):
    name: str | None = _key("Outputs go to results/NAME. By default the file's name.")
    kind: Literal["comparison", "search", "operators"] = _key(
        "With `search`, as `tune` writes, the report is about the best set-up and not all of them. "
        "With `operators`, it is about which operators each device takes.",
        "comparison",
    )
    sweeps: Axis[Sweep] = _key("What to run. Every list is an axis.", ...)
    schemes: Axis[SchemeEntry] | None = _key("Your own numeric forms. Every list is an axis.")
    devices: Axis[DeviceEntry] = _key(
        "Where to run it. By default a `cpu`, and an `npu` with the backend qnn.",
        [DeviceEntry(name="cpu", backend="cpu"), DeviceEntry(name="npu", backend="qnn")],
    )
    python: Text | None = _key("The interpreter for this machine's devices that name none.")
    imported: Axis[ImportEntry] | None = _key("Results from elsewhere, to show beside these.")
    baseline: str | None = _key(
        "The device that the others are compared with. By default the first CPU."
    )
    timing: Timing = _key("How cells are timed.", Timing())
    energy: Annotated[EnergySection | None, BeforeValidator(_switched)] = _key(
        "Measure energy: true, or these keys."
    )
    accuracy: AccuracySection = _key("The error gate.", AccuracySection())
    limits: Limits = _key("When to give up on a step.", Limits())
    report: Report = _key("How the outputs look. A change here measures nothing.", Report())
    compile_only: bool = _key(
        "Compile for each device, and run nothing on it. The rows are `unchecked`.", False
    )
    predict_only: bool = _key("Predict language models from their configs, and build none.", False)
    parts: Annotated[PartsSection | None, BeforeValidator(_switched)] = _key(
        "Estimate each model by part of its graph: true, or these keys."
    )
    advice: Annotated[AdviceSection | None, BeforeValidator(_switched)] = _key(
        "Try remedies on the cells that fail, fall back or are wrong: true, or these keys."
    )
    strict: bool = _key(
        "Exit with status 1 if a cell failed. Not if you ask Snakemake for one output only.", False
    )
    retry_failed: bool = _key("Run stored failures again.", False)

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.timing.model_dump(exclude={"rounds", "same_within_pct"}))

    @property
    def gate(self) -> Gate:
        return Gate(**self.accuracy.model_dump(include=set(vars(Gate()))))

    @property
    def metering(self) -> Metering | None:
        return Metering(**self.energy.model_dump()) if self.energy else None

    @property
    def parts_s(self) -> float:
        return self.parts.seconds if self.parts else 0

    def most_samples(self, spec: WorkloadSpec) -> int:
        return self.accuracy.max_samples or spec.kind.default_samples or ALL_SAMPLES


def points(axes: Mapping[str, Sequence[T]]) -> Iterator[dict[str, T]]:
    """Every combination of one value from each axis."""
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def parse_config(document: Document) -> Config:
    try:
        return Config.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        # A command's flags have no line to point at, so the message itself names the setting.
        names = [name for name in first["loc"] if isinstance(name, str)]
        subject = f"{names[-1]} " if names and not document.places else ""
        raise document.error(first["loc"], _message(first, subject)) from error


def _message(details: ErrorDetails, subject: str) -> str:
    key = details["loc"]
    match details["type"]:
        case "extra_forbidden":
            return unknown("key", str(key[-1]), _section_at(key[:-1]).model_fields)
        case "missing":
            return f"'{key[-1]}' is missing. Add it."
        case "value_error":
            return str(details["ctx"]["error"])
        case "too_short":
            return "the list is empty. Give at least one value."
        case "model_type" | "dict_type":
            return f"{subject}must hold `key: value` pairs, not '{details['input']}'."
        case "string_type":
            return f"{subject}must be a single value."
    rule = details["msg"].split(", unable")[0].replace("should", "must").replace("Input ", subject)
    return f"{rule}, not '{details['input']}'."


def section_in(annotation: Any) -> Any:
    """The section that a field holds, alone or in a list. None if it holds plain values."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, typing.get_args(annotation))), None)


def _section_at(key: Key) -> type[Section]:
    section: type[Section] = Config
    for name in (name for name in key if isinstance(name, str)):
        section = section_in(section.model_fields[name].annotation)
    return section
