"""What `inspect` asks of a worker: a workload's graph, and its placement without a run."""

from collections.abc import Iterator
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.workloads.load import load_draft
from npubench.specs import Target, WorkloadSpec
from npubench.store.records import Check, Record
from npubench.worker import fallback, replaceable
from npubench.worker.check import require_readable
from npubench.worker.jobs import MODEL_FILE


def write_graph(job: tuple[WorkloadSpec, Path]) -> Iterator[Record]:
    spec, file = job
    files.write_model(load_draft(spec).model, file)
    yield Record()


def place_workload(job: tuple[WorkloadSpec, Target]) -> Iterator[Check]:
    spec, target = job
    backend, scratch = BACKENDS[target.backend], Path.cwd()
    target = backend.probe(target, scratch).applied_to(target)
    draft, model = load_draft(spec), scratch / MODEL_FILE
    draft.write_weights(scratch)
    files.write_model(draft.model, model)
    graph = Graph(draft.model)
    require_readable(backend.name, model, graph)
    with replaceable.naming_remedies(graph, model, backend.traits.rules):
        examination = backend.examine(target, model, graph, scratch)
    check = examination.findings()
    if backend.accelerator(target) and check.cpu_ops:
        check = backend.complete_check(examination, check) if backend.complete_check else check
        check = fallback.explained(check, graph, model, None)
        check = replaceable.with_remedies(check, graph, model, backend.traits.rules)
    yield check
