"""Check a model on a device, untimed: compile it, run the test samples, and compare."""

import random
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npubench.backends.backend import Estimator, Examination
from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, memory, precompiled
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.specs import SHIPPING_SNR_DB
from npubench.store.records import Check, PredictorInputs, first_grown
from npubench.worker import fallback, segments, tensors
from npubench.worker.accuracy import fp16, layer_errors, order, ties
from npubench.worker.accuracy.function import Scorer
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.snr import scattered
from npubench.worker.jobs import CheckJob

# Tracing costs a second compile and run, so it is kept for a device that spoils the answer:
# one that adds twice the scheme's own error (6 dB), and too much to ship.
_TRACE_MARGIN_DB, _TRACE_BELOW_DB = 6.0, SHIPPING_SNR_DB
# Of the time that the compile leaves. The rest is for finding the cause of a wrong answer.
_SHARE_FOR_RUNS = 1 / 3


def check_model(job: CheckJob) -> Iterator[Check]:
    graph = Graph(files.read_model(job.model_file))
    require_readable(job.target.backend, job.model_file, graph)
    with memory.explaining_shortage(graph):
        for check in _compile_and_run(job, graph):
            yield check
    backend = BACKENDS[job.target.backend]
    if check.can_be_timed and check.dropped_options:
        check = backend.try_options(job.target, job.model_file, _feed(job, 0), check)
        yield check
    if estimator := backend.estimator():
        with best_effort("Compiling for estimates"):
            yield from _with_estimates(job, graph, check, estimator)


def _with_estimates(
    job: CheckJob, graph: Graph, check: Check, estimator: Estimator
) -> Iterator[Check]:
    if check.basis is None and check.device_ops and not check.cpu_ops:
        # If the compile ends this process, this record is the one that is kept.
        yield replace(check, basis=PredictorInputs(withheld=Finding("compile_crashed")))
        check = replace(check, basis=estimator(job.target, job.model_file, graph, Path("basis")))
        yield check
    if not job.parts_s or check.basis is None:
        return
    if check.basis.ms is None:
        why = check.basis.withheld or Finding("no_estimate")
        yield replace(check, segments_note=Finding.of("parts.no_estimate", why))
        return
    yield replace(check, segments_note=Finding("parts.failed"))
    for parts, note in segments.divide(job, graph, check.basis.ms, estimator):
        yield replace(check, segments=parts, segments_note=note)


def require_readable(backend: str, model: Path, graph: Graph) -> None:
    if formats.of_stored(model) is formats.TFLITE and not BACKENDS[backend].reads_tflite:
        readers = " or ".join(name for name, one in BACKENDS.items() if one.reads_tflite)
        message = f"The {backend} backend takes only ONNX models. Run a TFLite file on {readers}."
        raise CellError("unsupported", message)
    if (provider := precompiled.provider(graph.model)) and not BACKENDS[backend].runs(provider):
        takers = " or ".join(name for name, one in BACKENDS.items() if one.runs(provider))
        raise CellError(
            "unsupported",
            f"The model is precompiled for {provider}, so only the backend {takers} can run it. "
            f"For {backend}, give the model that it was made from.",
        )


def _compile_and_run(job: CheckJob, graph: Graph) -> Iterator[Check]:
    backend, began = BACKENDS[job.target.backend], time.monotonic()
    function = job.function if job.max_samples else None
    scorer = Scorer(function, job.workload, job.workload_folder) if function else None
    examination = backend.examine(job.target, job.model_file, graph, Path.cwd())
    asked: dict[str, Any] = {"samples": len(job.samples), "held_out": job.held_out}
    compiled = replace(examination.findings(), compile_only=job.max_samples == 0, **asked)
    # If what follows crashes or times out, the last record is the one that is kept.
    yield compiled
    if (completed := backend.completed_check(examination, compiled)) is not compiled:
        yield (compiled := completed)
    if backend.accelerator(job.target) and compiled.cpu_ops:
        operators = fallback.explained(compiled.operators, graph, job.model_file, _feed(job, 0))
        compiled = replace(compiled, operators=operators)
        yield compiled
    if compiled.compile_only or (backend.accelerator(job.target) and not compiled.device_ops):
        return

    if reason := _why_not_compared(job):
        # A run shows that it works, and whether on real hardware, which can then be timed.
        if not backend.only_compiles:
            _answer(job, examination, 0)
        yield replace(_findings(examination, compiled), uncompared=reason)
        return

    total, added = (
        ErrorMeter(job.workload.outputs),
        ErrorMeter(job.workload.outputs, detailed=False),
    )
    split, scores, ran = job.model.scheme_snr_db is not None, [], []
    for index in _in_time(job, time.monotonic() - began):
        answer = _answer(job, examination, index)
        outputs, expected, real = order.to_compare(job.workload_folder, index, answer)
        total.add(outputs, expected, real)
        ran.append(index)
        if split:
            counts = [
                np.broadcast_to(r, right.shape) if own.size == right.size else np.array(True)
                for r, own, right in zip(real, outputs, expected, strict=True)
            ]
            exact = tensors.load(job.model_folder, "exact", index)
            added.add(scattered(outputs), exact, scattered(counts))
        if scorer:
            scores.append([scorer.score(index, one) for one in (answer, expected)])
    accuracy = total.result()
    if scores:
        score, reference_score = map(statistics.fmean, zip(*scores, strict=True))
        accuracy = replace(accuracy, score=score, reference_score=reference_score)
    # A model that is its own reference has no error of its own: all of it is the device's.
    unsplit = None if job.model.converted or job.workload.ports else accuracy.snr_db
    device_snr_db = added.result().snr_db if split else unsplit
    check = replace(
        _findings(examination, compiled), accuracy=accuracy, device_snr_db=device_snr_db
    )
    check = replace(check, samples=len(ran), samples_left=len(job.samples) - len(ran))
    yield check
    del examination
    yield from _explained(job, graph, check, ran[total.worst_sample])


def _in_time(job: CheckJob, spent_s: float) -> Iterator[int]:
    """The samples that there is time for. An emulator can take a minute for one."""
    if job.limit_s is None:
        yield from job.samples
        return
    running_s = _SHARE_FOR_RUNS * (job.limit_s - spent_s)
    # Shuffled, so that any number of them stands for a sorted file.
    shuffled, began = random.Random(0).sample(job.samples, len(job.samples)), time.monotonic()
    for done, index in enumerate(shuffled):
        if done and (time.monotonic() - began) * (done + 1) / done > running_s:
            return
        yield index


def _findings(examination: Examination, compiled: Check) -> Check:
    """After the runs, with what was added to the findings from before them."""
    check = replace(examination.findings(), samples=compiled.samples, held_out=compiled.held_out)
    explained = compiled.device_ops and compiled.cpu_ops
    return replace(check, operators=compiled.operators) if explained else check


def _why_not_compared(job: CheckJob) -> str:
    # Such a backend answers with the file that it was given, which here is the reference itself.
    as_it_is = not formats.of_stored(job.model_file).editable and not job.workload.ports
    if BACKENDS[job.target.backend].only_compiles and as_it_is:
        return (
            "No answer was compared: nothing can run the compiled file. Give the float original "
            "as `reference` (--reference), to judge the file that was compiled."
        )
    if not job.samples and not job.workload.uncompared:
        return "No sample was held out, since that takes two different ones. Give more `inputs`."
    return job.workload.uncompared


def _feed(job: CheckJob, sample: int) -> Feed:
    return tensors.encode(job.model.inputs, tensors.load(job.workload_folder, "inputs", sample))


def _answer(job: CheckJob, examination: Examination, sample: int) -> list[Array]:
    feed = _feed(job, sample)
    with runtime.failing_as("failed", "The run failed: {cause}."):
        outputs = examination.run(feed)
    return tensors.decode(job.model.outputs, job.workload.crop, outputs)


def _explained(job: CheckJob, graph: Graph, check: Check, sample: int) -> Iterator[Check]:
    """With the place and the cause of the error, if the device spoils the answer."""
    assert check.accuracy
    own = job.model.least_snr_db
    limit = _TRACE_BELOW_DB if own is None else min(own - _TRACE_MARGIN_DB, _TRACE_BELOW_DB)
    if check.accuracy.least_snr_db >= limit:
        return

    def run(model: Path) -> list[Array]:
        scratch, probed = Path.cwd() / "trace", Graph(files.read_model(model))
        scratch.mkdir()
        examination = BACKENDS[job.target.backend].examine(job.target, model, probed, scratch)
        return examination.run(_feed(job, sample))

    snr_db, folder = check.accuracy.snr_db, job.workload_folder
    # A precompiled model doesn't tell its precision.
    in_fp16 = "fp16" in (check.precision or "fp16")
    with best_effort("Explaining the device's error"):
        if cause := fp16.find_large_whole_numbers(folder, sample, check.accuracy, in_fp16=in_fp16):
            yield replace(check, cause=cause)
            return
    # First without the trace, which may take more time than is left.
    for traced in (False, True):
        with best_effort("Explaining the device's error"):
            if traced:
                steps = layer_errors.trace(folder, sample, graph, job.model_file, run)
                cause = check.cause or ties.find_cause(graph, steps, snr_db)
                check = replace(check, error_steps=steps, cause=cause)
                yield check
            if in_fp16:
                origin = first_grown(check.error_steps, snr_db)
                cause = fp16.find_cause(folder, sample, origin, snr_db)
                check = replace(check, cause=cause or check.cause)
                yield check
