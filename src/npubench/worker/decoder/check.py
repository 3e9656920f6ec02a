"""Check a decoder on a device, untimed: compile its graphs, and read the passages with them."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.backends import precision
from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.decoder import sizes
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.store.records import Check
from npubench.worker.decoder import folders, quality
from npubench.worker.jobs import CheckJob


def check_model(job: CheckJob) -> Iterator[Check]:
    spec, backend = job.spec, BACKENDS[job.target.backend]
    assert spec
    if backend.reads_tflite:
        raise CellError(
            "unsupported", f"A language model needs ONNX Runtime, which {backend.name} doesn't use."
        )
    examinations = []
    for path in folders.graph_files(job.model, job.model_folder):
        scratch = Path(tempfile.mkdtemp(prefix=path.stem, dir=Path.cwd()))
        examinations.append(
            backend.examine(job.target, path, Graph(files.read_model(path)), scratch)
        )
    samples = min(job.workload.samples, job.max_samples)
    placed = [one.findings() for one in examinations]
    compiled = _joined(placed)
    if any(one.dropped_options.keys() != compiled.dropped_options.keys() for one in placed):
        # A round loads every graph alike, so what one can't have, none gets.
        for check in check_model(replace(job, target=job.target.without(compiled.dropped_options))):
            yield replace(check, dropped_options=compiled.dropped_options | check.dropped_options)
        return
    # If what follows crashes or times out, the last record is the one that is kept.
    yield replace(compiled, compile_only=not samples, samples=samples)
    compiled = _joined(list(map(backend.completed_check, examinations, placed)))
    yield replace(compiled, compile_only=not samples, samples=samples)
    if not samples or (backend.accelerator(job.target) and not compiled.device_ops):
        return
    steps = (one.run for one in examinations)
    loop = folders.generation(spec, job.workload_folder, job.model, *steps)
    with runtime.failing_as("failed", "The run failed: {cause}."):
        accuracy = quality.measure(loop, sizes.window_of(spec), job.workload_folder, samples)
    check = _joined([one.findings() for one in examinations])
    yield replace(check, samples=samples, accuracy=accuracy)


def _joined(checks: Sequence[Check]) -> Check:
    """The placement of every graph, with the profile, traffic and estimate of a decode step."""
    decode, *others = checks
    if not others:
        return decode
    (prefill,) = others
    named = (replace(one, name=f"prefill/{one.name}") for one in prefill.operators)
    return replace(
        decode,
        operators=(*decode.operators, *named),
        device_nodes=decode.device_nodes + prefill.device_nodes,
        dropped_options=decode.dropped_options | prefill.dropped_options,
        remarks=tuple(dict.fromkeys(remark for c in checks for remark in c.remarks)),
        partitions=max(decode.partitions or 0, prefill.partitions or 0) or None,
        precision=precision.of_graph(
            p for c in checks if c.precision for p in c.precision.split("+")
        ),
    )
