"""Why the NPU doesn't take a node.

The provider often says only "Failed to add node". The compiler's own reason is then in the log,
just before the line that names the node.
"""

import re
from collections.abc import Mapping

import onnx

from npubench.backends.placement import Origins, quoted, too_large
from npubench.backends.qnn import BACKEND, op_trace
from npubench.finding import Finding
from npubench.models import runtime
from npubench.models.graph.view import Graph, attribute

_STARTED = "validate OpConfig"
_FAILED = re.compile(r"backendValidateOpConfig\(\) failed for node `(.*)` of type")
_COMPLAINT = re.compile(r"<E> (?:\[\d+\] )?([^\r\n\x1b]+)")
# These only report that something went wrong, or are logged by every compile.
_SAYS_NOTHING = re.compile(r"validateOpConfig failed|Failed to validate op|unexpected GraphHtp")
# Once every node is accepted, the compiler's errors name the node that a failed kernel is from.
_IN_KERNEL = re.compile(r'<E> "(.*?)" generated: ([^\r\n\x1b]+)')
# A kernel that fails takes many of its neighbours with it, and those are logged first.
_FOLLOWS = "could not create op"
_NEEDS = re.compile(r"[Rr]equires (0x[0-9a-f]+|\d+) bytes(?:.*TCM size of (0x[0-9a-f]+))?")
# At the most verbose level: the nodes of one group, and the provider's reason.
_GROUP = re.compile(
    r"Validation FAILED[^\n]*\n((?:\tOperator type[^\n]*\n)+)\tREASON : ([^\n\x1b]+)"
)


def of_nodes(origins: Origins, traced: Mapping[str, str], log: str) -> dict[str, Finding]:
    """By the runtime's name for the node. `traced` holds the provider's own reasons."""
    reasons = {
        name: op_trace.first_sentence(reason)
        for nodes, reason in _GROUP.findall(log)
        for name in re.findall(r"Node name: (.*) Node index", nodes)
    }
    refusals = {
        name: _of_form(origins.find(name), reason) or _of_provider(reason)
        for name, reason in {**reasons, **traced}.items()
    }
    for attempt in log.split(_STARTED):
        if (failed := _FAILED.search(attempt)) and (said := complaint(attempt[: failed.start()])):
            name, node = _named(origins, failed[1])
            refusals[name] = _of_compiler(said, origins.graph, node)
    return refusals


def of_graph(origins: Origins, log: str, capacity_bytes: int | None) -> Finding | None:
    """Why the graph did not compile, if that was after each of its nodes was accepted."""
    errors = _IN_KERNEL.findall(log)
    first = min(errors, key=lambda error: _FOLLOWS in error[1], default=None)
    name, said = first or ("", "")
    node = _named(origins, name)[1]
    if needs := _NEEDS.search(said) or _NEEDS.search("\n".join(re.findall("::ERROR:.*", log))):
        capacity_bytes = int(needs[2], 0) if needs[2] else capacity_bytes
        # The node is to blame only if its own line has the size.
        node, name = (node, name) if needs[0] in said else (None, "")
        refusal = too_large(origins.graph, node, int(needs[1], 0), capacity_bytes)
    elif first:
        refusal = _of_compiler(said, origins.graph, node)
    else:
        return None
    return rejected(refusal, node, name)


def rejected(refusal: Finding, node: onnx.NodeProto | None, name: str) -> Finding:
    """`name` is the runtime's, for a node that the model lacks."""
    place = f"{node.op_type} '{node.name}'" if node else name and f"'{name}'"
    return Finding.of("rejected", refusal, place=place)


def complaint(log: str) -> str | None:
    """The compiler's first error."""
    return next((text for text in _COMPLAINT.findall(log) if not _SAYS_NOTHING.search(text)), None)


def _named(origins: Origins, name: str) -> tuple[str, onnx.NodeProto | None]:
    """The provider names the further nodes that it makes of an operator after that operator."""
    for end in range(len(name), 0, -1):
        if (end == len(name) or name[end] == "_") and (node := origins.find(name[:end])):
            return name[:end], node
    return name, None


def _of_form(node: onnx.NodeProto | None, said: str) -> Finding | None:
    """Where the way in which the file was quantized is at fault, and not the operator."""
    if node is None or "Cannot get shape" in said:
        return None
    if node.op_type.startswith(("QLinear", "QGemm")):
        return Finding("integer_operator")
    if node.op_type == "MatMulNBits":
        return Finding.of("packed_product", said=said)
    # The provider says this of blocks too.
    if "standalone DQ op with per-channel" in said:
        size = attribute(node, "block_size") or None
        return Finding.of("weights_with_many_scales", block_size=size)
    return None


def _of_provider(said: str) -> Finding:
    if "Cannot get shape" in said:
        return Finding("unknown_shape")
    if "op_affinity" in said:
        return Finding.of("kept_on_cpu", option="op_affinity")
    unsupported = "are not supported by QNN" in said
    return quoted("unsupported_operator" if unsupported else "runtime_says", said)


def _of_compiler(said: str, graph: Graph, node: onnx.NodeProto | None) -> Finding:
    if "support FP16" in said:
        return Finding("no_floats")
    if match := re.search(r"incorrect Rank (\d+)", said):
        rank = int(match[1])
        return Finding.of(
            "rank_too_high", rank=rank, most=min(rank - 1, BACKEND.traits.rules.most_axes)
        )
    if node is not None and re.search(r"datatypes|None of the combinations", said):
        return _of_types(graph, node)
    if node is not None and (value := re.search(r"incorrect Value (-?\d+)", said)):
        return _of_attributes(said, node, int(value[1]))
    return quoted("compiler_says", runtime.plain_message(said))


def _of_types(graph: Graph, node: onnx.NodeProto) -> Finding:
    types = tuple(graph.tensor(graph.source(name)).dtype for name in node.input if name)
    if "Normalization" in node.op_type and types[1:2] in (("int8",), ("int16",)):
        return Finding.of("signed_scale", value_type=types[0], scale_type=types[1])
    result = graph.tensor(graph.result(node.output[0])).dtype
    kind = "unsupported_float64" if "float64" in (*types, result) else "unsupported_types"
    return Finding.of(kind, op_type=node.op_type, types=types, result=result)


def _of_attributes(said: str, node: onnx.NodeProto, value: int) -> Finding:
    strides, dilations = (attribute(node, name, [1]) for name in ("strides", "dilations"))
    depthwise = node.op_type == "Conv" and attribute(node, "group", 1) > 1
    if depthwise and min(max(strides), max(dilations)) > 1:
        settings = {"strides": str(strides), "dilations": str(dilations)}
        return Finding.of("strided_dilated_depthwise", **settings)
    having = tuple(
        f"{a.name}={attribute(node, a.name)}" for a in node.attribute if value in (a.i, *a.ints)
    )
    return quoted("unsupported_attribute", runtime.plain_message(said)).having(attributes=having)
