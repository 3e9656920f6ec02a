"""What a decoder's steps leave in the store for each other."""

from pathlib import Path

from npubench.models.decoder import sizes
from npubench.models.decoder.generation import (
    Allocate,
    Fused,
    Generation,
    Start,
    Static,
    Step,
    own_memory,
)
from npubench.models.tflite.encoding import Encoding
from npubench.specs import WorkloadSpec
from npubench.store.records import Model
from npubench.worker import tensors
from npubench.worker.jobs import MODEL_FILE

PREFILL_FILE = "prefill.onnx"


def graph_files(model: Model, folder: Path) -> list[Path]:
    """The graph that decodes, and then the one that prefills, if that is another."""
    return [folder / name for name in ([MODEL_FILE] if model.fused else [MODEL_FILE, PREFILL_FILE])]


def start(spec: WorkloadSpec, workload_folder: Path) -> Start:
    return Start.read(sizes.built(spec), sizes.window_of(spec), workload_folder)


def encodings(model: Model) -> dict[str, Encoding]:
    return {port.name: tensors.encoding(port) for port in (*model.inputs, *model.outputs)}


def generation(
    spec: WorkloadSpec,
    workload_folder: Path,
    model: Model,
    *steps: Step,
    allocate: Allocate = own_memory,
) -> Generation:
    """`steps` run the graphs of `graph_files`."""
    form = Fused if model.fused else Static
    return form(start(spec, workload_folder), encodings(model), steps[-1], steps[0], allocate)
