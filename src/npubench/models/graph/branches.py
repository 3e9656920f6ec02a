"""Replace each `If` whose condition is known before the first run by the branch that it takes."""

import functools

import onnx

from npubench.finding import Finding
from npubench.models.best_effort import best_effort
from npubench.models.graph import deciders, tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.files import all_graphs
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array


def fold_conditions(model: onnx.ModelProto) -> None:
    # A branch may hold further Ifs, and may make known the shapes that other conditions read.
    while taken := _taken_branches(Graph(model)):
        for output, branch in taken.items():
            _inline(model, output, branch)
        tidy.forget_sizes(model)


def control_flow(graph: Graph, node: onnx.NodeProto) -> Finding:
    """The finding for a node with a body. An If's names the inputs that could pin its branch."""
    if node.op_type != "If":
        return Finding("loop")
    return Finding.of("branch", switches=deciders.switches(graph, node))


def _taken_branches(graph: Graph) -> dict[str, str]:
    """The attribute that holds the branch, by the first output of each If that is decided."""

    @functools.cache
    def value(name: str) -> Array:
        return graph.value(name, read=value)

    taken = {}
    for node in graph.nodes:
        if node.op_type == "If" and node.input[0] in graph.constants:
            with best_effort(f"Working out the condition of '{node.name}'"):
                holds = value(node.input[0]).item()
                taken[node.output[0]] = "then_branch" if holds else "else_branch"
    return taken


def _inline(model: onnx.ModelProto, output: str, side: str) -> None:
    nodes = model.graph.node
    position = next(index for index, node in enumerate(nodes) if output in node.output)
    results = list(nodes[position].output)
    branch = onnx.ModelProto(graph=attribute(nodes[position], side))
    del nodes[position]

    # A body's names need only differ from those around it, so other bodies may use them too.
    in_use = {*results, *(name for graph in all_graphs(model.graph) for name in _defined(graph))}
    names = {name: f"{output}/{name}" for name in _defined(branch.graph) if name in in_use}
    computed = {name for node in branch.graph.node for name in node.output}
    copies = {}
    for value, result in zip(branch.graph.output, results, strict=True):
        if value.name in computed:
            computed.remove(value.name)
            names[value.name] = result
        else:
            copies[result] = names.get(value.name, value.name)
    tidy.rename(branch, names)
    for result, source in copies.items():
        Builder(branch.graph).op("Identity", source, name="", outputs=[result])
    for tensor in branch.graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    model.graph.initializer.extend(branch.graph.initializer)
    for offset, node in enumerate(branch.graph.node):
        nodes.insert(position + offset, node)


def _defined(graph: onnx.GraphProto) -> list[str]:
    computed = (name for node in graph.node for name in node.output if name)
    return [*(v.name for v in graph.input), *(t.name for t in graph.initializer), *computed]
