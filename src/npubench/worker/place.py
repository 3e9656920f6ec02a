"""What `inspect` asks of a worker: a workload's graph, and its placement without a run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec
from npubench.store.records import Check, Record
from npubench.worker import fallback
from npubench.worker.check import require_readable
from npubench.worker.jobs import MODEL_FILE, PlaceJob


def write_graph(job: tuple[WorkloadSpec, Path]) -> Iterator[Record]:
    spec, file = job
    files.write_model(load_draft(spec).model, file)
    yield Record()


def place_workload(job: PlaceJob) -> Iterator[Check]:
    backend, scratch = BACKENDS[job.target.backend], Path.cwd()
    probe = backend.probe(job.target, scratch)
    draft = load_draft(job.spec)
    draft.write_weights(scratch)
    files.write_model(draft.model, scratch / MODEL_FILE)
    graph = Graph(draft.model)
    require_readable(job.target.backend, scratch / MODEL_FILE, graph)
    target = probe.applied_to(job.target)
    examination = backend.examine(target, scratch / MODEL_FILE, graph, scratch)
    check = examination.findings()
    if backend.accelerator(target) and check.cpu_ops:
        check = backend.complete_check(examination, check) if backend.complete_check else check
        operators = fallback.explained(check.operators, graph, scratch / MODEL_FILE, None)
        check = replace(check, operators=operators)
    yield check
