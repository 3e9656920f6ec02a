"""Write a workload: its float model, its inputs and its reference outputs."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from npubench.errors import CellError
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, memory
from npubench.models.graph.macs import total_macs
from npubench.models.graph.view import Graph
from npubench.models.runtime import Feed
from npubench.models.workloads import arrays, seeded
from npubench.models.workloads.draft import Answer, Draft, Exact
from npubench.models.workloads.load import load_draft
from npubench.store.labels import files_label
from npubench.store.records import Workload
from npubench.worker import layer_errors, tensors
from npubench.worker.jobs import MODEL_FILE, PrepareJob


def prepare_workload(job: PrepareJob) -> Iterator[Workload]:
    draft = load_draft(job.spec)
    graph = Graph(draft.model)
    if all(name in graph.constants or name in graph.inputs for name in graph.outputs):
        raise CellError(
            "unsupported",
            "No output is computed from an input, so the runtime would fold the graph into "
            "constants and only its call overhead would be timed.",
        )
    if reason := memory.shortage(graph):
        raise CellError("failed", reason, transient=True)
    with memory.explaining_shortage(graph):
        yield _write_workload(job, draft, graph)


def _write_workload(job: PrepareJob, draft: Draft, graph: Graph) -> Workload:
    path = job.folder / MODEL_FILE
    draft.write_weights(job.folder)
    files.write_model(draft.model, path)
    macs = draft.exact.macs if draft.exact else total_macs(graph)
    answer: Answer | None
    if draft.exact:
        answer, reference_from = draft.exact.answer, "numpy in float64"
    else:
        answer, reference_from = formats.of_stored(path).reader().reference(path)
    if answer is None:
        # A compiler can still say where its operators go.
        return Workload(macs=macs, reference_from=reference_from)

    tests, inputs_from = _test_inputs(job, graph, draft.exact)
    cure = "Check its dimensions, or give valid `inputs`."
    for index, feed in enumerate(tests):
        tensors.save(job.folder, "inputs", index, feed.values())
        with runtime.failing_as(
            "failed", f"The model fails on inputs from {inputs_from}: {{cause}}. {cure}"
        ):
            outputs = answer(feed)
        if any(np.isnan(output).any() for output in outputs):
            raise CellError(
                "failed",
                f"The model gives NaN on inputs from {inputs_from}, so no device can be checked "
                "against it. Give valid `inputs`.",
            )
        tensors.save(job.folder, "reference", index, outputs)
    del answer

    for index, feed in enumerate(_read(job.spec.calibration, graph)):
        tensors.save(job.folder, "calibration", index, feed.values())
    with best_effort("Recording the reference for layer errors"):
        layer_errors.record_reference(graph, path, tests[0])
    return Workload(
        macs=macs,
        crop=draft.exact.crop if draft.exact else None,
        demands=draft.demands,
        samples=len(tests),
        inputs_from=inputs_from,
        calibration_from=files_label(job.spec.calibration) or "the test inputs",
        reference_from=reference_from,
    )


def _test_inputs(job: PrepareJob, graph: Graph, exact: Exact | None) -> tuple[list[Feed], str]:
    spec, most = job.spec, job.max_samples
    if not spec.inputs:
        rng = np.random.default_rng(spec.seed)
        return [exact.draw() if exact else seeded.draw(graph, rng)], f"seed {spec.seed}"
    feeds = list(itertools.islice(_read(spec.inputs, graph), most + 1))
    if len(feeds) > most:
        return feeds[:most], f"the first {most} samples of {files_label(spec.inputs)}"
    return feeds, files_label(spec.inputs)


def _read(paths: tuple[Path, ...], graph: Graph) -> Iterator[Feed]:
    return arrays.read_feeds(paths, {name: graph.tensor(name) for name in graph.inputs})
