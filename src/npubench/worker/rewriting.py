"""Rewrite a workload's model, and prove on the CPU that it still gives the same answers."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npubench.errors import CellError
from npubench.models import plugins, runtime
from npubench.models.graph import files, precompiled, qdq
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import Graph
from npubench.models.rewrites.apply import Rewritten, rewrite, starting_form
from npubench.models.rewrites.catalog import REWRITES, SIMPLIFY
from npubench.models.runtime import Feed
from npubench.store.records import Model, Port
from npubench.worker import tensors
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.jobs import MODEL_FILE, BuildJob

# Sums in another order differ by this little in fp32, and in a model that rounds more coarsely.
_SAME_DB, _SAME_ROUNDED_DB = 60.0, 30.0


def rewritten(job: BuildJob, source: Path, model: Model) -> tuple[Path, Model]:
    """The new file, which lies in the working directory, and its inputs and outputs."""
    graph, title = Graph(files.read_model(source)), "+".join(job.rewrites)
    if precompiled.contexts(graph.model):
        raise CellError("unsupported", f"The model is precompiled, so {title} can't change it.")
    if job.workload.uncompared:
        raise CellError("unsupported", f"{title} can't be proved. {job.workload.uncompared}")
    samples = [
        tensors.encode(model.inputs, arrays)
        for arrays in tensors.load_all(job.workload_folder, "inputs")
    ]
    with runtime.failing_as("unsupported", f"{title} can't be applied: {{cause}}."):
        done = _applied(job, source, samples)
        if idle := "+".join(name for name in done.idle if name != SIMPLIFY):
            raise CellError("unsupported", f"{idle} found nothing to change in this model.")
        changed = _with_ports(model, done)
        snr_db = _agreement(job, (source, model), (done.path, changed))
    rounds = qdq.is_quantized(graph) or any(
        graph.tensor(name).dtype == "float16" for name in graph.producer
    )
    if snr_db < (needed := _SAME_ROUNDED_DB if rounds else _SAME_DB):
        raise CellError(
            "unsupported",
            f"{title} changes this model's answer, so it is not used: on the CPU the two agree to "
            f"{snr_db:z.1f} dB, where {needed:g} dB are needed.",
        )
    return done.path, changed


def _applied(job: BuildJob, source: Path, samples: Sequence[Feed]) -> Rewritten:
    """The user's own come first, so that they see the graph as its author knows it."""
    scratch = Path.cwd()
    for function in job.own_rewrites:
        target = Path(tempfile.mkdtemp(dir=scratch)) / MODEL_FILE
        plugins.rewrite(function, source, target)
        source = target
    if not (names := [name for name in job.rewrites if name in REWRITES]):
        return Rewritten(source)
    names = list(dict.fromkeys([*names, SIMPLIFY]))
    return rewrite(starting_form(source, scratch), names, samples, scratch)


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


def _agreement(job: BuildJob, *forms: tuple[Path, Model]) -> float:
    """The SNR of the second form against the first, on the test samples."""
    sessions = [(runtime.open_literal(path), model) for path, model in forms]
    meter = ErrorMeter(job.workload.outputs)
    for index, arrays in enumerate(tensors.load_all(job.workload_folder, "inputs")):
        before, after = (
            tensors.decode(
                model.outputs,
                job.workload.crop,
                runtime.run_once(session, tensors.encode(model.inputs, arrays)),
            )
            for session, model in sessions
        )
        meter.add(after, before, tensors.load(job.workload_folder, "real", index))
    return meter.result().least_snr_db
