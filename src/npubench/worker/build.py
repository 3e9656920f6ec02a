"""Write a workload's model in one scheme, and find the error of the scheme alone."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from npubench.errors import CellError
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, memory
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import Graph
from npubench.models.runtime import Feed
from npubench.models.schemes.apply import Conversion, Encodings, apply_scheme
from npubench.store.records import Model, Port
from npubench.worker import layer_errors, tensors
from npubench.worker.accuracy import ErrorMeter, thinned
from npubench.worker.jobs import MODEL_FILE, BuildJob


def build_model(job: BuildJob) -> Iterator[Model]:
    source, target = job.workload_folder / MODEL_FILE, job.folder / MODEL_FILE
    model_format = formats.of_stored(source)
    if not model_format.editable and job.scheme != "as_is":
        raise CellError(
            "unsupported",
            f"{job.scheme} needs an ONNX model, and a {model_format.name} file is taken as it is. "
            "Use as_is.",
        )
    graph = Graph(files.read_model(source))
    names = graph.inputs

    def calibration() -> Iterator[Feed]:
        own = any(job.workload_folder.glob("calibration-*"))
        for arrays in tensors.load_all(job.workload_folder, "calibration" if own else "inputs"):
            yield dict(zip(names, arrays, strict=True))

    conversion = Conversion(
        source=source, target=target, scratch=Path.cwd(), calibration=calibration
    )
    refusal = f"The model can't be converted to {job.scheme}: {{cause}}."
    with memory.explaining_shortage(graph), runtime.failing_as("unsupported", refusal):
        encodings = apply_scheme(job.scheme, graph, conversion)
    if encodings is None:
        yield _describe(graph, {})
        return
    graph = Graph(files.read_model(target))
    model = replace(_describe(graph, encodings), converted=True)
    yield model
    # The CPU may lack a kernel that a device has. The model is still usable, but its error can't
    # be divided between the scheme and the device.
    with best_effort("Measuring the scheme's own error"):
        yield from _add_scheme_error(job, graph, model)


def _describe(graph: Graph, encodings: Encodings) -> Model:
    def port(name: str, dtype: str) -> Port:
        scale, zero_point = encodings.get(name, (None, 0))
        return Port(name=name, dtype=dtype, scale=scale, zero_point=zero_point)

    body = graph.model.graph
    return Model(
        inputs=tuple(port(v.name, declared(v).dtype) for v in body.input if v.name in graph.inputs),
        outputs=tuple(port(v.name, declared(v).dtype) for v in body.output),
        least_bytes=memory.least_bytes(graph),
    )


def _add_scheme_error(job: BuildJob, graph: Graph, model: Model) -> Iterator[Model]:
    """Run the model as written: each Q and DQ rounds, and all else is float arithmetic."""
    path = job.folder / MODEL_FILE
    session = runtime.open_literal(path)
    meter = ErrorMeter()
    for index, arrays in enumerate(tensors.load_all(job.workload_folder, "inputs")):
        feed = tensors.encode(model.inputs, arrays)
        outputs = tensors.decode(model.outputs, job.workload.crop, runtime.run_once(session, feed))
        meter.add(outputs, tensors.load(job.workload_folder, "reference", index))
        tensors.save(job.folder, "exact", index, thinned(outputs))
    del session
    model = replace(model, scheme_snr_db=meter.result().snr_db)
    yield model
    feed = tensors.encode(model.inputs, tensors.load(job.workload_folder, "inputs"))
    steps = layer_errors.trace(
        job.workload_folder, graph, path, lambda p: runtime.run_once(runtime.open_literal(p), feed)
    )
    yield replace(model, error_steps=steps)
