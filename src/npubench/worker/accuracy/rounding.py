"""Find which of a Q/DQ model's roundings spoils its answer.

The suspects are the tensors that their scale serves badly. Each kind of them is tried alone, with
every other activation left in float, and the kind that does the most harm is the cause.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from npubench.finding import Finding
from npubench.grouping import grouped
from npubench.models import runtime
from npubench.models.graph import files, flow, qdq
from npubench.models.graph.extremes import is_masked
from npubench.models.graph.products import is_product
from npubench.models.graph.view import DEQUANTIZE, Graph, named
from npubench.models.runtime import Array, Feed
from npubench.store.records import Accuracy, Port
from npubench.worker.accuracy import unrounded
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.accuracy.slices import describe
from npubench.worker.accuracy.unrounded import Rounding

# A tensor is a suspect if most of its values are within this many steps of zero.
_FEW_STEPS = 4
# An outlier channel is this many times larger than the usual one.
_OUTLYING = 6
_MOST_KINDS = 5
# No logit survives a step of this size.
_HOPELESS_STEP = 1000
# A cause must do this much more harm than whatever it is preferred to.
_CLEARLY_DB = 3.0


@dataclass(frozen=True)
class _Seen:
    """A rounded tensor, as it is with no activation rounded."""

    rounding: Rounding
    op_type: str
    low: float
    high: float
    typical: float
    # The lowest value that any of the model's products gives. A mask lies well below it.
    computed_low: float = 0

    @property
    def steps(self) -> float:
        return self.typical / self.rounding.encoding.scale

    @property
    def suspicion(self) -> str | None:
        encoding = self.rounding.encoding
        # The mask may have set the scale on another sample.
        spans = (self.low, self.high), (encoding.low, encoding.high)
        if any(is_masked(low, high) and low < 2 * self.computed_low for low, high in spans):
            return "mask_constant"
        margin = (encoding.high - encoding.low) / 4
        if self.low < encoding.low - margin or self.high > encoding.high + margin:
            return "clipping"
        if self.steps >= _FEW_STEPS:
            return None
        unused = _OUTLYING * max(-self.low, self.high) < max(-encoding.low, encoding.high)
        return "wide_range" if unused else "unlike_ranges"


def find_cause(
    path: Path,
    ports: Sequence[Port],
    original: Graph,
    feed: Feed,
    snr_db: Callable[[list[Array]], float],
) -> Finding | None:
    """`feed` is in floats, and `snr_db` judges the outputs for it. None if nothing stands out."""
    model = files.read_model(path)
    unrounded.with_float_edges(model, ports)
    graph = Graph(model)
    if not (every := unrounded.roundings(graph, original)):
        return None
    if cause := _endless_mask(graph, every):
        return cause

    def with_only(kept: Sequence[_Seen]) -> float:
        dropped = set(every) - {tensor.rounding for tensor in kept}
        with files.written_beside(unrounded.without(graph, dropped), path) as edited:
            return snr_db(runtime.run_once(runtime.open_literal(edited), feed))

    seen = _look(graph, every, path, feed)
    suspects = sorted((tensor for tensor in seen if tensor.suspicion), key=_urgency)
    kinds = grouped(
        suspects, lambda s: s.op_type if s.suspicion == "unlike_ranges" else s.suspicion
    )
    tried = [(with_only(group), group) for group in kinds[:_MOST_KINDS]]
    weights_db = with_only([])
    rest_db = with_only([tensor for tensor in seen if not tensor.suspicion])
    least_db = min([rest_db, *(alone_db for alone_db, _ in tried)])
    # Below 0 dB the answer is lost either way, so the earlier kind is named.
    for alone_db, group in tried:
        if alone_db <= max(least_db, 0) + _CLEARLY_DB and alone_db < weights_db - _CLEARLY_DB:
            first, members = group[0], set(group)
            if first.suspicion != "unlike_ranges":
                first = next(tensor for tensor in seen if tensor in members)
            cause = _explain(first, graph, original, every, path, feed)
            count = len({flow.source(graph, tensor.rounding.tensor) for tensor in group})
            return cause.having(count=count, alone_snr_db=alone_db)
    if weights_db <= least_db + _CLEARLY_DB:
        cause = _outlier_weights(graph, path) or Finding("weights")
        return cause.having(alone_snr_db=weights_db)
    return None


def in_output(accuracy: Accuracy, original: Graph) -> Finding | None:
    """Unlike ranges that a quantized output shows by itself, in a model of any form."""
    if not (worst := accuracy.worst_slice):
        return None
    (name, own), node = worst, flow.origin(original, worst[0])
    joins = node is not None and node.op_type == "Concat"
    apart = joins or own.peak * _OUTLYING < own.output_peak
    if node is None or not apart or own.snr_db > accuracy.snr_db - 2 * _CLEARLY_DB:
        return None
    cause = Finding.of("unlike_ranges", **named(node), tensor=name, value=own.output_peak)
    return cause.having(joined=tuple(node.input) if joins else ())


def _endless_mask(graph: Graph, every: list[Rounding]) -> Finding | None:
    """A mask that needs no experiment, and would fill one with NaN."""
    for rounding in every:
        scale, low, high = rounding.encoding.scale, rounding.encoding.low, rounding.encoding.high
        if not math.isfinite(scale) or (scale > _HOPELESS_STEP and is_masked(low, high)):
            return _about(graph, rounding.tensor, "mask_constant", low)
    return None


def _about(graph: Graph, tensor: str, kind: str, value: float) -> Finding:
    """A finding about the operator in which the tensor's values first appear."""
    node, finite = flow.origin(graph, tensor), value if math.isfinite(value) else None
    return Finding.of(kind, **named(node), tensor=flow.source(graph, tensor), value=finite)


def _urgency(seen: _Seen) -> tuple[bool, bool, float]:
    return seen.suspicion != "mask_constant", seen.suspicion != "clipping", seen.steps


def _look(graph: Graph, every: list[Rounding], path: Path, feed: Feed) -> list[_Seen]:
    sized = [rounding for rounding in every if graph.tensor(rounding.tensor).elements != 0]
    copy = Probed(path, unrounded.without(graph, every))
    for rounding in sized:
        copy.sample(rounding.tensor, graph.tensor(rounding.tensor).elements)
        copy.extremes(rounding.tensor)
    values, seen = iter(next(copy.on_cpu([feed]))), []
    for rounding in sized:
        sample, low, high = (np.clip(next(values), rounding.low, rounding.high) for _ in range(3))
        sizes = np.abs(sample[sample != 0])
        node = flow.origin(graph, rounding.tensor)
        typical = float(np.median(sizes)) if sizes.size else math.inf
        seen.append(_Seen(rounding, node.op_type if node else "", float(low), float(high), typical))
    lows = (min(s.low, s.rounding.encoding.low) for s in seen if is_product(s.op_type))
    computed_low = min(lows, default=0)
    return [replace(tensor, computed_low=computed_low) for tensor in seen]


def _explain(
    seen: _Seen, graph: Graph, original: Graph, every: list[Rounding], path: Path, feed: Feed
) -> Finding:
    tensor, encoding = seen.rounding.tensor, seen.rounding.encoding
    value = max(seen.low, seen.high, key=abs)
    if seen.suspicion == "clipping":
        value = max(seen.low, seen.high, key=lambda v: max(encoding.low - v, v - encoding.high))
    if seen.suspicion == "mask_constant":
        value = min(seen.low, encoding.low)
    cause = _about(graph, tensor, seen.suspicion or "unlike_ranges", value)
    cause = cause.having(step=encoding.scale if math.isfinite(encoding.scale) else None)
    if cause.kind == "clipping":
        return cause.having(limit=encoding.high if value > encoding.high else encoding.low)
    if cause.kind == "wide_range":
        return cause.having(limit=max(encoding.low, encoding.high, key=abs))
    if cause.kind == "mask_constant":
        return cause
    cause = cause.having(typical=seen.typical)
    if seen.op_type == "Concat":
        ends = (flow.origin(original, name) for name in original.outputs)
        last = next((end for end in ends if end and end.name == cause.get("name")), None)
        return cause.having(joined=tuple(last.input) if last else ())
    copy = Probed(path, unrounded.without(graph, every))
    copy.whole(tensor)
    (values,) = next(copy.on_cpu([feed]))
    # Probabilities are sparse, and have no channels.
    if seen.op_type != "Softmax" and (outliers := _outliers(values.clip(seen.low, seen.high))):
        where, few, _ = outliers
        return replace(cause, kind="outlier_channel" if few else cause.kind).having(where=where)
    return cause


def _outliers(values: Array) -> tuple[str, bool, float] | None:
    """The channels far larger than the usual one, whether they are few, and by what factor."""
    sizes = np.abs(values)
    # Channels are last in a transformer, and second in a convolution.
    for axis in dict.fromkeys((values.ndim - 1, 1, *range(values.ndim))):
        if 0 <= axis < values.ndim and values.shape[axis] > 2:
            peaks = np.moveaxis(sizes, axis, 0).reshape(values.shape[axis], -1).max(axis=1)
            factor = float(peaks.max() / max(np.median(peaks), peaks.max() / 1e9))
            if factor >= _OUTLYING:
                (large,) = np.nonzero(peaks >= peaks.max() / math.sqrt(factor))
                few = len(large) <= max(len(peaks) // 8, 1)
                # A fused product has fewer axes than the user's, but the same last one.
                name = "the last axis" if axis == values.ndim - 1 else f"axis {axis}"
                return describe(large, len(peaks), name), few, factor
    return None


def _outlier_weights(graph: Graph, path: Path) -> Finding | None:
    """The weights with one scale whose usual channel is left with the fewest steps."""
    causes = []
    for node in graph.operators:
        source = graph.producer.get(node.input[1]) if is_product(node.op_type) else None
        if source is None or source.op_type != DEQUANTIZE or source.input[0] not in graph.stored:
            continue
        if parameters := qdq.encoding(graph, source):
            scale, zero = parameters
            steps = graph.value(source.input[0], str(path.parent)).astype(np.float32) - zero
            if outliers := _outliers(steps):
                where, _, factor = outliers
                peak = float(np.abs(steps).max()) * scale
                cause = Finding.of("outlier_weights", **named(node), where=where)
                causes.append(cause.having(value=peak, typical=peak / factor, step=scale))
    return min(
        causes, key=lambda cause: cause.get("typical") / (cause.get("step") or 1), default=None
    )
