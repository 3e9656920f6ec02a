"""A graph's operators in Graphviz's DOT language."""

import re
from collections.abc import Mapping

from npubench.models.graph.view import Graph, reads

_PLAIN, _ON_CPU, _ON_DEVICE = "#eef0f3", "#a8d1ec", "#f5bf94"


def to_dot(graph: Graph, title: str, places: Mapping[str, str] | None = None) -> str:
    """`places` says where each node runs, by name. One that it lacks was fused or removed."""
    lines = [
        f"graph [label={_quoted(title)}, labelloc=t, fontname=Helvetica];",
        'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=10];',
        "edge [fontname=Helvetica, fontsize=9];",
    ]
    makers: dict[str, str] = {}

    def edge(tensor: str, target: str) -> None:
        if maker := makers.get(graph.source(tensor)) or makers.get(tensor):
            lines.append(f"{maker} -> {target} [label={_quoted(f' {graph.tensor(tensor)}')}];")

    def port(identifier: str, name: str) -> str:
        label = _quoted(name, graph.tensor(name).dtype)
        lines.append(f"{identifier} [label={label}, shape=ellipse, fillcolor=white];")
        return identifier

    for index, name in enumerate(graph.inputs):
        makers[name] = port(f"in{index}", name)
    for index, node in enumerate(graph.operators):
        place = places.get(node.name) if places else None
        colour = _PLAIN if place is None else _ON_CPU if place == "CPU" else _ON_DEVICE
        where = [f"on the {place}" if place else "fused or removed"] if places else []
        label = _quoted(node.op_type, node.name, *where)
        lines.append(f'n{index} [label={label}, fillcolor="{colour}"];')
        for tensor in dict.fromkeys(reads(node)):
            edge(tensor, f"n{index}")
        makers |= {t: f"n{index}" for name in node.output for t in (name, graph.result(name))}
    for index, name in enumerate(graph.outputs):
        edge(name, port(f"out{index}", name))
    return "digraph model {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quoted(*lines: str) -> str:
    printable = (re.sub(r"[\x00-\x1f]", " ", line).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(re.sub(r'["\\]', r"\\\g<0>", line) for line in printable) + '"'
