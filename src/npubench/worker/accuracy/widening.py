"""Mixed precision: more bits for the layers that need them, at the least cost in time.

Each narrow rounding in the quantized model gets a switch that bypasses it. A layer's error is that
with only its own switch on. The switches are then turned off until the answer meets the gate, first
those that remove the most error for the time that their bits will cost.
"""

import bisect
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from npubench.errors import CellError
from npubench.gate import passes
from npubench.models import runtime
from npubench.models.graph import files, flow
from npubench.models.graph.builder import Builder
from npubench.models.graph.macs import node_macs
from npubench.models.graph.tables import is_table
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array
from npubench.models.schemes.biases import CORRECTED
from npubench.models.schemes.catalog import bits
from npubench.models.schemes.types import PRODUCTS, SAME_SCALE, is_parameter
from npubench.store.records import Model
from npubench.tasks import EMBEDDING
from npubench.worker import pulse, tensors
from npubench.worker.accuracy import order, unrounded
from npubench.worker.accuracy.function import Scorer
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.task_meter import TaskMeter
from npubench.worker.jobs import BuildJob, float_model

# The gate must hold with the error 1 dB larger: a device adds its own, and so do 16 bits.
_MARGIN = 10 ** (1 / 20)
# A few labels that just hold say little of the next ones, so those must hold with 12 dB more.
_MARGIN_FOR_COUNTS = 4.0
# Moving one more byte takes about as long as widening this many MACs does on an NPU.
_MACS_PER_VALUE = 32
_PASSING_ON = SAME_SCALE - {"Gather"} | {QUANTIZE, DEQUANTIZE}


@dataclass(frozen=True)
class _Site:
    """A DequantizeLinear's output, and what it would hold with no rounding."""

    rounded: str
    exact: str
    # The operators that must be wider for that. The first gives the layer its name.
    operators: tuple[str, ...]
    low: float = -np.inf
    high: float = np.inf


def choose(job: BuildJob, model: Model, source: Path, narrow: Path) -> list[str]:
    """`narrow` is `source` quantized, in the same folder. All layers, if no choice is enough."""
    if job.workload.uncompared:
        raise CellError("unsupported", f"No layers can be ranked. {job.workload.uncompared}")
    assert job.definition
    graph, original = Graph(files.read_model(narrow)), Graph(files.read_model(source))
    find = _activations if bits(job.definition.activations) == 8 else _second_operands
    sites = find(graph, original)
    if job.definition.narrow_embeddings:
        lookups = {node.name for node in original.operators if is_table(original, node)}
        sites = (site for site in sites if lookups.isdisjoint(site.operators[:1]))
    layers = _by_layer(sites, float_model(job.workload_folder))
    costs = [_cost(sites, graph, original) for sites in layers]
    with files.written_beside(_switched(graph, original, layers), narrow) as switched:
        session = runtime.open_dequantized(switched)

    def answer(sample: int, rounded: Collection[int]) -> list[Array]:
        feed = tensors.encode(model.inputs, tensors.load(job.workload_folder, "inputs", sample))
        switches = {_switch(i): np.array(i in rounded) for i in range(len(layers))}
        outputs = runtime.run_once(session, {**feed, **switches})
        return tensors.decode(model.outputs, job.workload.crop, outputs)

    def error(layer: int) -> float:
        """Its power, as a share of the signal's."""
        meter, real = ErrorMeter(job.workload.outputs), tensors.load(job.workload_folder, "real")
        meter.add(answer(0, [layer]), unrounded_answer, real)
        return float(10 ** (-meter.result().least_snr_db / 10))

    def meets(rounded: Collection[int]) -> bool:
        samples = job.workload.tested()[: job.max_samples]
        return _meets(job, (answer(sample, rounded) for sample in pulse.each(samples)))

    if meets(range(len(layers))):
        return []
    unrounded_answer = answer(0, ())
    worth = [error(layer) / costs[layer] for layer in pulse.each(range(len(layers)))]
    ranked = sorted(range(len(layers)), key=lambda layer: -worth[layer])
    count = bisect.bisect_left(range(len(ranked)), True, lo=1, key=lambda n: meets(ranked[n:]))
    names = (name for i in ranked[:count] for site in layers[i] for name in site.operators)
    return list(dict.fromkeys(names))


def _cost(sites: Sequence[_Site], graph: Graph, original: Graph) -> float:
    """The time that widening a layer adds, in MACs: for its products, and the values it moves."""
    names = {name for site in sites for name in site.operators}
    nodes = [node for node in original.operators if node.name in names]
    values = sum(graph.tensor(site.rounded).elements or 0 for site in sites)
    return 1 + sum(node_macs(original, node) or 0 for node in nodes) + _MACS_PER_VALUE * values


def _meets(job: BuildJob, answers: Iterable[list[Array]]) -> bool:
    folder, meter, scores = job.workload_folder, ErrorMeter(job.workload.outputs), []
    scorer = Scorer(job.function, job.workload, folder) if job.function else None
    task = TaskMeter.of(job.workload, folder)
    margin = _MARGIN if job.workload.task in (None, EMBEDDING) else _MARGIN_FOR_COUNTS
    for sample, outputs in enumerate(answers):
        outputs, expected, real = order.to_compare(folder, sample, outputs)
        worse = _with_margin(outputs, expected, _MARGIN)
        meter.add(worse, expected, real)
        scores += [scorer.score(sample, worse)] if scorer else []
        if task:
            task.add(sample, _with_margin(outputs, expected, margin))
    scored = task.result() if task else None
    score = statistics.fmean(scores) if scores else scored.score if scored else None
    return passes(replace(meter.result(), score=score, task=scored), job.gate)


def _with_margin(outputs: Sequence[Array], expected: Sequence[Array], factor: float) -> list[Array]:
    def worse(actual: Array, right: Array) -> Array:
        if actual.dtype.kind != "f" or actual.shape != right.shape:
            return actual
        with np.errstate(all="ignore"):
            return np.where(np.isfinite(right), right + factor * (actual - right), actual)

    return list(map(worse, outputs, expected))


def _activations(graph: Graph, original: Graph) -> Iterator[_Site]:
    """A tensor keeps its bits only if its writer and all its readers are wider."""
    for rounding in unrounded.roundings(graph, original):
        writer = graph.producer.get(flow.source(graph, rounding.tensor, _PASSING_ON))
        for node in graph.consumers[rounding.integers]:
            users = (u for u in graph.consumers[node.output[0]] if u.op_type not in _PASSING_ON)
            names = (user.name for user in filter(None, [writer, *users]))
            yield _Site(node.output[0], rounding.tensor, tuple(names), rounding.low, rounding.high)
    for node, position, site in _operands(graph, original):
        # Such a constant has the type of its operator's activations.
        if node.input[position] in original.stored and not is_parameter(node, position):
            yield site


def _second_operands(graph: Graph, original: Graph) -> Iterator[_Site]:
    """Beside 16-bit activations, only these are narrow. A bias may be corrected for them."""
    for node, position, site in _operands(graph, original):
        layer, is_corrected, _ = graph.source(site.rounded).partition(CORRECTED)
        if is_corrected:
            yield replace(site, operators=(layer,))
        elif node.op_type in PRODUCTS and position == 1:
            yield site


def _operands(graph: Graph, original: Graph) -> Iterator[tuple[onnx.NodeProto, int, _Site]]:
    """Each rounded operand, after the float model's operator and the operand's position."""
    floats = {node.name: node for node in original.operators}
    for node in (node for node in graph.operators if node.name in floats):
        before = floats[node.name]
        for position, (name, exact) in enumerate(zip(node.input, before.input, strict=False)):
            rounding = graph.producer.get(name)
            if rounding and rounding.op_type == DEQUANTIZE:
                live = graph.producer.get(rounding.input[0])
                yield before, position, _Site(name, live.input[0] if live else exact, (node.name,))


def _by_layer(sites: Iterator[_Site], users_model: Path) -> list[list[_Site]]:
    """The numbered copies that a rewrite made of an operator, as for each head, are one layer."""
    own = {node.name for node in files.read_model(users_model).graph.node}
    layers = defaultdict(list)
    for site in (site for site in sites if site.operators):
        name = site.operators[0]
        layers[name if name in own else re.sub(r"(?<=[a-z])_\d+$", "", name)].append(site)
    return list(layers.values())


def _switch(layer: int) -> str:
    return f"npubench/rounds/{layer}"


def _switched(graph: Graph, original: Graph, layers: Sequence[list[_Site]]) -> onnx.ModelProto:
    """Edit the graph's model, so that an input turns each layer's rounding on or off."""
    builder, done = Builder(graph.model.graph, "npubench/"), set()
    for number, sites in enumerate(layers):
        switch = builder.input(_switch(number), [], "bool")
        for site in (site for site in sites if site.rounded not in done):
            done.add(site.rounded)
            given = site.exact
            if given in original.stored:
                (weights := builder.graph.initializer.add()).CopyFrom(original.stored[given])
                weights.name = given = f"{site.rounded}/weights"
            rounded = graph.producer[site.rounded].output[0] = f"{site.rounded}/rounded"
            exact = builder.op("Clip", given, np.float32(site.low), np.float32(site.high))
            # The CPU's Where takes longer over a layer's weights than the layer itself does.
            on, off = _passing_on(rounded), _passing_on(exact)
            builder.op("If", switch, outputs=[site.rounded], then_branch=on, else_branch=off)
    return graph.model


def _passing_on(tensor: str) -> onnx.GraphProto:
    body = Builder(onnx.GraphProto(name=tensor), f"{tensor}/")
    body.output(body.op("Identity", tensor))
    return body.graph
