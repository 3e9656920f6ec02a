"""Write a workload: its float model, its inputs and its right answers."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.macs import total_macs
from npubench.models.graph.view import Graph
from npubench.models.runtime import Feed
from npubench.models.tflite import outline
from npubench.models.tflite.files import own_file
from npubench.models.workloads import arrays, seeded, tflite_model
from npubench.models.workloads.draft import Exact
from npubench.models.workloads.load import load_draft
from npubench.models.workloads.reference import Answer, answerer
from npubench.specs import WorkloadSpec
from npubench.store.records import Workload
from npubench.worker import layer_errors, tensors
from npubench.worker.jobs import MODEL_FILE, PrepareJob

# Every test sample is one more run of every check, which on an emulator can take a minute.
_MOST_TEST_SAMPLES = 8


def prepare_workload(job: PrepareJob) -> Iterator[Workload]:
    draft = load_draft(job.spec)
    graph = Graph(draft.model)
    if all(name in graph.constants or name in graph.inputs for name in graph.outputs):
        raise CellError(
            "unsupported",
            "No output is computed from an input, so the runtime would fold the graph into "
            "constants and only its call overhead would be timed.",
        )
    path = job.folder / MODEL_FILE
    draft.write_weights(job.folder)
    files.write_model(draft.model, path)
    answer: Answer | None
    macs: int | None
    if draft.exact:
        answer, reference_from, macs = draft.exact.answer, "numpy in float64", draft.exact.macs
    elif own := own_file(path):
        (answer, reference_from), macs = tflite_model.answerer(own), outline.total_macs(graph)
    else:
        (answer, reference_from), macs = answerer(draft.model, path), total_macs(graph)
    if answer is None:
        # A compiler can still say where its operators go.
        yield Workload(macs=macs, reference_from=reference_from)
        return

    tests, inputs_from = _test_inputs(job.spec, graph, draft.exact)
    for index, feed in enumerate(tests):
        tensors.save(job.folder, "inputs", index, feed.values())
        try:
            outputs = answer(feed)
        except Exception as error:
            raise CellError(
                "failed",
                f"The model fails on inputs from {inputs_from}: {runtime.plain_message(error)}. "
                "Check its dimensions, or give valid `inputs`.",
            ) from error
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
    # Tracing the error is an extra: a graph that can't be tapped is still benchmarked.
    with contextlib.suppress(Exception):
        layer_errors.record_reference(graph, path, tests[0])
    yield Workload(
        macs=macs,
        crop=draft.exact.crop if draft.exact else None,
        demands=draft.demands,
        samples=len(tests),
        inputs_from=inputs_from,
        calibration_from=_names(job.spec.calibration) or "the test inputs",
        reference_from=reference_from,
    )


def _test_inputs(spec: WorkloadSpec, graph: Graph, exact: Exact | None) -> tuple[list[Feed], str]:
    if not spec.inputs:
        rng = np.random.default_rng(spec.seed)
        return [exact.draw() if exact else seeded.draw(graph, rng)], f"seed {spec.seed}"
    feeds = list(itertools.islice(_read(spec.inputs, graph), _MOST_TEST_SAMPLES + 1))
    first = f"the first {_MOST_TEST_SAMPLES} samples of " * (len(feeds) > _MOST_TEST_SAMPLES)
    return feeds[:_MOST_TEST_SAMPLES], first + _names(spec.inputs)


def _read(paths: tuple[Path, ...], graph: Graph) -> Iterator[Feed]:
    return arrays.read_feeds(paths, {name: graph.tensor(name) for name in graph.inputs})


def _names(paths: tuple[Path, ...]) -> str:
    more = f" and {len(paths) - 1} more files" if len(paths) > 1 else ""
    return paths[0].name + more if paths else ""
