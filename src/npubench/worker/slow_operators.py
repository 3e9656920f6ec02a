"""Why a model's estimate is far above what its MACs explain, by the compiler's own estimates.

A model of usual speed costs nothing here. The findings' words are in analysis/wording/speed.py.
"""

import faulthandler
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

from npubench.backends.vendor import Estimator, UsualSpeed
from npubench.finding import Finding, Remedy
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, qdq
from npubench.models.graph.macs import total_macs
from npubench.models.graph.segments import Segments
from npubench.models.graph.suspects import Suspect, suspects, without
from npubench.models.graph.view import Graph, named
from npubench.specs import Rules
from npubench.store.records import Check, PredictorInputs
from npubench.worker.jobs import CheckJob, float_model

# A model is slow if its estimate is this many times the usual one, and this much longer.
_TIMES_USUAL, _LEAST_EXCESS_MS = 2, 2
# Like operators are named if they have this share of the estimate, and are slow for their MACs.
_LEAST_SHARE, _MOST_NAMED = 0.04, 6
# No light operator was seen to take longer, so one with few values is not compiled.
_MOST_MS_PER_VALUE = 4e-6
# The search ends when it has explained this share of the excess.
_ENOUGH = 0.9
# The search gets half the check's CPU time, within these limits. Wall time depends on other jobs.
_LEAST_S, _MOST_S = 10, 60
_LONGEST_COMPILE_S = 30
# The rewrites that were seen to make a slow operator faster wherever they replace it.
_KINDS = {"add_masks": "slow_operator.mask", "conv_rows": "slow_operator.sequence"}


def slowness(job: CheckJob, check: Check, usual: UsualSpeed) -> Finding | None:
    """The finding without its causes, from figures that the check already has."""
    basis = check.basis
    if basis is None or not basis.ms or not basis.macs or basis.left_to_cpu:
        return None
    weights_ms = (job.model.least_bytes or 0) / usual.weight_bytes_per_ms
    usual_ms = max(usual.computing_ms(basis.macs, check.precision), weights_ms)
    usual_ms += (basis.io_bytes or 0) / usual.edge_bytes_per_ms
    if basis.ms < max(_TIMES_USUAL * usual_ms, usual_ms + _LEAST_EXCESS_MS):
        return None
    return Finding.of("slow_model", ms=basis.ms, usual_ms=usual_ms, macs=basis.macs)


def explained(
    job: CheckJob, check: Check, estimator: Estimator, usual: UsualSpeed, checked_s: float
) -> Iterator[Finding]:
    """The check's `slowness`, with ever more causes. `checked_s` is its CPU time so far."""
    slow, source = check.slowness, job.model_file
    assert slow
    graph = Graph(files.read_model(source))
    is_half = any(graph.tensor(name).dtype == "float16" for name in graph.producer)
    # Folding spells out the fp16 operators that the CPU lacks, so it must be worth that.
    if not is_half or total_macs(graph) is None:
        graph = Graph(files.read_model(source := _folded(source)))
    deadline = time.process_time() + min(max(checked_s / 2, _LEAST_S), _MOST_S)
    excess_ms = slow.get("ms") - slow.get("usual_ms")
    meter = _Meter(graph, source, functools.partial(estimator, job.target), usual)
    # Rewrites come before the scheme, which keeps the nodes' names.
    is_converted = is_half or qdq.is_quantized(graph)
    rewritable = float_model(job.workload_folder) if is_converted else source
    cures: dict[str | None, str] | None = None
    causes: list[Finding] = []
    least_ms = _LEAST_SHARE * slow.get("ms")
    for suspect in suspects(graph):
        is_explained = sum(cause.get("ms") for cause in causes) >= _ENOUGH * excess_ms
        if is_explained or time.process_time() > deadline:
            return
        count, node = len(suspect.nodes), suspect.nodes[0]
        if not suspect.macs and count * suspect.values * _MOST_MS_PER_VALUE < least_ms:
            continue
        ms, spills = meter.cost(suspect)
        is_usual = ms <= _TIMES_USUAL * usual.computing_ms(suspect.macs, check.precision)
        # Alone, a piece may be planned far worse than it is in the model.
        if is_usual or not least_ms <= count * ms <= slow.get("ms"):
            continue
        if cures is None:
            cures = _cures(rewritable, is_folded=not is_converted)
        cause = Finding("slow_operator")
        if rewrite := cures.get(node.name):
            cause = Finding.of(_KINDS[rewrite], Remedy("rewrites", rewrite))
        cause = cause.having(**named(node), shape=str(graph.tensor(node.output[0])), spills=spills)
        macs_pct = 100 * count * suspect.macs / slow.get("macs")
        causes.append(
            cause.having(ms=count * ms, more=count - 1 or None, macs_pct=macs_pct or None)
        )
        causes.sort(key=lambda cause: cause.get("ms"), reverse=True)
        yield slow.having(*causes[:_MOST_NAMED])
    if not causes:
        yield slow.having(searched=True)


class _Meter:
    """Compiles pieces of a graph for their estimates."""

    def __init__(
        self,
        graph: Graph,
        source: Path,
        estimator: Callable[[Path, Graph, Path], PredictorInputs],
        usual: UsualSpeed,
    ) -> None:
        self._segments, self._source = Segments(graph), source
        self._estimator, self._usual = estimator, usual
        self._known: dict[range, PredictorInputs] = {}

    def cost(self, suspect: Suspect) -> tuple[float, bool]:
        """The milliseconds of one of them, or 0 if unknown, and whether it makes memory spill."""
        if suspect.segment not in self._known:
            self._known[suspect.segment] = self._estimate(self._segments.model(suspect.segment))
        if not (whole := self._known[suspect.segment]).ms:
            return 0, False
        if not suspect.bypassed:
            return whole.ms - (whole.io_bytes or 0) / self._usual.edge_bytes_per_ms, False
        if not (rest := self._estimate(without(self._segments, suspect))).ms:
            return 0, False
        spills = (whole.spill_bytes or 0) > 2 * (rest.spill_bytes or 0)
        return (whole.ms - rest.ms) / len(suspect.bypassed), spills

    def _estimate(self, model: onnx.ModelProto) -> PredictorInputs:
        # A compile can't be interrupted, and a few never end. The check's last record is kept.
        faulthandler.dump_traceback_later(_LONGEST_COMPILE_S, exit=True)
        try:
            with files.written_beside(model, self._source) as path:
                return self._estimator(path, Graph(model), Path.cwd() / path.stem)
        finally:
            faulthandler.cancel_dump_traceback_later()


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


def _cures(model: Path, *, is_folded: bool) -> dict[str | None, str]:
    """For each node that one of the rewrites would replace, by its name, that rewrite."""
    cures: dict[str | None, str] = {}
    with best_effort("Finding the rewrites for slow operators"):
        # Imported here: onnx-ir is slow to load.
        from npubench.models.rewrites.apply import changed_by

        folded = model if is_folded else _folded(model)
        for rewrite in _KINDS:
            cures |= dict.fromkeys(changed_by(rewrite, folded, Rules()), rewrite)
    return cures
