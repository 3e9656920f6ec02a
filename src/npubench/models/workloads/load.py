"""From a workload's specification to its graph, whatever makes it and whatever its file's format.

Each function may raise CellError. It imports onnx, which formats.py must not.
"""

import pkgutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from npubench.models import formats, plugins, runtime
from npubench.models.formats import ORT, TFLITE, Encodings, Summary
from npubench.models.tflite.files import require_identifier
from npubench.models.workloads import onnx_model, tflite_model
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.draft import Answer, Draft
from npubench.models.workloads.network import Network
from npubench.specs import WorkloadSpec


def load_draft(spec: WorkloadSpec) -> Draft:
    if spec.file and formats.of_file(spec.file) is TFLITE:
        return tflite_model.draft(spec.file)
    if spec.file and formats.of_file(spec.file) is ORT:
        scratch = TemporaryDirectory()
        return onnx_model.draft(spec, _ort_as_onnx(spec.file, Path(scratch.name)), scratch)
    if spec.file:
        return onnx_model.draft(spec, spec.file)
    if spec.generator:
        return plugins.workload(spec.generator, spec.params)
    generator = WORKLOADS[spec.name]
    generate = pkgutil.resolve_name(f"npubench.models.workloads.{generator.function}")
    draft: Draft = generate(Network(spec.name, spec.seed), **{**generator.defaults, **spec.params})
    return draft


def load_summary(spec: WorkloadSpec, file: Path) -> Summary:
    """Of the spec, only what cuts the model counts. Raises InputError for a mistake in them."""
    if formats.of_file(file) is TFLITE:
        require_identifier(file)
        return Summary()
    if formats.of_file(file) is not ORT:
        return onnx_model.summary(spec, file)
    with TemporaryDirectory() as folder:
        return replace(onnx_model.summary(spec, _ort_as_onnx(file, Path(folder))), side_files=())


def load_reference(stored: Path) -> tuple[Answer | None, str]:
    """A function that gives the model's outputs and its method in words, or None and why."""
    is_tflite = formats.of_stored(stored) is TFLITE
    return tflite_model.reference(stored) if is_tflite else onnx_model.reference(stored)


def load_encodings(stored: Path) -> Encodings:
    """The encodings of the integer inputs and outputs that stand for real numbers."""
    is_tflite = formats.of_stored(stored) is TFLITE
    return tflite_model.encodings(stored) if is_tflite else onnx_model.encodings(stored)


def _ort_as_onnx(file: Path, folder: Path) -> Path:
    """ONNX Runtime turns a file in its own format back into an ONNX model."""
    formats.read_head(file)
    target = folder / f"{file.stem}.onnx"
    options = runtime.literal_options({"session.disable_prepacking": "1"})
    options.optimized_model_filepath = str(target)
    cure = "Copy it again, or give the ONNX model that it was made from."
    with runtime.failing_as("failed", f"ONNX Runtime can't load {file.name}: {{cause}}. {cure}"):
        runtime.open_session(file, options, providers=[runtime.CPU_PROVIDER])
    return target
