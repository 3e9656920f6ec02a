"""Run real models, and print each one's status, cause and advice.

python benchmarks/real_models.py [--only NAME] [--genai MODEL.onnx] [--folder FOLDER]

Where the advice is a change, the next line follows it. The exit status is 1 if a row is not as
expected. It downloads 0.7 GB, and needs `pip install ".[data]"`.
`--genai` adds a SmolLM2 that onnxruntime-genai's builder made with `-p int4 -e cpu`.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import npubench

# isort: split
# After npubench, which turns off the runtime's telemetry.
import real_model_files as files

PROGRAM = [sys.executable, "-c", "from npubench.cli.main import main; main()"]
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx"
WHISPER = "hf://Xenova/whisper-tiny/onnx"
PIPER = f"hf://{'/'.join(files.PIPER)}"
# For a case that asks only whether the answer is broken.
ROUGH = "--min-snr-db 10"


class Case(NamedTuple):
    title: str
    # For `npubench bench`. The device is qnn unless they name another.
    arguments: str
    status: str
    # Words that the row's reason must hold.
    cause: str = ""


def minilm(folder: Path) -> Iterator[Case]:
    np.savez(folder / "test.npz", **files.minilm_inputs(files.SENTENCES[:2]))
    np.savez(folder / "calibration.npz", **files.minilm_inputs(files.SENTENCES[2:]))
    sizes = "--dim batch_size=1 --dim sequence_length=128"
    real = f"{sizes} --inputs test.npz --calibration calibration.npz --max-samples 2"
    model = f"{MINILM}/model.onnx"
    yield Case("as it is", f"{model} {real}", "ok")
    yield Case("a16w8, on seeded inputs", f"{model} {sizes} --scheme a16w8 {ROUGH}", "ok")
    yield Case("u8", f"{model} {real} --scheme u8", "inaccurate", "outlier")
    yield Case("a16w8", f"{model} {real} --scheme a16w8", "inaccurate", "a16w8_per_channel")
    yield Case("a16w8_per_channel", f"{model} {real} --scheme a16w8_per_channel", "ok")
    published = f"{MINILM}/model_quantized.onnx {real} --reference {model} --device cpu {ROUGH}"
    yield Case("its published int8 file, against the float one", published, "ok")


def whisper(folder: Path) -> Iterator[Case]:
    sizes = "--dim batch_size=1 --dim feature_size=80 --dim encoder_sequence_length=3000"
    encoder = f"{WHISPER}/encoder_model.onnx {sizes} --timeout 900"
    yield Case("encoder", f"{encoder} --compile-only", "unchecked", "only compiled")
    yield Case(
        "encoder, without its attention maps", f"{encoder} --outputs last_hidden_state", "ok"
    )
    decoder = (
        f"{WHISPER}/decoder_model_merged.onnx --dim batch_size=1 --dim decoder_sequence_length=1 "
        "--dim past_decoder_sequence_length=16 --dim encoder_sequence_length_out=1500"
    )
    whole = f"{decoder} --dim encoder_sequence_length=3000"
    yield Case("decoder", whole, "fallback", "--pin use_cache_branch=")
    pinned = f"{decoder} --pin use_cache_branch=true --outputs logits"
    yield Case("decoder, pinned", pinned, "inaccurate", "below the gate of 25 dB")


def piper(folder: Path) -> Iterator[Case]:
    files.write_piper_with_margin(folder / "margin.onnx")
    sizes = "--dim batch_size=1 --dim phonemes=32 --pin input_lengths=32"
    model = f"{PIPER} {sizes}"
    yield Case(
        "on the CPU", f"{model} --pin scales=0.667,1,0.8 --device cpu", "unchecked", "random"
    )
    quiet = f"{model} --pin scales=0,1,0"
    yield Case("without its noise, on the CPU", f"{quiet} --device cpu", "ok")
    yield Case("without its noise", quiet, "inaccurate", "close until Less '/Less_1'")
    margin = f"margin.onnx {sizes} --pin scales=0,1,0"
    yield Case("with a margin", margin, "fallback", "The data decides the size of this Range")
    yield Case("its text encoder alone", f"{quiet} --outputs /enc_p/Split_output_0", "ok")


def smollm2(folder: Path) -> Iterator[Case]:
    files.write_decode_step(folder / "step.onnx", folder / "step.npz")
    real = "--inputs step.npz --max-samples 2"
    yield Case("a decode step", f"step.onnx {real}", "inaccurate", "fp16 overflows: Pow")
    yield Case("with its norms scaled", f"step.onnx {real} --rewrite rescale_norms", "ok")
    yield Case("a16w8", f"step.onnx {real} --scheme a16w8 {ROUGH}", "ok")


def detectors(folder: Path) -> Iterator[Case]:
    files.write_heads(folder / "yolo.onnx", folder / "masked.onnx")
    yield Case("a YOLO head in u8", "yolo.onnx --scheme u8", "inaccurate", "unlike ranges")
    yield Case("with two outputs", "yolo.onnx --scheme u8 --rewrite split_outputs", "ok")
    yield Case("masked logits in u8", "masked.onnx --scheme u8", "inaccurate", "mask constant")


def run(family: str, case: Case, folder: Path) -> bool:
    device = [] if "--device" in case.arguments else ["--device", "qnn"]
    command = [*PROGRAM, "bench", *shlex.split(case.arguments), *device, "--name", "case"]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    row = npubench.load(folder / "results" / "case").summary.iloc[0].dropna()
    units = {"snr_db": "dB", "cosine": "cosine", "latency_ms": "ms measured"}
    units |= {"estimate_ms": "ms estimated", "device_ops": "on the NPU", "cpu_ops": "on the CPU"}
    numbers = [f"{row[name]:.4g} {unit}" for name, unit in units.items() if name in row]
    reason = row.get("reason", "")
    expected = row["status"] == case.status and case.cause in reason
    details = ", ".join([row.get("evidence", "no run"), *numbers])
    print(f"{family}, {case.title}: {row['status']} ({details})")
    if not expected:
        reason += f" NOT AS EXPECTED: {case.status}, '{case.cause}'."
    print(textwrap.fill(reason, 100, initial_indent="    ", subsequent_indent="    "), flush=True)
    return expected


def main() -> int:
    families = {one.__name__: one for one in (minilm, whisper, piper, smollm2, detectors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=families, action="append")
    parser.add_argument("--genai", type=Path)
    parser.add_argument("--folder", type=Path, help="Keep the models and results here.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        names = asked.only or families
        passed = [run(name, case, folder) for name in names for case in families[name](folder)]
        if asked.genai:
            sizes = (
                "batch_size=1 sequence_length=1 past_sequence_length=16 total_sequence_length=17"
            )
            dims = " ".join(f"--dim {size}" for size in (*sizes.split(), "kv_cache_dim=64"))
            arguments = f"{shlex.quote(str(asked.genai.absolute()))} {dims} --max-samples 1"
            case = Case("from onnxruntime-genai", arguments, "fallback", "GroupQueryAttention")
            passed.append(run("smollm2", case, folder))
    print(f"{sum(passed)} of {len(passed)} are as expected.")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
