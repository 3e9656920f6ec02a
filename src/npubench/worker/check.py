"""Check a model on a device, untimed: compile it, run the test samples, and compare."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, memory
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array
from npubench.store.records import Check
from npubench.worker import layer_errors, tensors
from npubench.worker.accuracy import ErrorMeter, thinned
from npubench.worker.jobs import CheckJob

# Tracing costs a second compile and run, so it is kept for a device that spoils the answer:
# one that adds twice the scheme's own error (6 dB), and a tenth of the signal (20 dB).
_TRACE_MARGIN_DB, _TRACE_BELOW_DB = 6.0, 20.0


def check_model(job: CheckJob) -> Iterator[Check]:
    require_readable(job.target.backend, job.model_file)
    graph = Graph(files.read_model(job.model_file))
    with memory.explaining_shortage(graph):
        yield from _compile_and_run(job, graph)


def _compile_and_run(job: CheckJob, graph: Graph) -> Iterator[Check]:
    backend = BACKENDS[job.target.backend]
    examination = backend.examine(job.target, job.model_file, graph, Path.cwd())
    samples = min(job.workload.samples, job.max_samples)
    compiled = replace(examination.findings(), compile_only=job.max_samples == 0, samples=samples)
    # If the run times out, this record is the one that is kept.
    yield compiled
    if compiled.compile_only or (backend.accelerator(job.target) and not compiled.device_ops):
        return
    if reason := _why_not_compared(job):
        yield replace(compiled, remarks=(*compiled.remarks, reason))
        return

    total, added = ErrorMeter(), ErrorMeter()
    split = job.model.scheme_snr_db is not None
    for index in range(samples):
        feed = tensors.encode(job.model.inputs, tensors.load(job.workload_folder, "inputs", index))
        with runtime.failing_as("failed", "The run failed: {cause}."):
            outputs = examination.run(feed)
        outputs = tensors.decode(job.model.outputs, job.workload.crop, outputs)
        total.add(outputs, tensors.load(job.workload_folder, "reference", index))
        if split:
            added.add(thinned(outputs), tensors.load(job.model_folder, "exact", index))
    accuracy = total.result()
    # A model that no scheme changed has no error of its own: all of it is the device's.
    unsplit = None if job.model.converted else accuracy.snr_db
    check = replace(
        examination.findings(),
        samples=samples,
        accuracy=accuracy,
        device_snr_db=added.result().snr_db if split else unsplit,
    )
    del examination
    yield check

    expected = job.model.scheme_snr_db
    limit = _TRACE_BELOW_DB if expected is None else expected - _TRACE_MARGIN_DB
    if accuracy.snr_db < min(limit, _TRACE_BELOW_DB):
        with best_effort("Tracing the layer errors"):
            steps = layer_errors.trace(
                job.workload_folder, graph, job.model_file, lambda p: _run(job, p)
            )
            yield replace(check, error_steps=steps)


def require_readable(backend: str, model: Path) -> None:
    if formats.of_stored(model) is formats.TFLITE and not BACKENDS[backend].reads_tflite:
        readers = " or ".join(name for name, one in BACKENDS.items() if one.reads_tflite)
        message = f"The {backend} backend takes only ONNX models. Run a TFLite file on {readers}."
        raise CellError("unsupported", message)


def _why_not_compared(job: CheckJob) -> str | None:
    """Why the model's outputs can't be compared with a reference. None if they can."""
    if not job.workload.samples:
        return f"It was not run or timed, as its reference is {job.workload.reference_from}."
    # Such a backend answers with the file that it was given, which here is the reference itself.
    if (
        BACKENDS[job.target.backend].only_compiles
        and not formats.of_stored(job.model_file).editable
    ):
        return "There is no accuracy: nothing ran the compiled file, and it has no float original."
    return None


def _run(job: CheckJob, model: Path) -> list[Array]:
    scratch = Path.cwd() / "trace"
    scratch.mkdir()
    graph = Graph(files.read_model(model))
    examination = BACKENDS[job.target.backend].examine(job.target, model, graph, scratch)
    inputs = tensors.load(job.workload_folder, "inputs")
    return examination.run(tensors.encode(job.model.inputs, inputs))
