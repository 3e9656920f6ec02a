"""Find the comparison or choice inside a model that turns a tiny error into a large one."""

from collections.abc import Iterable
from typing import NamedTuple

import onnx

from npubench.finding import Finding
from npubench.models.graph.view import MEASURES, Graph, named, reads
from npubench.store.records import ErrorStep

_COMPARISONS = frozenset(("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"))
_RANKINGS = frozenset(("TopK", "NonMaxSuppression"))
# Their results jump as their inputs cross a boundary.
_DECISIONS = _COMPARISONS | {"Floor", "Ceil", "Round", "Sign", "ArgMax", "ArgMin"} | _RANKINGS
_WRONG_DB, _CLOSE_DB = 20.0, 30.0


class _Upstream(NamedTuple):
    # The lowest SNR among the nearest traced tensors.
    snr_db: float
    # The last decision since those.
    decision: onnx.NodeProto | None


def find_cause(graph: Graph, steps: Iterable[ErrorStep], final_db: float) -> Finding | None:
    """The last decision after which close values become wrong ones, if nothing else does that.

    An earlier one did no lasting harm, since the values were close again after it.
    """
    if final_db >= _WRONG_DB:
        return None
    traced = {step.name: step.snr_db for step in steps}
    upstream: dict[str, _Upstream] = {}
    cause = None
    for node in graph.nodes:
        known = [upstream[name] for name in reads(node) if name in upstream]
        if node.op_type in MEASURES or not (known or node.name in traced):
            continue
        before_db = min((source.snr_db for source in known), default=_CLOSE_DB)
        decision = next((source.decision for source in known if source.decision), None)
        if known and node.op_type in _DECISIONS:
            decision = node
        after = _Upstream(before_db, decision)
        # Only the first output is traced. A TopK's scores stay close when its indices swap.
        upstream |= dict.fromkeys(node.output[1:], after)
        if node.name in traced:
            after = _Upstream(traced[node.name], None)
            if after.snr_db < _WRONG_DB and before_db >= _CLOSE_DB:
                if decision is None:
                    return None
                cause = Finding.of("near_ties", **named(decision))
        upstream[node.output[0]] = after
    return cause
