"""The inputs whose values decide a branch or a size, and the values that mean something to them.

Noise is no value for these: a sample rate of 3 would choose a branch by accident.
"""

from collections.abc import Iterable

import onnx

from npubench.models.best_effort import best_effort
from npubench.models.graph import flow, unknown_shapes
from npubench.models.graph.view import MEASURES, Graph, is_random, reads

# A shape has no more numbers than this. A longer input is data, and not a setting.
_MOST_ELEMENTS = 5
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_TESTS = ("If", "Not", "And", "Or", "Xor")
_PICKS = flow.MOVES | {"Gather", "ReduceMax", "ReduceMin"}


def switches(graph: Graph, node: onnx.NodeProto) -> tuple[str, ...]:
    """The inputs that, once pinned, fix an If's branch or a node's size. Empty if data does."""
    deciding = node.input if node.op_type == "If" else unknown_shapes.sizing_operands(node)
    behind = _behind(graph, deciding)
    names = tuple(name for name in graph.inputs if name in behind)
    by_chance = any(is_random(graph.producer[name]) for name in behind & graph.producer.keys())
    return names if not by_chance and all(_is_setting(graph, name) for name in names) else ()


def seeded_values(graph: Graph) -> dict[str, float]:
    """What the settings behind a branch or a size get in place of noise."""
    conditions = [node.input[0] for node in graph.nodes if node.op_type == "If"]
    sized = [n for n in unknown_shapes.sized_by_data(graph) if not unknown_shapes.counts(n)]
    sizes = [name for node in sized for name in unknown_shapes.sizing_operands(node)]
    behind_sizes, behind_conditions, values = _behind(graph, sizes), _behind(graph, conditions), {}
    for name in graph.inputs:
        if not (name in behind_sizes or name in behind_conditions) or not _is_setting(graph, name):
            continue
        if compared := compared_with(graph, name):
            values[name] = compared[0]
        elif name in behind_sizes and "float" in graph.tensor(name).dtype:
            # Such as a speed. A negative one would leave nothing, and a tiny one too much.
            values[name] = 1
    return values


def compared_with(graph: Graph, name: str) -> list[float]:
    """The values that the model tests an input for. Those that it must equal come first."""
    is_integer, values = "int" in graph.tensor(name).dtype, list[float]()
    tests = [node for node in graph.nodes if node.op_type in (*_COMPARISONS, *_TESTS)]
    for node in sorted(tests, key=lambda node: (node.op_type != "Equal", node.op_type in _TESTS)):
        others = [n for n in node.input if flow.source(graph, n, _PICKS) != name]
        if len(others) == len(node.input):
            continue
        if node.op_type in _TESTS or graph.tensor(name).dtype == "bool":
            values += [1, 0]
        elif others and others[0] in graph.constants:
            with best_effort(f"Working out what '{name}' is compared with"):
                constant = graph.value(others[0])
                if constant.size == 1:
                    values.append(constant.item())
                elif is_integer and node.op_type != "Equal":
                    # A length that is compared with every position. This one hides none.
                    values.append(constant.max().item() + 1)
    return [v for v in dict.fromkeys(values) if not is_integer or float(v).is_integer()]


def _is_setting(graph: Graph, name: str) -> bool:
    elements = graph.tensor(name).elements or 0
    largest = max(graph.tensor(other).elements or 0 for other in graph.inputs)
    return elements == 1 or (0 < elements <= _MOST_ELEMENTS and elements < largest)


def _behind(graph: Graph, names: Iterable[str]) -> set[str]:
    """These tensors, and all whose values they are computed from."""
    used = set(names)
    for node in reversed(graph.nodes) if used else ():
        if node.op_type not in MEASURES and not used.isdisjoint(node.output):
            used.update(reads(node))
    return used
