"""Name `replace_ops` as the remedy for a refusal only where it would change the refused node.

The kind of refusal can't tell that, so the rewrite is made here, in memory, and thrown away.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from npubench.backends.placement import Origins
from npubench.errors import CellError
from npubench.finding import Remedy
from npubench.models import formats
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, precompiled
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.rewrites.catalog import SIMPLIFY
from npubench.specs import Rules
from npubench.store.records import Check, Operator

_REWRITE = "replace_ops"
# From the runtime's name and type for a node.
_Remedies = Callable[[str, str], list[Remedy]]


def with_remedies(check: Check, graph: Graph, model: Path, rules: Rules) -> Check:
    """After `fallback.explained`, so that an operator gets the remedy of its root."""
    remedies, titled = _remedies(graph, model, rules), _by_title(graph)

    def completed(operator: Operator) -> Operator:
        if operator.refusal is None:
            return operator
        own = remedies(*titled.get(operator.root, (operator.name, operator.op_type)))
        return replace(operator, refusal=operator.refusal.having(*own))

    return replace(check, operators=tuple(map(completed, check.operators)))


@contextlib.contextmanager
def naming_remedies(graph: Graph, model: Path, rules: Rules) -> Iterator[None]:
    """For a compiler that rejects the whole model at one node."""
    try:
        yield
    except CellError as error:
        rejection = error.finding
        if rejection and (node := _by_title(graph).get(rejection.get("place"))):
            own = _remedies(graph, model, rules)(*node)
            causes = tuple(cause.having(*own) for cause in rejection.causes)
            error.finding = replace(rejection, causes=causes)
        raise


def _by_title(graph: Graph) -> dict[str, tuple[str, str]]:
    return {f"{node.op_type} '{node.name}'": (node.name, node.op_type) for node in graph.nodes}


def _remedies(graph: Graph, model: Path, rules: Rules) -> _Remedies:
    if formats.of_stored(model).editable and not precompiled.contexts(graph.model):
        with best_effort(f"Trying {_REWRITE}"):
            return _matched(Origins(graph), *_dry_run(model, rules))
    return lambda name, op_type: []


def _dry_run(model: Path, rules: Rules) -> tuple[Origins, set[str]]:
    """The form that rewrites start from, and the names of its nodes that this one changes."""
    # Imported here: onnx-ir is slow to load, and a model that the device takes doesn't need it.
    from npubench.models.rewrites.apply import changed_by, starting_form

    with tempfile.TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as scratch:
        start = starting_form(model, Path(scratch))
        return Origins(Graph(files.read_model(start))), changed_by(_REWRITE, start, rules)


def _matched(given: Origins, start: Origins, changed: set[str]) -> _Remedies:
    # The runtime writes out the functions that it has no kernel for, under names that vary.
    unnamed = {n.op_type for n in start.graph.nodes if n.name in changed and not given.find(n.name)}

    def remedies(name: str, op_type: str) -> list[Remedy]:
        if (node := given.find(name)) is None:
            return [Remedy("rewrites", _REWRITE)] if op_type in unnamed else []
        successor = start.find(name) or start.graph.producer.get(node.output[0])
        if successor and successor.name in changed:
            return [Remedy("rewrites", _REWRITE)]
        # A newer opset has another operator for it, or the runtime fuses it there.
        is_gone = node.op_type == op_type and (not successor or successor.op_type != op_type)
        is_work = op_type not in (QUANTIZE, DEQUANTIZE)
        return [Remedy("rewrites", SIMPLIFY)] if is_gone and is_work else []

    return remedies
