"""The flags that describe a workload, which the commands share."""

import contextlib
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from npubench.backends.catalog import BACKENDS, USUAL_NPU, working
from npubench.console import say
from npubench.errors import InputError, choose, unknown
from npubench.models.workloads.catalog import OPERATOR, WORKLOADS
from npubench.paths import HUB_PREFIX, names_function
from npubench.specs import SHIPPING_SNR_DB, TUNING_TASK_SNR_DB, Gate
from npubench.tasks import LEAST_AGREEMENT, NO_TASK, TASKS

Words = list[str] | None


def repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Dims = Annotated[
    Words,
    repeated("--dim", "NAME=N", "A symbolic dimension, or a workload's parameter."),
]
Shapes = Annotated[
    Words, repeated("--shape", "INPUT=1x3x224x224", "Replace an input's whole shape.")
]
Types = Annotated[Words, repeated("--type", "INPUT=TYPE", "Take an input in another element type.")]
Outputs = Annotated[Words, repeated("--outputs", "A,B", "Keep only these tensors as outputs.")]
Pins = Annotated[Words, repeated("--pin", "INPUT=VALUE", "Make an input a constant.")]
Bounds = Annotated[
    Words, repeated("--bound", "TENSOR=1x256", "Fix the shape of a tensor that the data sizes.")
]
After = Annotated[Words, repeated("--after", "A,B", "Keep only the part after these tensors.")]
Reference = Annotated[
    str | None,
    typer.Option(metavar="FLOAT.onnx", help="Judge a quantized or compiled model by this one."),
]
Inputs = Annotated[
    Words,
    repeated(
        "--inputs",
        "PATH",
        "Test inputs: a folder of images or sounds, .txt, .csv, .jsonl, .npz or .npy.",
    ),
]
Calibration = Annotated[Words, repeated("--calibration", "PATH", "Inputs to quantize by.")]
Processor = Annotated[
    str | None,
    typer.Option(
        metavar="REPOSITORY|FILE.py:NAME", help="What prepares raw inputs. [default: the model's]"
    ),
]
Task = Annotated[
    str | None,
    typer.Option(help=f"What to score raw inputs on: {', '.join(TASKS)} or {NO_TASK}."),
]
MinSnr = Annotated[
    float | None,
    typer.Option(
        help=f"The gate: the least signal to error. [default: {SHIPPING_SNR_DB:g} for your own "
        f"model; {Gate.min_snr_db:g} for a generated one, or beside another gate or a task; "
        f"{TUNING_TASK_SNR_DB:g} for a task in tune]"
    ),
]
MinCosine = Annotated[float | None, typer.Option(help="Gate on the mean cosine too.")]
MinTop1 = Annotated[float | None, typer.Option(help="Gate on top-1 agreement too, from 0 to 1.")]
MinTop5 = Annotated[float | None, typer.Option(help="Gate on top-5 agreement too.")]
MinExact = Annotated[float | None, typer.Option(help="Gate on equal integers and booleans.")]
Function = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your own measure of the answers.")
]
MinScore = Annotated[
    float | None, typer.Option(help="Gate on that measure, or on the task's score.")
]
MinAgreement = Annotated[
    float | None,
    typer.Option(
        help="The task's gate: the least share of answers that agree with the float model's, "
        f"near ties included. [default: {LEAST_AGREEMENT:g}]"
    ),
]
DeviceSamples = Annotated[
    int | None,
    typer.Option(min=1, help="How many of a task's samples an emulator runs. [default: up to 8]"),
]
PublishSamples = Annotated[
    bool,
    typer.Option("--publish-samples", help="Put the samples that differ in the report's folder."),
]
MaxSamples = Annotated[
    int | None, typer.Option(min=1, help="Use only this many test samples. [default: all]")
]
Modes = Annotated[Words, repeated("--mode", "MODE", "Each goes to the devices that have it.")]
Rounds = Annotated[int | None, typer.Option(min=1, help="Fresh processes per cell.")]
Name = Annotated[str | None, typer.Option("--name", help="The folder under results/.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try stored failures again.")]


def listed(values: Words) -> list[str]:
    """A flag may be repeated, or hold several values with commas between them."""
    return [item.strip() for value in values or () for item in value.split(",")]


def pairs(flag: str, values: Words, separators: str = ",") -> dict[str, list[str]]:
    by_name: dict[str, list[str]] = {}
    for value in values or ():
        name, _, items = value.rpartition("=")
        if not name or not items:
            raise InputError(f"{flag} takes NAME=VALUE, not '{value}'.")
        by_name.setdefault(name, []).extend(re.split(f"[{separators}]", items))
    return by_name


def edits(
    shapes: Words, types: Words, outputs: Words, pins: Words, bounds: Words, after: Words
) -> dict[str, Any]:
    """The keys of a sweep that change a user's file."""
    return {
        "shapes": pairs("--shape", shapes, "x,"),
        "types": {name: values[-1] for name, values in pairs("--type", types).items()},
        "outputs": listed(outputs),
        "pin": pairs("--pin", pins),
        "bound": pairs("--bound", bounds, "x,"),
        "after": listed(after),
    }


def accuracy(context: typer.Context, sweeps: list[dict[str, Any]]) -> dict[str, Any]:
    """A study's `accuracy`, from the command's flags of the same names."""
    from npubench.planning.sources import find_data
    from npubench.planning.sweep_files import takes_raw
    from npubench.worker.raw.items import is_raw

    others = "function", "max_samples", "device_samples"
    given = {key: context.params[key] for key in (*vars(Gate()), *others)}
    # Planning knows whether raw data has a task, and so which gate it needs.
    with contextlib.suppress(InputError):
        sweep = sweeps[-1]
        raw = takes_raw(sweep.get("model", ()), sweep.get("processor"), None)
        if any(
            is_raw(p) for text in sweep.get("inputs") or () for p in find_data(text, None, raw=raw)
        ):
            return given
    # That one judges only whole numbers, so the other outputs still need the default.
    gates = (given[key] for key in vars(Gate()) if key != "min_exact_agreement")
    # A single operator is judged as in `npubench run operators`.
    is_strict = ("model" in own or OPERATOR in map(str.lower, own["workload"]) for own in sweeps)
    if all(least is None for least in gates) and any(is_strict):
        given["min_snr_db"] = SHIPPING_SNR_DB
    return given


def device(text: str) -> tuple[str, str | None]:
    """The backend and the chip in `qnn:8gen3`. `npu` is the default study's name for `qnn`."""
    backend, _, chip = text.partition(":")
    backend = USUAL_NPU if backend.lower() == "npu" else backend
    return choose("device", backend, BACKENDS), chip or None


def usual_npu() -> str:
    """The default, which is the same on every machine. The owner of another NPU is told so."""
    from npubench.hardware.machine import processor

    for backend in working():
        if backend.vendor and (own := backend.vendor.processors) and re.search(own, processor()):
            say(f"To use this machine's own NPU, add `--device {backend.name}`.")
    return USUAL_NPU


def devices(names: list[str], modes: list[str], threads: list[str]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for name in dict.fromkeys(names):
        backend, chip = device(name)
        entries.append({"name": name, "backend": backend, "chip": chip, "modes": []})
    for mode in [*modes, *(f"threads_{count}" for count in threads)]:
        errors = []
        for entry in entries:
            try:
                entry["modes"].append(BACKENDS[entry["backend"]].modes.validate(mode))
            except InputError as error:
                errors.append(f"{entry['backend']}: {error}")
        if len(errors) == len(entries):
            raise InputError(" ".join(errors))
    return entries


def is_workload(model: str) -> bool:
    """Whether an argument names a generated workload. A file of that name comes first."""
    if names_function(model):
        return True
    if Path(model).is_file() or not re.fullmatch(r"[\w-]+", model):
        return False
    if model.lower() not in WORKLOADS and not Path(model).is_dir():
        raise InputError(
            f"there is no such file, and it is an {unknown('workload', model, WORKLOADS)}"
        )
    return model.lower() in WORKLOADS


def sweeps(
    models: list[str], dims: Words, inputs: Words, calibration: Words, for_files: dict[str, Any]
) -> list[dict[str, Any]]:
    """One sweep for the generated workloads among `models`, and one for the files."""
    generated = [model for model in models if is_workload(model)]
    files = [model for model in models if model not in generated]
    common = {
        "params": pairs("--dim", dims),
        "inputs": inputs,
        "calibration": calibration,
    }
    made = [
        {key: names, **common}
        for key, names in (("workload", generated), ("model", files))
        if names
    ]
    made[-1] |= for_files
    return made


def folder_name(command: str, models: list[str]) -> str:
    first = models[0]
    stem = first.split("/")[3:4] if first.startswith(HUB_PREFIX) else [Path(first).absolute().stem]
    words = re.findall(r"\w+", " ".join(stem) if len(models) == 1 else "")
    return "-".join([command, *words])[:40].rstrip("-")
