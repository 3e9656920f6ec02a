"""`npubench llm`: a study of a language model from the command line."""

from pathlib import Path
from typing import Annotated, Any

import typer

from npubench.backends.catalog import BACKENDS, USUAL_NPU
from npubench.cli import flags
from npubench.cli.flags import Words, listed, repeated
from npubench.errors import InputError
from npubench.models.decoder.forms import can_be_mixed
from npubench.models.decoder.known import ARCHITECTURES
from npubench.models.schemes.catalog import AUTO, SCHEMES
from npubench.specs import LEAST_TOKEN_AGREEMENT

# Each side's best forms: blocks of weights for ONNX Runtime's kernels, and integers for an NPU.
_CPU_SCHEMES, _NPU_SCHEMES = ["w8", "w4"], ["a16w8_per_channel", "a16w4_blocks"]
# The agreement of tokens is the gate that counts. This one catches a wrong graph or position.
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
    wider: Annotated[
        Words,
        repeated(
            "--wider",
            "SHARE",
            "Keep the most sensitive matrices of a 4-bit scheme in 8 bits: a share of the "
            "weights, such as 0.25, or auto for as few as the gate allows.",
        ),
    ] = None,
    ship: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the best NPU set-up for onnxruntime-genai."),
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
    min_top1_agreement: Annotated[
        float | None,
        typer.Option(
            help="The least share of next tokens that are the float model's. "
            f"[default: {LEAST_TOKEN_AGREEMENT} on a text]"
        ),
    ] = None,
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
    from npubench.commands import ship as shipping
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
    mixed: dict[str, dict[str, str]] = {}
    for entry in devices:
        schemes = listed(scheme) or _usual_schemes(entry, predict_only)
        schemes = [own for base in schemes for own in _with_wider(base, listed(wider), mixed)]
        by_schemes.setdefault(tuple(schemes), []).append(entry["name"])
    if wider and not mixed:
        raise InputError("--wider needs a scheme with 4-bit weights, such as a16w4_blocks or w4.")
    study: dict[str, Any] = {
        "sweeps": [common | {"schemes": list(s), "devices": own} for s, own in by_schemes.items()],
        "schemes": list(mixed.values()) or None,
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
    study = {"name": name, **study}
    with Launcher(workers=1) as launcher:
        if ship:
            shipping.require_possible(study, launcher, ship)
        status = run_study(study, launcher, ["summary"])
        if ship:
            # What was to be retried has been, and now counts as stored.
            status = shipping.ship(study | {"retry_failed": None}, launcher, ship)
    raise typer.Exit(status)


def _with_wider(base: str, shares: list[str], entries: dict[str, dict[str, str]]) -> list[str]:
    """The schemes that stand for a preset. Any new ones are added to `entries`."""
    if not shares or base not in SCHEMES or not can_be_mixed(SCHEMES[base]):
        return [base]
    own = {
        f"{base}+{share}": {"wider": AUTO} if share == AUTO else {"wider_share": share}
        for share in map(str.lower, shares)
    }
    entries |= {name: {"name": name, "base": base, **keys} for name, keys in own.items()}
    return list(own)


def _usual_schemes(device: dict[str, Any], predict_only: bool) -> list[str]:
    from npubench.analysis.llm import fit

    if not BACKENDS[device["backend"]].vendor:
        return _CPU_SCHEMES[-1:] if predict_only else _CPU_SCHEMES
    return [fit.SCHEME] if predict_only else _NPU_SCHEMES
