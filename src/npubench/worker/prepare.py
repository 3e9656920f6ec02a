"""Write a workload: its float model, its inputs and its reference outputs."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.errors import CellError, InputError
from npubench.finding import Finding
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import deciders, files, memory, qdq, unknown_shapes
from npubench.models.graph.macs import total_macs
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.workloads import masks, onnx_model, reference
from npubench.models.workloads.arrays import Wanted
from npubench.models.workloads.catalog import is_operator
from npubench.models.workloads.draft import Answer, Draft
from npubench.models.workloads.load import load_draft, load_encodings, load_reference
from npubench.store import notes
from npubench.store.labels import data_label
from npubench.store.records import Port, Workload
from npubench.worker import fixed_sizes, pulse, sample_choice, tensors, working_sizes
from npubench.worker.accuracy import order, task_meter
from npubench.worker.jobs import MODEL_FILE, REFERENCE_FILE, PrepareJob, float_model
from npubench.worker.original import Original
from npubench.worker.outputs import Outputs
from npubench.worker.raw.items import is_raw

_GIVE_REFERENCE = "Give its float original as `reference` (--reference)"


def prepare_workload(job: PrepareJob) -> Iterator[Workload]:
    try:
        draft = load_draft(job.spec)
    except InputError as error:
        # Planning can't find a mistake that shows only once the sizes are fixed.
        raise CellError("failed", f"The model can't be cut: {error}") from error
    graph = Graph(draft.model)
    if all(name in graph.constants or name in graph.inputs for name in graph.outputs):
        raise CellError(
            "unsupported",
            "No output is computed from an input, so the runtime would fold the graph into "
            "constants and only its call overhead would be timed.",
        )
    if reason := memory.shortage(graph):
        raise CellError("failed", reason, transient=True)
    with memory.explaining_shortage(graph), working_sizes.explaining_failure(job.spec, graph):
        yield _write_workload(job, draft, graph)


def _write_workload(job: PrepareJob, draft: Draft, graph: Graph) -> Workload:
    spec, path = job.spec, job.folder / MODEL_FILE
    # The model whose inputs are drawn and whose answers are right.
    right = _write_reference(job, spec.reference, graph) if spec.reference else draft
    original = Graph(right.model) if spec.reference else graph
    uncut = Original(spec, graph) if spec.bounds or spec.after else None
    draft.write_weights(job.folder)
    files.write_model(draft.model, path)
    ports = tuple[Port, ...]()
    answer: Answer | None
    if draft.exact:
        answer, method = draft.exact.answer, "numpy in float64"
    elif spec.reference:
        ports = reference.ports(spec.reference, graph, original, load_encodings(path))
        answer, method = onnx_model.reference(float_model(job.folder))
    else:
        answer, method = load_reference(path)

    # The model that the samples are for.
    fed, fed_draft = (uncut.graph, uncut.draft) if uncut else (original, right)
    wanted = _wanted(fed, fed_draft, ports)
    chosen = sample_choice.choose(job, fed, fed_draft, wanted)
    for index, sample in enumerate(chosen.calibration):
        with _failing_on(data_label(spec, spec.calibration)):
            feed = uncut.run(sample.feed)[0] if uncut else sample.feed
        tensors.save(job.folder, "calibration", index, feed.values())
    macs = draft.exact.macs if draft.exact else total_macs(graph)
    workload = Workload(
        macs=total_macs(original) if macs is None else macs,
        crop=draft.exact.crop if draft.exact else None,
        demands=draft.demands,
        inputs_from=chosen.source,
        truncated=chosen.truncated,
        calibration_from=data_label(spec, spec.calibration) or "the test inputs",
        reference_from=method,
        ports=ports,
        quantized=qdq.is_quantized(graph),
        is_original=is_operator(spec),
    )
    if answer is None:
        # One sample is enough to time it.
        tensors.save(job.folder, "inputs", 0, chosen.tested[0].feed.values())
        uncompared = f"No answer was compared: {method}. {_GIVE_REFERENCE}."
        return replace(workload, samples=1, reference_from="none", uncompared=uncompared)
    workload = _write_answers(job, workload, original, answer, chosen, uncut)
    del answer
    workload = _with_division(job, workload, chosen)
    tested = [sample.feed for sample in chosen.tested]
    if uncut:
        workload = uncut.described(workload, tested[0])
    may_need_more = unknown_shapes.follows_data(graph) or (spec.bounds and not spec.after)
    if may_need_more and spec.file and formats.of_file(spec.file).editable:
        with best_effort("Finding the values for pins and bounds"):
            file = uncut.file if uncut else float_model(job.folder)
            workload = replace(workload, remedies=fixed_sizes.remedies(spec, fed, file, tested))
    with best_effort("Recording the scores that rank the outputs"):
        stored = pulse.each(tensors.load_all(job.folder, "inputs"))
        feeds = (dict(zip(original.inputs, arrays, strict=True)) for arrays in stored)
        spreads = order.record(original, float_model(job.folder), feeds)
        outputs = (replace(out, spread=spreads.get(out.name, 0)) for out in workload.outputs)
        workload = replace(workload, outputs=tuple(outputs))
    return replace(workload, remarks=(*workload.remarks, *_remarks(job, fed, chosen)))


def _write_reference(job: PrepareJob, file: Path, graph: Graph) -> Draft:
    draft = reference.matching_draft(job.spec, file, graph)
    draft.write_weights(job.folder)
    files.rename_weights(draft.model, job.folder, f"{REFERENCE_FILE}.data")
    files.write_model(draft.model, job.folder / REFERENCE_FILE)
    return draft


def _wanted(graph: Graph, draft: Draft, ports: Sequence[Port]) -> dict[str, Wanted]:
    known = masks.of_graph(graph)
    encodings = {
        n: tensors.encoding(p) for n, p in zip(graph.inputs, ports, strict=False) if p.scale
    }
    return {
        name: Wanted(
            graph.tensor(name), draft.open_axes.get(name, ()), known.get(name), encodings.get(name)
        )
        for name in graph.inputs
    }


def _write_answers(
    job: PrepareJob,
    workload: Workload,
    graph: Graph,
    answer: Answer,
    chosen: sample_choice.Chosen,
    uncut: Original | None,
) -> Workload:
    seen, counts = Outputs(graph, answer), [0, 0, 0]
    tested = itertools.chain(chosen.tested, chosen.more_tested)
    for side, group in enumerate((tested, chosen.held_out, chosen.for_calibration)):
        for sample in pulse.each(group):
            try:
                with _failing_on(workload.inputs_from):
                    feed, originals = uncut.run(sample.feed) if uncut else (sample.feed, {})
                outputs, real = _answered(graph, answer, feed, workload.inputs_from)
            except CellError:
                # The padded sample is our own idea, and a model need not accept it.
                if counts[0] and not job.spec.inputs:
                    break
                raise
            own = outputs
            if uncut:
                outputs, real = uncut.expected(originals, own, real)
            seen.add(feed, own, real)
            tensors.save(job.folder, "inputs", index := sum(counts), feed.values())
            tensors.save(job.folder, "reference", index, outputs)
            tensors.save(job.folder, "real", index, real)
            tensors.save_labels(job.folder, index, sample.labels)
            if sample.notes:
                notes.save(job.folder, index, sample.notes)
            counts[side] += 1
    judged, uncompared, remarks = seen.judged()
    return replace(
        workload,
        samples=counts[0],
        held_out=counts[1],
        for_calibration=counts[2],
        outputs=judged,
        varies=seen.is_random and _has_open_outputs(graph),
        uncompared=uncompared,
        remarks=remarks,
    )


def _with_division(job: PrepareJob, workload: Workload, chosen: sample_choice.Chosen) -> Workload:
    """How the samples were divided, and the task that raw ones are scored on."""
    spec = job.spec
    if workload.held_out and not spec.calibration:
        workload = replace(workload, calibration_from="the test inputs that are not held out")
    if not (spec.processor and any(map(is_raw, spec.inputs))):
        return workload
    if workload.for_calibration:
        workload = replace(workload, calibration_from="samples that were set aside")
    numbers = iter(itertools.count())
    tested, held_out, aside = (
        sum(len(notes.load(job.folder, index)) for index in itertools.islice(numbers, count))
        for count in (workload.samples, workload.held_out, workload.for_calibration)
    )
    division = Finding.of(
        "raw.split",
        total=tested + held_out + aside,
        tested=tested,
        held_out=held_out or None,
        aside=aside or None,
        given=bool(spec.calibration),
        truncated=chosen.truncated,
    )
    task = None if workload.uncompared else spec.processor.task
    workload = replace(workload, task=task, preparation=(division, *chosen.findings()))
    if task:
        task_meter.require_fitting(workload, job.folder)
    return workload


def _answered(
    graph: Graph, answer: Answer, feed: Feed, inputs_from: str
) -> tuple[list[Array], list[Array]]:
    """The right outputs, and their positions that are no padding."""
    with _failing_on(inputs_from):
        outputs = answer(feed)
    real = masks.real_positions(graph, feed, outputs)
    if any(
        np.isnan(output).any(where=counts) for output, counts in zip(outputs, real, strict=True)
    ):
        raise CellError(
            "failed",
            f"The model gives NaN on inputs from {inputs_from}, so no device can be checked "
            "against it. Give valid `inputs`.",
        )
    return outputs, real


def _failing_on(source: str) -> contextlib.AbstractContextManager[None]:
    cure = "Check its dimensions, or give valid `inputs`."
    return runtime.failing_as(
        "failed", f"The model fails on inputs from {source}: {{cause}}. {cure}"
    )


def _has_open_outputs(graph: Graph) -> bool:
    return any(graph.tensor(name).shape is None for name in graph.outputs)


def _remarks(job: PrepareJob, graph: Graph, chosen: sample_choice.Chosen) -> Iterator[str]:
    if any(sample.fitted for sample in (*chosen.tested, *chosen.held_out)):
        yield "The test inputs were cut or padded to the model's sizes."
    if not job.spec.inputs and (values := deciders.seeded_values(graph)):
        settings = ", ".join(f"{name}={value:g}" for name, value in values.items())
        yield f"The inputs that decide a branch or a size were not seeded, but set: {settings}."
    if tensors.has(job.folder, "ranks"):
        yield "Rows whose scores nearly tie may come in either order."
    if not job.spec.inputs and total_macs(graph) is None and unknown_shapes.follows_data(graph):
        yield "Its work may depend on the values of its inputs, so time it on real ones (--inputs)."
