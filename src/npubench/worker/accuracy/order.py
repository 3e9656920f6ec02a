"""Outputs that a TopK puts in order, such as a detector's boxes.

The least rounding swaps two rows whose scores nearly tie, and the answer is still right. So the
device's rows are matched to the reference's before they are compared, but only among near ties.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from npubench.models.graph import flow
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array, Feed
from npubench.worker import tensors
from npubench.worker.accuracy.inner_values import Probed

# Scores nearly tie within this share of their range, or of the best ones' size if that is less.
_NEAR = 0.01
# At most this share of the rows may be left out, for a near tie with a row that missed the cut.
_MOST_LEFT_OUT = 0.1
# Such a row has this many times the usual squared error.
_ANOTHER_ROW = 10
_MOST_ROWS = 4096


def record(graph: Graph, model: Path, feeds: Iterable[Feed]) -> dict[str, float]:
    """Store the scores that rank each sample's outputs, if any do, beside the model.

    Returns the `spread` of each output that holds the best of those scores.
    """
    ranked: dict[str, list[int]] = {}
    for index, name in enumerate(graph.outputs):
        if nodes := [node for node in graph.ancestors(name) if node.op_type == "TopK"]:
            ranked.setdefault(nodes[-1].output[0], []).append(index)
    if not ranked:
        return {}
    copy, spreads = Probed(model), defaultdict(list)
    for name in ranked:
        copy.whole(graph.producer[name].input[0])
        copy.shape(name)
    for sample, values in enumerate(copy.on_cpu(feeds)):
        arrays = []
        for name, scores, shape in zip(ranked, values[::2], values[1::2], strict=True):
            arrays += [np.array(ranked[name]), _ranks(graph.producer[name], scores, shape)]
            if (finite := scores[np.isfinite(scores)]).size:
                # A mask's constant among them is no spread.
                spreads[name].append(min(float(finite.std()), abs(float(finite.max()))))
        tensors.save(model.parent, "ranks", sample, arrays)
    sources = {name: flow.source(graph, name) for name in graph.outputs}
    return {name: statistics.fmean(spreads[s]) for name, s in sources.items() if s in spreads}


def _ranks(node: onnx.NodeProto, scores: Array, shape: Array) -> Array:
    """A row for each ranking: the kept scores and the next one, in units of a near tie."""
    axis = attribute(node, "axis", -1)
    rows = np.moveaxis(scores, axis, -1).reshape(-1, max(scores.shape[axis], 1)).astype(float)
    rows = -np.sort(-rows if attribute(node, "largest", 1) else rows)
    with np.errstate(all="ignore"):
        # The best may be 0, as a point's distance to itself is, and the last may be masked.
        size = np.abs(rows[:, [0, shape[axis] // 2]]).max(axis=1, keepdims=True)
        scale = np.fmin(rows[:, :1] - rows[:, -1:], np.nan_to_num(size, posinf=0))
        ranks = rows / (_NEAR * scale).clip(np.finfo(np.float32).tiny)
    ranks = np.pad(ranks, ((0, 0), (0, 1)), constant_values=-np.inf)[:, : shape[axis] + 1]
    if not attribute(node, "sorted", 1):
        ranks[:, :-1], ranks[:, -1] = 0, -np.inf
    return ranks


def to_compare(
    folder: Path, sample: int, outputs: Sequence[Array]
) -> tuple[list[Array], list[Array], list[Array]]:
    """A sample's outputs in the reference's order, the reference's, and the values that count."""
    actual, (expected, real) = list(outputs), tensors.load_expected(folder, sample)
    stored = tensors.load(folder, "ranks", sample) if tensors.has(folder, "ranks", sample) else []
    for indices, ranks in zip(stored[::2], stored[1::2], strict=True):
        lists, count = len(ranks), ranks.shape[1] - 1
        axes = {i: _axis(expected[i].shape, lists, count) for i in indices}
        axes = {i: a for i, a in axes.items() if a >= 0 and actual[i].shape == expected[i].shape}
        if not axes or not 1 < count <= _MOST_ROWS:
            continue
        own, right = (
            [_as_rows(side[i], axis, lists) for i, axis in axes.items()]
            for side in (actual, expected)
        )
        orders, kept = map(np.array, zip(*_matches(own, right, ranks), strict=True))
        for i, axis in axes.items():
            shape = expected[i].shape
            along = [*(shape[:axis] if lists > 1 else [1] * axis), count]
            along += [1] * (len(shape) - len(along))
            actual[i] = np.take_along_axis(actual[i], orders.reshape(along), axis)
            real[i] = real[i] & kept.reshape(along)
    return actual, expected, real


def _as_rows(output: Array, axis: int, lists: int) -> Array:
    """The output with three axes: ranking, row and value."""
    rows = output if lists > 1 else np.moveaxis(output, axis, 0)
    return rows.reshape(lists, output.shape[axis], -1)


def _axis(shape: tuple[int, ...], lists: int, count: int) -> int:
    """The axis that has a ranking's rows, or -1."""
    fitting = (
        axis
        for axis, size in enumerate(shape)
        if size == count and 0 not in shape and lists in (1, math.prod(shape[:axis]))
    )
    return next(fitting, -1)


def _matches(
    actual: list[Array], expected: list[Array], ranks: Array
) -> Iterator[tuple[Array, Array]]:
    """For each ranking: the device's row for each of the reference's, and whether it counts."""
    with np.errstate(all="ignore"):
        sides = [[_finite(rows) for rows in side] for side in (actual, expected)]
        spreads = [rows.std(axis=(0, 1)) + 1e-3 * rows.std() + 1e-30 for rows in sides[1]]
        own, right = (np.concatenate(list(map(np.divide, side, spreads)), -1) for side in sides)
    for got, wanted, (*scores, missed) in zip(own, right, ranks, strict=True):
        with np.errstate(invalid="ignore"):
            near = ~(np.abs(np.subtract.outer(scores, scores)) > 1)
            (at_cut,) = np.nonzero(np.array(scores) - missed <= 1)
        order = _nearest(got, wanted, near)
        errors, kept = np.square(got[order] - wanted).sum(axis=1), np.ones(len(order), bool)
        replaced = at_cut[errors[at_cut] > _ANOTHER_ROW * np.median(errors)]
        kept[replaced[np.argsort(-errors[replaced])[: int(_MOST_LEFT_OUT * len(order))]]] = False
        yield order, kept


def _finite(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values.astype(float), posinf=0, neginf=0))


def _nearest(got: Array, wanted: Array, allowed: Array) -> Array:
    """Pair the rows that are each other's nearest, until no allowed pair is left."""
    places = np.arange(len(got))
    if allowed.sum() == len(got):
        return places
    got, wanted = got - wanted.mean(axis=0), wanted - wanted.mean(axis=0)
    costs = np.add.outer(np.square(wanted).sum(1), np.square(got).sum(1)) - 2 * wanted @ got.T
    # Equal rows stay where they are.
    costs = np.where(allowed, costs + 1e-9 * np.abs(np.subtract.outer(places, places)), np.inf)
    order = np.full(len(got), -1)
    while np.isfinite(costs).any():
        best = costs.argmin(axis=1)
        mutual = (costs.argmin(axis=0)[best] == places) & np.isfinite(costs[places, best])
        order[mutual] = best[mutual]
        costs[mutual] = costs[:, best[mutual]] = np.inf
    order[order < 0] = np.setdiff1d(places, order)
    # The rows that are left over can cost more than the pairs gain.
    return min(places, order, key=lambda rows: float(np.square(got[rows] - wanted).sum()))
