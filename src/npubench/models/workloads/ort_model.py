"""A file in ONNX Runtime's own format, which that runtime turns back into an ONNX model."""

import tempfile
from dataclasses import replace
from pathlib import Path

from npubench.models import runtime
from npubench.models.formats import Summary, read_head
from npubench.models.workloads import onnx_model
from npubench.models.workloads.draft import Draft
from npubench.specs import WorkloadSpec

# What is stored is the ONNX model.
reference, encodings = onnx_model.reference, onnx_model.encodings


def summary(spec: WorkloadSpec, file: Path) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        return replace(onnx_model.summary(spec, _as_onnx(file, Path(folder))), side_files=())


def draft(spec: WorkloadSpec, file: Path) -> Draft:
    # The folder lives for as long as the function below, which needs the weights in it.
    scratch = tempfile.TemporaryDirectory()
    converted = onnx_model.draft(spec, _as_onnx(file, Path(scratch.name)))

    def write_weights(folder: Path) -> None:
        with scratch:
            converted.write_weights(folder)

    return replace(converted, write_weights=write_weights)


def _as_onnx(file: Path, folder: Path) -> Path:
    read_head(file)
    target = folder / f"{file.stem}.onnx"
    options = runtime.literal_options({"session.disable_prepacking": "1"})
    options.optimized_model_filepath = str(target)
    cure = "Copy it again, or give the ONNX model that it was made from."
    with runtime.failing_as("failed", f"ONNX Runtime can't load {file.name}: {{cause}}. {cure}"):
        runtime.open_session(file, options, providers=[runtime.CPU_PROVIDER])
    return target
