"""Write a workload's model in one scheme, and find the error of the scheme alone."""

import functools
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.backends.placement import Origins
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.gate import misses_task
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.formats import Encodings
from npubench.models.graph import files, memory, qdq
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.schemes.apply import Conversion, apply_scheme
from npubench.models.schemes.catalog import SCHEMES, settings
from npubench.models.shared import Shared
from npubench.models.workloads.draft import Answer
from npubench.models.workloads.load import load_reference
from npubench.specs import Scheme
from npubench.store.keys import fingerprint
from npubench.store.records import Model, Port, first_grown
from npubench.worker import pulse, tensors
from npubench.worker.accuracy import fp16, layer_errors, order, rewritable, rounding, widening
from npubench.worker.accuracy.inner_values import float_run
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.snr import scattered
from npubench.worker.accuracy.task_meter import TaskMeter
from npubench.worker.jobs import MODEL_FILE, BuildJob, float_model

# Finding the cause takes several more runs, so it is kept for an error of a tenth of the signal.
_EXPLAIN_BELOW_DB = 20.0


def build_model(job: BuildJob) -> Iterator[Model]:
    path, model = _copied(job) or _built(job)
    yield model
    # The CPU may lack a kernel that a device has. The model is still usable, but its error can't
    # be divided between the scheme and the device.
    if (model.converted or job.workload.ports) and not job.workload.uncompared:
        with best_effort("Measuring the scheme's own error"):
            yield from _add_scheme_error(job, Graph(files.read_model(path)), path, model)


def _copied(job: BuildJob) -> tuple[Path, Model] | None:
    """The same model, if it was already built to be judged on other samples."""
    if job.same_model is None:
        return None
    folder, made = job.same_model
    model = files.read_model(folder / MODEL_FILE)
    for file in (folder / MODEL_FILE, *files.side_files(model, folder / MODEL_FILE)):
        shutil.copyfile(file, job.folder / file.name)
    kept = ("converted", "calibrated", "inputs", "outputs", "least_bytes", "widened")
    return job.folder / MODEL_FILE, Model(**{name: getattr(made, name) for name in kept})


def _built(job: BuildJob) -> tuple[Path, Model]:
    path, target = job.workload_folder / MODEL_FILE, job.folder / MODEL_FILE
    model_format = formats.of_stored(path)
    if not model_format.editable and (job.scheme != "as_is" or job.rewrites):
        raise CellError(
            "unsupported",
            f"{'+'.join(job.rewrites) or job.scheme} needs an ONNX model, and a "
            f"{model_format.name} file is taken as it is. Use as_is.",
        )
    graph = Graph(files.read_model(path))
    model = describe(graph, job.workload.ports, {})
    if job.rewrites:
        # Imported here: onnx-ir takes as long to load as all else, and most builds don't need it.
        from npubench.worker import rewriting

        with memory.explaining_shortage(graph):
            path, model = rewriting.rewritten_once(job, path, model)
        graph = Graph(files.read_model(path))
    scheme = job.definition or SCHEMES[job.scheme]
    unconverted, widened, calibrated = model, list[str](), False

    def calibration() -> Iterator[Feed]:
        nonlocal calibrated
        calibrated = True
        for arrays in pulse.each(tensors.load_calibration(job.workload_folder, job.workload)):
            yield tensors.encode(unconverted.inputs, arrays)

    def widen(source: Path, narrow: Path) -> list[str]:
        def choose() -> Path:
            names = widening.choose(job, unconverted, source, narrow)
            (file := Path("widened.json")).write_text(json.dumps(names), encoding="utf-8")
            return file

        # Integer inputs and outputs change nothing within, so they share the choice.
        key = fingerprint(settings(replace(scheme, edges="float")))
        widened.extend(json.loads(conversion.shared.file(f"{key}.json", choose).read_bytes()))
        return widened

    conversion = Conversion(
        source=path,
        target=target,
        scratch=Path.cwd(),
        calibration=calibration,
        widen=widen,
        rules=job.rules,
        shared=Shared(job.shared),
    )
    encodings = convert(job.scheme, scheme, graph, conversion)
    if encodings is None and job.rewrites:
        files.copy_weights(graph.model, path, job.folder)
        files.write_model(graph.model, target)
    if encodings is not None or job.rewrites:
        path, graph = target, Graph(files.read_model(target))
        model = describe(graph, (*model.inputs, *model.outputs), encodings or {})
        model = replace(model, converted=True, calibrated=calibrated, widened=tuple(widened))
    return path, model


def convert(name: str, scheme: Scheme, graph: Graph, conversion: Conversion) -> Encodings | None:
    refusal = f"The model can't be converted to {name}: {{cause}}."
    with memory.explaining_shortage(graph), runtime.failing_as("unsupported", refusal):
        return apply_scheme(name, scheme, graph, conversion)


def describe(graph: Graph, ports: Sequence[Port], encodings: Encodings) -> Model:
    known = {port.name: port for port in ports}

    def port(name: str, dtype: str) -> Port:
        before = known.get(name, Port(name=name, dtype=dtype))
        scale, zero_point = encodings.get(name, (before.scale, before.zero_point))
        return replace(before, dtype=dtype, scale=scale, zero_point=zero_point)

    body = graph.model.graph
    return Model(
        inputs=tuple(port(v.name, declared(v).dtype) for v in body.input if v.name in graph.inputs),
        outputs=tuple(port(v.name, declared(v).dtype) for v in body.output),
        least_bytes=memory.least_bytes(graph),
    )


def _add_scheme_error(job: BuildJob, graph: Graph, path: Path, model: Model) -> Iterator[Model]:
    """Run the model as written: each Q and DQ rounds, and all else is float arithmetic."""
    folder, workload = job.workload_folder, job.workload
    answer: Answer | None
    if model.converted:
        opened = runtime.open_dequantized if model.calibrated else runtime.open_literal
        answer = functools.partial(runtime.run_once, opened(path))
    else:
        answer, _ = load_reference(path)
    if answer is None or not (
        samples := workload.tested(job.held_out, calibrated=model.calibrated)
    ):
        return
    meter, task = ErrorMeter(workload.outputs), TaskMeter.of(workload, folder)
    for index in pulse.each(samples):
        feed = tensors.encode(model.inputs, tensors.load(folder, "inputs", index))
        outputs = tensors.decode(model.outputs, workload.crop, answer(feed))
        if task:
            task.add(index, outputs)
            # The check needs these again, for the samples that an emulator has no time for.
            tensors.save(job.folder, "answers", index, outputs)
        outputs, expected, real = order.to_compare(folder, index, outputs)
        meter.add(outputs, expected, real)
        tensors.save(job.folder, "exact", index, scattered(outputs))
    del answer
    accuracy = replace(meter.result(), task=task.result() if task else None)
    sample = samples[meter.worst_sample]
    model = replace(
        model, scheme_snr_db=accuracy.snr_db, least_snr_db=accuracy.least_snr_db, accuracy=accuracy
    )
    yield model
    feed = tensors.encode(model.inputs, tensors.load(folder, "inputs", sample))
    run = float_run(folder, sample)
    steps = layer_errors.trace(
        run, graph, path, lambda p: runtime.run_once(runtime.open_literal(p), feed)
    )
    model = replace(model, error_steps=steps)
    yield model
    if accuracy.least_snr_db >= _EXPLAIN_BELOW_DB and not misses_task(accuracy):
        return
    quantized, cause = qdq.is_quantized(graph), None
    if any(graph.tensor(name).dtype == "float16" for name in (*graph.producer, *graph.stored)):
        if cause := fp16.find_cause(run, first_grown(steps, accuracy.snr_db), accuracy.snr_db):
            yield replace(model, cause=cause)
            cause = rewritable.with_rewrite(cause, run)
    elif not quantized and job.workload.ports:
        cause = Finding("other_model")
    if quantized and not cause:
        original = Graph(files.read_model(float_model(folder)))
        cause = _worst_rounding(job, original, path, model, sample)
        cause = cause or rounding.in_output(accuracy, original)
    yield replace(model, cause=cause)


def _worst_rounding(
    job: BuildJob, original: Graph, path: Path, model: Model, sample: int
) -> Finding | None:
    folder = job.workload_folder
    inputs, outputs = (
        [replace(port, dtype="float32", scale=None) if port.scale else port for port in side]
        for side in (model.inputs, model.outputs)
    )

    def snr_db(answer: list[Array]) -> float:
        meter = ErrorMeter(job.workload.outputs)
        decoded = tensors.decode(outputs, job.workload.crop, answer)
        meter.add(*order.to_compare(folder, sample, decoded))
        return meter.result().least_snr_db

    feed = tensors.encode(inputs, tensors.load(folder, "inputs", sample))
    cause = rounding.find_cause(path, (*model.inputs, *model.outputs), original, feed, snr_db)
    if cause is None:
        return None
    # In the user's own terms: a scheme fuses operators, and the quantizer renames the outputs.
    writer = original.producer.get(
        (cause.get("tensor") or "").removesuffix("_QuantizeLinear_Input")
    )
    node = writer or Origins(original).find(cause.get("name") or "")
    return cause.having(name=node.name, op_type=node.op_type) if node else cause
