"""The operators that a scheme's `wider` or `keep_float` names, or a device's rules."""

import fnmatch
from collections.abc import Sequence

import onnx

from npubench.errors import CellError
from npubench.models.graph import flow
from npubench.models.graph.view import Graph

# What the runtime appends to the name of a MatMul when it takes in its bias.
_FUSED_MATMUL = "/MatMulAddFusion"


def named(graph: Graph, patterns: Sequence[str]) -> set[str]:
    """Each pattern is a type, a name, a glob, or the start of names up to a slash."""
    names: set[str] = set()
    for pattern in patterns:
        if not (own := {node.name for node in graph.operators if _matches(node, pattern)}):
            types = ", ".join(sorted({node.op_type for node in graph.operators}))
            raise CellError(
                "unsupported",
                f"The scheme names '{pattern}', and the simplified model has no operator of that "
                f"type or name. Its types are {types}.",
            )
        names |= own
    return names


def of_products(names: Sequence[str], patterns: Sequence[str], *, strict: bool) -> set[str]:
    """As `named`, for the MatMuls of a graph that is yet to be written."""
    nodes, chosen = [onnx.NodeProto(name=name, op_type="MatMul") for name in names], set[str]()
    for pattern in patterns:
        if not (own := {node.name for node in nodes if _matches(node, pattern)}) and strict:
            raise CellError(
                "unsupported",
                f"The scheme names '{pattern}', and the model has no matrix of that name. They "
                f"are named like {names[0]} and {names[-1]}.",
            )
        chosen |= own
    return chosen


def reading_casts(graph: Graph) -> set[str]:
    """The operators that get the floats which a Cast makes of wide integers, or pass those on."""

    def is_cast(name: str) -> bool:
        dtypes = (graph.tensor(each).dtype for each in (name, flow.source(graph, name)))
        return "float" in next(dtypes) and next(dtypes) in ("int32", "int64")

    return {node.name for node in graph.operators if any(map(is_cast, node.input))}


def _matches(node: onnx.NodeProto, pattern: str) -> bool:
    types = (node.op_type, *(["MatMul"] if node.name.endswith(_FUSED_MATMUL) else []))
    return (
        pattern.lower() in map(str.lower, types)
        or f"{node.name}/".startswith(f"{pattern.rstrip('/')}/")
        or fnmatch.fnmatchcase(node.name, pattern)
    )
