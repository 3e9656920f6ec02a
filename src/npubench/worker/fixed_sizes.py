"""Find, from the samples, the pins, bounds and cuts that would fix a model's branches and sizes.

Only `prepare` has the samples and the model as the user gave it. So it stores these remedies, and
they are added to the findings of any device that turns out to need them.
"""

import copy
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from npubench.finding import Remedy
from npubench.models.best_effort import best_effort
from npubench.models.graph import deciders, evaluated_shapes, flow, tidy, unknown_shapes
from npubench.models.graph.shapes import shape_text
from npubench.models.graph.view import Graph, is_random
from npubench.models.runtime import Array, Feed
from npubench.models.workloads import bounds, cut, seeded
from npubench.specs import WorkloadSpec
from npubench.worker import pulse, work_shares
from npubench.worker.accuracy.inner_values import Probed

_BRANCH, _SIZE, _ANY, _REJECTED = "branch", "data_dependent_shape", "fallback", "rejected"
_MOST_PINS_TO_TRY, _MORE_DRAWS, _RANDOM_RUNS = 2, 4, 16
# A bound is a multiple of this, and leaves one part in this many as room for longer data.
_STEP = 8

Nodes = Sequence[onnx.NodeProto]


def remedies(
    spec: WorkloadSpec, graph: Graph, model: Path, feeds: Sequence[Feed]
) -> dict[str, tuple[Remedy, ...]]:
    """By the kind of finding that they are for."""
    given, found = feeds if spec.inputs else [], {}
    if pins := _pins(graph, [node for node in graph.nodes if node.op_type == "If"], given):
        # The runtime refuses a whole model if a branch that is never taken doesn't fit its sizes.
        found[_BRANCH] = found[_REJECTED] = pins
    roots = unknown_shapes.sized_by_data(graph)
    if pins := _pins(graph, [root for root in roots if root.output[0] not in spec.bounds], given):
        return found | {_SIZE: pins}
    # The size that noise in a switch happens to give is no bound.
    roots = [root for root in roots if given or not deciders.switches(graph, root)]
    return found | _bounds_and_cuts(spec, graph, model, feeds, roots) if roots else found


def _pins(graph: Graph, nodes: Nodes, given: Sequence[Feed]) -> tuple[Remedy, ...]:
    choices: dict[str, list[Array]] = {}
    for node in nodes:
        own = {}
        for name in deciders.switches(graph, node):
            if given and all(np.array_equal(feed[name], given[0][name]) for feed in given):
                own[name] = [given[0][name]]
            else:
                tested = deciders.compared_with(graph, name) if node.op_type == "If" else []
                own[name] = [np.array(value).astype(graph.tensor(name).dtype) for value in tested]
        if all(own.values()):
            choices |= own
    settings = itertools.product(*choices.values()) if choices else ()
    return tuple(
        Remedy("pin", dict(zip(choices, map(_as_pin, values), strict=True)))
        for values in itertools.islice(settings, _MOST_PINS_TO_TRY)
    )


def _as_pin(values: Array) -> str:
    return ",".join(str(value).lower().removesuffix(".0") for value in values.flat)


def _bounds_and_cuts(
    spec: WorkloadSpec, graph: Graph, model: Path, feeds: Sequence[Feed], roots: Nodes
) -> dict[str, tuple[Remedy, ...]]:
    """They keep the side of the roots that has most of the work."""
    share = work_shares.of_run(graph, model, feeds[0])

    def is_early(node: onnx.NodeProto) -> bool:
        return share(flow.downstream(graph, node.output)) > 0.5

    early = list(filter(is_early, roots))
    staying = [root for root in roots if not bounds.settles(graph, root)]
    if staying and not early:
        return _before(graph, roots)
    # With the noise before the cut, the part after it has one right answer.
    after = _last(graph, [*early, *filter(is_early, filter(is_random, graph.nodes))])
    cuts = () if spec.after or not after else (Remedy("after", after),)
    needs_cut = any(root in early for root in staying)
    to_bound = [root for root in roots if root in early or root not in staying]
    if needs_cut:
        kept = {*after, *flow.downstream(graph, after)}
        shaped = evaluated_shapes.view(graph.model)
        to_bound = [root for root in to_bound if kept & unknown_shapes.sized_with(shaped, root)]
    if names := [name for name in _used_outputs(graph, to_bound) if name not in spec.bounds]:
        bound = Remedy("bound", _sizes(graph, model, feeds, names))
        return {_SIZE: (bound, *cuts) if needs_cut else (bound,)}
    # Where bounds were enough, a cut still leaves out whatever else falls back before it.
    return {_SIZE if needs_cut else _ANY: cuts}


def _before(graph: Graph, roots: Nodes) -> dict[str, tuple[Remedy, ...]]:
    if any(root.op_type == "NonMaxSuppression" for root in roots):
        # Its finding names the boxes and the scores, which is what an application wants.
        return {}
    results = [name for root in roots for name in root.output]
    later = {*results, *flow.downstream(graph, results)}
    wanted = (*cut.crossing(graph, later), *(n for n in graph.outputs if n not in later))
    outputs = tuple(dict.fromkeys(name for name in wanted if name in graph.producer))
    return {_SIZE: (Remedy("outputs", outputs),)} if outputs else {}


def _last(graph: Graph, nodes: Nodes) -> tuple[str, ...]:
    """The outputs from which no other of these nodes is computed."""
    names = _used_outputs(graph, nodes)
    return tuple(name for name in names if flow.downstream(graph, [name]).isdisjoint(names))


def _used_outputs(graph: Graph, nodes: Nodes) -> list[str]:
    outputs = (name for node in nodes for name in node.output if name)
    return [name for name in outputs if graph.consumers[name] or name in graph.outputs]


def _sizes(
    graph: Graph, model: Path, feeds: Sequence[Feed], names: Sequence[str]
) -> dict[str, str | float]:
    """The shapes in the largest sample, with room to spare where one length is all that varies."""
    head = copy.deepcopy(graph.model)
    del head.graph.output[:]
    probed = Probed(model, head)
    for name in names:
        probed.shape(name)
    tidy.drop_unused(head)
    inputs = Graph(head).inputs

    def lengths(samples: Sequence[Feed]) -> list[list[Array]]:
        return list(probed.on_cpu({n: feed[n] for n in inputs} for feed in pulse.each(samples)))

    by_chance = any(map(is_random, head.graph.node))
    runs = lengths([*feeds] * math.ceil(_RANDOM_RUNS / len(feeds)) if by_chance else feeds)
    largest = max(runs, key=lambda shapes: sum(map(np.sum, shapes)))
    # One sample can't show which axes vary.
    with best_effort("Running the model on more seeded inputs"):
        rng = np.random.default_rng(0)
        runs += lengths([seeded.draw(graph, rng) for _ in range(_MORE_DRAWS)])
    varies = [np.ptp(shapes, axis=0) > 0 for shapes in zip(*runs, strict=True)]
    pairs = list(zip(largest, varies, strict=True))
    if len(open_lengths := {int(n) for shape, axes in pairs for n in shape[axes]}) == 1:
        (length,) = open_lengths
        roomy = (length + length // _STEP + _STEP) // _STEP * _STEP
        largest = [np.where(axes, roomy, shape) for shape, axes in pairs]
    shapes = (shape_text(tuple(np.maximum(shape, 1).tolist())) for shape in largest)
    return dict(zip(names, shapes, strict=True))
