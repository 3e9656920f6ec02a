"""Rewrite a workload's model, and prove on the CPU that it still gives the same answers."""

import functools
import itertools
import json
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnxruntime as ort

from npubench.errors import CellError
from npubench.models import plugins, runtime
from npubench.models.graph import files, precompiled, qdq
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import Graph
from npubench.models.rewrites.apply import Rewritten, rewrite, starting_form
from npubench.models.rewrites.catalog import REWRITES, SIMPLIFY
from npubench.models.runtime import Array, Feed, Samples
from npubench.models.shared import Shared, gather
from npubench.models.workloads import masks, onnx_model, seeded
from npubench.store.records import Model, Port
from npubench.worker import pulse, tensors
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.jobs import MODEL_FILE, BuildJob, float_model

# Sums in another order differ by this little in fp32, and in a model that rounds more coarsely.
_SAME_DB, _SAME_ROUNDED_DB = 60.0, 30.0
# A deep quantized model may do worse even against itself, and a rewrite gets this much leeway.
_LEEWAY_DB, _LEAST_DB = 6.0, 10.0
_PORTS = "ports.json"


def rewritten_once(job: BuildJob, source: Path, model: Model) -> tuple[Path, Model]:
    """As `rewritten`, unless a build in another scheme has done that."""
    if job.shared is None:
        return rewritten(job, source, model)

    def fill(folder: Path) -> None:
        path, changed = rewritten(job, source, model)
        gather(path, folder)
        (folder / _PORTS).write_text(json.dumps(asdict(changed)), encoding="utf-8")

    folder = Shared(job.shared).once("rewritten", fill)
    record = json.loads((folder / _PORTS).read_bytes())
    inputs, outputs = (tuple(Port(**p) for p in record[side]) for side in ("inputs", "outputs"))
    return folder / MODEL_FILE, replace(model, inputs=inputs, outputs=outputs)


def rewritten(job: BuildJob, source: Path, model: Model) -> tuple[Path, Model]:
    """The new file, which lies in the working directory, and its inputs and outputs."""
    graph, title = Graph(files.read_model(source)), "+".join(job.rewrites)
    if precompiled.contexts(graph.model):
        raise CellError("unsupported", f"The model is precompiled, so {title} can't change it.")
    if job.workload.uncompared:
        raise CellError("unsupported", f"{title} can't be proved. {job.workload.uncompared}")

    def samples() -> Iterator[Feed]:
        return (tensors.encode(model.inputs, arrays) for arrays in _given(job))

    with runtime.failing_as("unsupported", f"{title} can't be applied: {{cause}}."):
        done = _applied(job, source, samples)
        if idle := "+".join(name for name in done.idle if name != SIMPLIFY):
            raise CellError("unsupported", f"{idle} found nothing to change in this model.")
        changed = _with_ports(model, done)
        agreement = _agreement(job, (source, model), (done.path, changed))
    rounds = qdq.is_quantized(graph) or any(
        graph.tensor(name).dtype == "float16" for name in graph.producer
    )
    kind, snr_db = min(agreement.items(), key=lambda pair: pair[1])
    needed = _SAME_ROUNDED_DB if rounds else _SAME_DB
    if _LEAST_DB <= snr_db < needed and qdq.is_quantized(graph):
        # One value that rounds the other way tips many more in the next layer, and so on.
        with files.written_beside(qdq.nudged(graph), source) as nudged:
            own_db = _agreement(job, (source, model), (nudged, model))[kind]
        needed = round(min(needed, own_db - _LEEWAY_DB))
    if snr_db < needed:
        raise CellError(
            "unsupported",
            f"{title} changes this model's answer, so it is not used: on the CPU the two agree to "
            f"{snr_db:z.1f} dB on {kind}, where {needed:g} dB are needed.",
        )
    return done.path, changed


def _applied(job: BuildJob, source: Path, samples: Samples) -> Rewritten:
    """The user's own come first, so that they see the graph as its author knows it."""
    scratch = Path.cwd()
    for function in job.own_rewrites:
        target = Path(tempfile.mkdtemp(dir=scratch)) / MODEL_FILE
        plugins.rewrite(function, source, target)
        source = target
    if not (names := [name for name in job.rewrites if name in REWRITES]):
        return Rewritten(source)
    names = list(dict.fromkeys([*names, SIMPLIFY]))
    # Our own quantizer clamps the masks further by itself. The user's may need that done.
    quantizes = bool(job.definition and job.definition.function)
    start = starting_form(source, scratch)
    return rewrite(start, names, samples, scratch, job.rules, quantizes=quantizes)


def _with_ports(model: Model, done: Rewritten) -> Model:
    known = {port.name: port for port in (*model.inputs, *model.outputs)}

    def laid_out(port: Port) -> Port:
        moved = port.channels_last or port.name in done.channels_last
        return replace(port, channels_last=moved, continues=done.continues.get(port.name))

    outputs = (
        known.get(value.name) or Port(name=value.name, dtype=declared(value).dtype)
        for value in files.read_model(done.path).graph.output
    )
    return replace(
        model, inputs=tuple(map(laid_out, model.inputs)), outputs=tuple(map(laid_out, outputs))
    )


def _given(job: BuildJob) -> Iterator[list[Array]]:
    """The test and calibration samples, but for those that are held out."""
    folder = job.workload_folder
    tested = (tensors.load(folder, "inputs", index) for index in job.workload.tested())
    return pulse.each(itertools.chain(tested, tensors.load_all(folder, "calibration")))


def _agreement(job: BuildJob, *forms: tuple[Path, Model]) -> dict[str, float]:
    """The SNR of the second form against the first, by the kind of sample."""
    graph = Graph(files.read_model(float_model(job.workload_folder)))

    def answer(session: ort.InferenceSession, model: Model, feed: Feed) -> list[Array]:
        outputs = runtime.run_once(session, tensors.encode(model.inputs, list(feed.values())))
        return tensors.decode(model.outputs, job.workload.crop, outputs)

    before, after = (functools.partial(answer, onnx_model.open_unsaturated(p), m) for p, m in forms)
    feeds = (dict(zip(graph.inputs, arrays, strict=True)) for arrays in _given(job))
    kinds = {
        "its samples": ((feed, before(feed)) for feed in feeds),
        "seeded inputs": seeded.answered(graph, before),
    }
    snr_by_kind = {}
    for kind, answered in kinds.items():
        meter = ErrorMeter(job.workload.outputs)
        for feed, expected in answered:
            real = masks.real_positions(graph, feed, expected)
            # Noise may make a NaN, and then there is no right answer.
            real = [counts & ~np.isnan(right) for counts, right in zip(real, expected, strict=True)]
            meter.add(after(feed), expected, real)
        snr_by_kind[kind] = meter.result().least_snr_db
    return snr_by_kind
