"""Find the rewrite for a cause, by applying it: it must change the operator that is to blame.

So a study that tries no advice still never names a rewrite that has nothing to do there.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from npubench.finding import Finding, Remedy
from npubench.models.graph.products import is_product
from npubench.models.graph.view import named
from npubench.models.rewrites.catalog import REWRITES
from npubench.specs import Rules
from npubench.store.records import BROKEN_DB, Accuracy, ErrorStep, first_broken, first_grown
from npubench.worker.accuracy.inner_values import FloatRun

_OF_NUMBERS = ("fp16_overflow", "fp16_underflow", "large_whole_numbers")


def with_rewrite(cause: Finding, run: FloatRun) -> Finding:
    if cause.topic not in _OF_NUMBERS or cause.get("edge"):
        return cause
    changes = _changes(cause.topic, run)
    remedy = next((remedy for remedy, changed in changes if cause.get("name") in changed), None)
    return cause.having(remedy) if remedy else cause


def wrong_kernel(run: FloatRun, steps: Sequence[ErrorStep], accuracy: Accuracy) -> Finding | None:
    """An operator at the start of the error that a rewrite knows to be wrong."""
    graph, origin = run.graph, first_broken(steps)
    if origin is None and accuracy.least_snr_db >= BROKEN_DB:
        return None
    last = run.node_of(origin or first_grown(steps, accuracy.snr_db))
    suspects = _unseen(run, last)
    # The trace finds no error where reading an operator's output has prevented a fusion.
    pairs = ((graph.producer.get(node.input[0]), node) for node in graph.operators if node.input)
    fused = [(a, b) for a, b in pairs if steps and not last and a and is_product(a.op_type)]
    for remedy, changed in _changes("kernel", run):
        known = (node for node in suspects if node.name in changed)
        if node := next((node for node in known if _may_meet_its_fault(node, run)), None):
            return Finding.of("kernel", remedy, **named(node))
        if op_types := next(((a.op_type, b.op_type) for a, b in fused if b.name in changed), None):
            return Finding.of("kernel.fused", remedy, op_types=op_types)
    return None


def _unseen(run: FloatRun, last: onnx.NodeProto | None) -> list[onnx.NodeProto]:
    """The operator where the error shows, after those that no trace covers and that lead to it.

    Those are the operators of integers and booleans, and a model's only operator of floats.
    """
    graph, nodes = run.graph, []
    floats = {
        node.name for node in graph.operators if "float" in graph.tensor(node.output[0]).dtype
    }
    needed = {last.output[0]} if last else set(graph.outputs)
    for node in reversed(graph.operators):
        is_traced = node.name in floats and len(floats) > 1
        if (node is last or not is_traced) and not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _may_meet_its_fault(node: onnx.NodeProto, run: FloatRun) -> bool:
    """Most models have a Cast or an index, and only their negative integers go wrong."""
    position = {"Cast": 0, "OneHot": 0, "GatherElements": 1}.get(node.op_type)
    if position is None:
        return True
    return any(span.low < 0 for span in run.ranges([node.input[position]]).values())


def _changes(topic: str, run: FloatRun) -> Iterator[tuple[Remedy, set[str]]]:
    """Each rewrite that is made for the topic, with the names of the nodes that it changes."""
    # Imported here: onnx-ir is slow to load, and only a wrong answer needs it.
    from npubench.models.rewrites.apply import changed_by, starting_form

    with tempfile.TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as folder:
        start = starting_form(run.path, Path(folder))
        for name in (name for name, entry in REWRITES.items() if topic in entry.cures):
            changed = changed_by(name, start, Rules(), lambda: iter([run.feed]))
            yield Remedy("rewrites", name), changed
