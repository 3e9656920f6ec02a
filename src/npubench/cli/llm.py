"""`npubench llm`: a study of a language model from the command line."""

from typing import Annotated, Any

import typer

from npubench.backends.catalog import BACKENDS, USUAL_NPU
from npubench.cli import flags
from npubench.cli.flags import Words, listed, repeated
from npubench.models.decoder.known import ARCHITECTURES

# Each side's best forms: blocks of weights for ONNX Runtime's kernels, and integers for an NPU.
_CPU_SCHEMES, _NPU_SCHEMES = ["w8", "w4"], ["a16w8_per_channel", "a16w4_blocks"]
# About two next tokens in three. The usual gate of 10 dB would fail most models in 4 bits.
_MIN_SNR_DB = 8.0
# An emulator takes minutes to compile and run even a small model.
_TIMEOUT_S = 1800.0


def llm(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A folder with config.json, hf://owner/repo, or an architecture with seeded "
            f"weights: {', '.join(ARCHITECTURES)}.",
        ),
    ],
    device: Annotated[
        Words,
        repeated("--device", "BACKEND[:CHIP]", "[default: cpu,qnn; each chip with --predict-only]"),
    ] = None,
    context: Annotated[
        Words, repeated("--context", "N", "Tokens that the cache holds. [default: 512]")
    ] = None,
    chunk: Annotated[
        Words, repeated("--chunk", "N", "Tokens of a prompt in one run. [default: 128]")
    ] = None,
    scheme: Annotated[
        Words, repeated("--scheme", "SCHEME", "[default: each device's best in 8 and 4 bits]")
    ] = None,
    mode: flags.Modes = None,
    layers: Annotated[
        int | None,
        typer.Option(min=1, help="Build only so many. [default: all, if the memory holds them]"),
    ] = None,
    seeded: Annotated[
        bool, typer.Option("--seeded", help="Use seeded weights, and download none.")
    ] = False,
    text: Annotated[Words, repeated("--text", "FILE", "Text to judge the quality on.")] = None,
    calibration: Annotated[Words, repeated("--calibration", "FILE", "Text to quantize by.")] = None,
    predict_only: Annotated[
        bool, typer.Option("--predict-only", help="Predicted rates, from config.json alone.")
    ] = False,
    compile_only: Annotated[
        bool, typer.Option("--compile-only", help="Placement too, but no run.")
    ] = False,
    min_snr_db: Annotated[float, typer.Option(help="The gate on the logits.")] = _MIN_SNR_DB,
    min_top1_agreement: flags.MinTop1 = None,
    rounds: flags.Rounds = None,
    timeout: Annotated[float, typer.Option(help="Seconds for any one step.")] = _TIMEOUT_S,
    name: flags.Name = None,
    retry_failed: flags.RetryFailed = False,
) -> None:
    """Find a language model's tokens per second on the CPU and the NPU, and what to expect.

    Flags may be repeated or hold lists, as in --context 512,4096.
    """
    from npubench.analysis.llm import fit
    from npubench.commands import folders
    from npubench.commands.studies import run_study
    from npubench.execution.launcher import Launcher

    chips = fit.chips(BACKENDS[USUAL_NPU].vendor)
    usual = [f"{USUAL_NPU}:{chip}" for chip in chips] if predict_only else ["cpu", USUAL_NPU]
    devices = flags.devices(listed(device) or usual, listed(mode), [])
    sizes = {"context": listed(context), "chunk": listed(chunk), "layers": layers}
    common = {
        "llm": models,
        "params": sizes | {"weights": "seeded" if seeded else None},
        "inputs": text,
        "calibration": calibration,
    }
    by_schemes: dict[tuple[str, ...], list[str]] = {}
    for entry in devices:
        schemes = listed(scheme) or _usual_schemes(entry, predict_only)
        by_schemes.setdefault(tuple(schemes), []).append(entry["name"])
    study = {
        "sweeps": [common | {"schemes": list(s), "devices": own} for s, own in by_schemes.items()],
        "devices": devices,
        "timing": {"rounds": rounds},
        "limits": {"timeout_s": timeout},
        "report": {"formats": ["png"]},
        "accuracy": {"min_snr_db": min_snr_db, "min_top1_agreement": min_top1_agreement},
        "predict_only": predict_only or None,
        "compile_only": compile_only or None,
        "strict": True,
        "retry_failed": retry_failed or None,
    }
    name = name or folders.for_report(flags.folder_name("llm", models), study)
    with Launcher(workers=1) as launcher:
        raise typer.Exit(run_study({"name": name, **study}, launcher, ["summary"]))


def _usual_schemes(device: dict[str, Any], predict_only: bool) -> list[str]:
    from npubench.analysis.llm import fit

    if not BACKENDS[device["backend"]].vendor:
        return _CPU_SCHEMES[-1:] if predict_only else _CPU_SCHEMES
    return [fit.SCHEME] if predict_only else _NPU_SCHEMES
