"""Why a model's estimate is far above what its MACs explain, by the compiler's own estimates.

A model of usual speed costs nothing here. The findings' words are in analysis/wording/speed.py.
"""

import functools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import onnx

from npubench.backends.vendor import Estimator, UsualSpeed
from npubench.finding import Finding, Remedy
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, qdq
from npubench.models.graph.segments import Segments
from npubench.models.graph.suspects import Suspect, suspects, without
from npubench.models.graph.view import Graph, named
from npubench.store.records import Check, PredictorInputs
from npubench.worker.jobs import CheckJob, float_model

# A model is slow if its estimate is this many times the usual one, and this much longer.
_TIMES_USUAL, _LEAST_EXCESS_MS = 2, 2
# Like operators are named if they have this share of the estimate, and are slow for their MACs.
_LEAST_SHARE, _MOST_NAMED = 0.04, 6
# The search ends when it has explained this share of the excess.
_ENOUGH = 0.9
# The search gets half the check's CPU time, within these limits. Wall time depends on other jobs.
_LEAST_S, _MOST_S = 10, 60
# The rewrites that were seen to make a slow operator faster wherever they change it.
_CURES = {"add_masks": "slow_operator.mask", "conv_rows": "slow_operator.sequence"}


def slowness(job: CheckJob, check: Check, usual: UsualSpeed) -> Finding | None:
    """The finding without its causes, from figures that the check already has."""
    basis = check.basis
    if basis is None or not basis.ms or not basis.macs:
        return None
    weights_ms = (job.model.least_bytes or 0) / usual.weight_bytes_per_ms
    usual_ms = max(usual.computing_ms(basis.macs, check.precision), weights_ms)
    usual_ms += (basis.io_bytes or 0) / usual.edge_bytes_per_ms
    if basis.ms < max(_TIMES_USUAL * usual_ms, usual_ms + _LEAST_EXCESS_MS):
        return None
    return Finding.of("slow_model", ms=basis.ms, usual_ms=usual_ms, macs=basis.macs)


def explained(
    slow: Finding,
    job: CheckJob,
    check: Check,
    estimator: Estimator,
    usual: UsualSpeed,
    checked_s: float,
) -> Finding:
    """With the slow operators as its causes. `checked_s` is the CPU time of the check so far."""
    source = _folded(job.model_file)
    deadline = time.process_time() + min(max(checked_s / 2, _LEAST_S), _MOST_S)
    graph, excess_ms = Graph(files.read_model(source)), slow.get("ms") - slow.get("usual_ms")
    segments = Segments(graph)

    def estimate(model: onnx.ModelProto) -> PredictorInputs:
        with files.written_beside(model, source) as path:
            return estimator(job.target, path, Graph(model), source.parent / path.stem)

    as_it_is = functools.cache(lambda segment: estimate(segments.model(segment)))

    def measured(suspect: Suspect) -> Iterator[Finding]:
        whole, count = as_it_is(suspect.segment), len(suspect.nodes)
        if not whole.ms:
            return
        ms, spill_bytes = whole.ms - (whole.io_bytes or 0) / usual.edge_bytes_per_ms, 0
        if suspect.bypassed:
            if not (rest := estimate(without(segments, suspect))).ms:
                return
            ms = (whole.ms - rest.ms) / len(suspect.bypassed)
            spill_bytes = max((whole.spill_bytes or 0) - (rest.spill_bytes or 0), 0)
        explained_ms = _TIMES_USUAL * usual.computing_ms(suspect.macs, check.precision)
        if ms > explained_ms and count * ms >= _LEAST_SHARE * slow.get("ms"):
            yield Finding.of(
                "slow_operator",
                **named(suspect.nodes[0]),
                shape=str(graph.tensor(suspect.nodes[0].output[0])),
                more=count - 1 or None,
                ms=count * ms,
                macs_pct=100 * count * suspect.macs / slow.get("macs") or None,
                spills=spill_bytes > 0,
            )

    causes: list[Finding] = []
    for suspect in suspects(graph):
        is_explained = sum(cause.get("ms") for cause in causes) >= _ENOUGH * excess_ms
        if is_explained or time.process_time() > deadline:
            break
        causes += measured(suspect)
    causes = sorted(causes, key=lambda cause: cause.get("ms"), reverse=True)[:_MOST_NAMED]
    with best_effort("Finding the rewrites for slow operators"):
        if causes:
            # Rewrites come before the quantizer, which keeps the nodes' names.
            is_quantized = qdq.is_quantized(graph) and not job.workload.quantized
            model = _folded(float_model(job.workload_folder)) if is_quantized else source
            causes = _with_cures(causes, model)
    return slow.having(*causes)


def largest_tensor(graph: Graph) -> Finding | None:
    """Of those that operators pass to each other. It is the likeliest to spill."""
    inner = [node for node in graph.operators if graph.consumers[node.output[0]]]
    node = max(inner, key=lambda n: graph.tensor(n.output[0]).elements or 0, default=None)
    if node is None or not (tensor := graph.tensor(node.output[0])).elements:
        return None
    return Finding.of("largest_tensor", **named(node), shape=str(tensor))


def _folded(model: Path) -> Path:
    """Arithmetic on constants hides shapes and weights."""
    folded = Path(tempfile.mkdtemp(dir=Path.cwd())) / "folded.onnx"
    # That fusion would give each linear layer a name that the user's model lacks.
    runtime.fold_constants(model, folded, ["MatMulAddFusion"])
    return folded


def _with_cures(causes: list[Finding], model: Path) -> list[Finding]:
    """A rewrite is a remedy only for an operator that it replaces."""
    # Imported here: onnx-ir is slow to load.
    from npubench.models.rewrites.apply import replaced_by

    for rewrite, kind in _CURES.items():
        replaced = replaced_by(rewrite, model)
        causes = [
            Finding(kind, cause.values, (Remedy("rewrites", rewrite),))
            if cause.get("name") in replaced
            else cause
            for cause in causes
        ]
    return causes
