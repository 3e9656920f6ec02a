"""One untimed look at a model on a device."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array
from npubench.models.tflite.files import own_file
from npubench.store.records import Check
from npubench.worker import layer_errors, tensors
from npubench.worker.accuracy import ErrorMeter, thinned
from npubench.worker.jobs import CheckJob

# Tracing costs a second compile and run, so it is kept for a device that spoils the answer:
# one that adds twice the scheme's own error (6 dB), and a tenth of the signal (20 dB).
_TRACE_MARGIN_DB, _TRACE_BELOW_DB = 6.0, 20.0


def check_model(job: CheckJob) -> Iterator[Check]:
    backend = BACKENDS[job.target.backend]
    require_readable(job.target.backend, job.model_file)
    graph = Graph(files.read_model(job.model_file))
    examination = backend.examine(job.target, job.model_file, graph, Path.cwd())
    compiled = examination.findings()
    yield compiled
    if backend.accelerator(job.target) and not compiled.device_ops:
        return
    if unjudged := _unjudged(job):
        yield replace(compiled, remarks=(*compiled.remarks, unjudged))
        return

    total, added = ErrorMeter(), ErrorMeter()
    split = job.model.scheme_snr_db is not None
    for index, arrays in enumerate(tensors.load_all(job.workload_folder, "inputs")):
        try:
            outputs = examination.run(tensors.encode(job.model.inputs, arrays))
        except Exception as error:
            raise CellError("failed", f"The run failed: {runtime.plain_message(error)}.") from error
        outputs = tensors.decode(job.model.outputs, job.workload.crop, outputs)
        total.add(outputs, tensors.load(job.workload_folder, "reference", index))
        if split:
            added.add(thinned(outputs), tensors.load(job.model_folder, "exact", index))
    accuracy = total.result()
    # A model that no scheme changed has no error of its own: all of it is the device's.
    unsplit = None if job.model.converted else accuracy.snr_db
    check = replace(
        examination.findings(),
        accuracy=accuracy,
        device_snr_db=added.result().snr_db if split else unsplit,
    )
    del examination
    yield check

    expected = job.model.scheme_snr_db
    limit = _TRACE_BELOW_DB if expected is None else expected - _TRACE_MARGIN_DB
    if accuracy.snr_db < min(limit, _TRACE_BELOW_DB):
        with contextlib.suppress(Exception):
            steps = layer_errors.trace(
                job.workload_folder, graph, job.model_file, lambda p: _run(job, p)
            )
            yield replace(check, error_steps=steps)


def require_readable(backend: str, model: Path) -> None:
    if own_file(model) and not BACKENDS[backend].reads_tflite:
        readers = " or ".join(name for name, one in BACKENDS.items() if one.reads_tflite)
        message = f"The {backend} backend takes only ONNX models. Run a TFLite file on {readers}."
        raise CellError("unsupported", message)


def _unjudged(job: CheckJob) -> str | None:
    """Why a user's TFLite file gets no accuracy, if it doesn't."""
    if not own_file(job.model_file):
        return None
    if not job.workload.samples:
        return f"It was not run or timed, as its reference is {job.workload.reference_from}."
    if BACKENDS[job.target.backend].mode_option and not job.target.silicon:
        return "There is no accuracy: nothing ran the compiled file, and it has no float original."
    return None


def _run(job: CheckJob, model: Path) -> list[Array]:
    scratch = Path.cwd() / "trace"
    scratch.mkdir()
    graph = Graph(files.read_model(model))
    examination = BACKENDS[job.target.backend].examine(job.target, model, graph, scratch)
    inputs = tensors.load(job.workload_folder, "inputs")
    return examination.run(tensors.encode(job.model.inputs, inputs))
