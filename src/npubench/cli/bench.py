"""`npubench bench`: a study from the command line."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from npubench.backends.catalog import BACKENDS
from npubench.cli import flags
from npubench.cli.flags import listed, repeated
from npubench.cli.study import run_snakemake
from npubench.errors import InputError
from npubench.study.sources import HUB_PREFIX

Words = list[str] | None
# Shorter rounds than a study's, since someone is waiting at the terminal.
_SECONDS = 0.1


def bench(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="ONNX files, folders, globs, hf://owner/repo/file, or workloads by name.",
        ),
    ],
    device: Annotated[Words, repeated("--device", "BACKEND[:CHIP]", "[default: cpu,qnn]")] = None,
    scheme: Annotated[Words, repeated("--scheme", "SCHEME", "[default: as_is]")] = None,
    mode: Annotated[
        Words, repeated("--mode", "MODE", "Each goes to the devices that have it.")
    ] = None,
    dim: flags.Dims = None,
    shape: flags.Shapes = None,
    dtype: flags.Types = None,
    inputs: Annotated[Words, repeated("--inputs", "FILE", "Test inputs, .npz or .npy.")] = None,
    calibration: Annotated[
        Words, repeated("--calibration", "FILE", "Inputs to quantize by.")
    ] = None,
    threads: Annotated[Words, repeated("--threads", "N", "CPU threads. [default: all]")] = None,
    warmup: Annotated[int | None, typer.Option(min=0, help="Untimed runs per round.")] = None,
    iterations: Annotated[int | None, typer.Option(min=1, help="Timed runs per round.")] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="Fresh processes per cell.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds for any one step.")] = None,
    name: Annotated[str | None, typer.Option(help="The folder under results/.")] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try stored failures again.")
    ] = False,
) -> None:
    """Check and time models on the CPU and the NPU.

    Flags may be repeated or hold lists, as in --scheme fp32,u8 --dim batch=1,8.
    """
    # Imported here, so that the other commands and --help start without them.
    from npubench.study.document import from_values
    from npubench.study.plan import make_plan

    generated = [model for model in models if flags.is_workload(model)]
    files = [_anchored(model) for model in models if model not in generated]
    common = {
        "params": flags.pairs("--dim", dim),
        "schemes": listed(scheme),
        "inputs": [_anchored(path) for path in inputs or ()],
        "calibration": [_anchored(path) for path in calibration or ()],
    }
    sweeps = [{"workload": generated, **common}] if generated else []
    sweeps += [{"model": files, **common}] if files else []
    sweeps[-1] |= flags.shapes_and_types(shape, dtype)
    study = _without_gaps(
        {
            "name": name or _name(models),
            "sweeps": sweeps,
            "devices": _devices(listed(device), listed(mode), listed(threads)),
            "timing": {
                "rounds": rounds,
                "warmup": warmup,
                "iterations": iterations,
                "seconds": _SECONDS,
            },
            "limits": {"timeout_s": timeout},
            "strict": True,
        }
    )
    # Planned here first, so that a mistake is reported without naming a file that we wrote.
    file = make_plan(from_values(study)).folder / "study.yaml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(study, sort_keys=False, allow_unicode=True), encoding="utf-8")
    run_snakemake(file, ["--config", "retry_failed=true"] * retry_failed, ["operators", "summary"])


def _devices(names: list[str], modes: list[str], threads: list[str]) -> list[dict[str, Any]]:
    devices: list[dict[str, Any]] = []
    for name in dict.fromkeys(names or ("cpu", "qnn")):
        backend, chip = flags.device(name)
        devices.append({"name": name, "backend": backend, "chip": chip, "modes": []})
    for mode in [*modes, *(f"threads_{count}" for count in threads)]:
        errors = []
        for device in devices:
            try:
                device["modes"].append(BACKENDS[device["backend"]].settle_mode(mode))
            except InputError as error:
                errors.append(f"{device['backend']}: {error}")
        if len(errors) == len(devices):
            raise InputError(" ".join(errors))
    return devices


def _anchored(path: str) -> str:
    """So that the study means the same files wherever it is stored."""
    if path.startswith(HUB_PREFIX) or not path:
        return path
    return Path(path).expanduser().absolute().as_posix() if Path(path).exists() else path


def _name(models: list[str]) -> str:
    first = models[0]
    stem = first.split("/")[3:4] if first.startswith(HUB_PREFIX) else [Path(first).absolute().stem]
    words = re.findall(r"\w+", " ".join(stem) if len(models) == 1 else "")
    return "-".join(["bench", *words])[:40].rstrip("-")


def _without_gaps(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_gaps(item) for item in value]
    if isinstance(value, dict):
        kept = {key: _without_gaps(item) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item not in (None, [], {})}
    return value
