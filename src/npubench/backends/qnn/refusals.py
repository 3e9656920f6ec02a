"""Why the NPU doesn't take a node.

The provider often says only "Failed to add node". The compiler's own reason is then in the log,
just before the line that names the node.
"""

import re
from collections.abc import Mapping

import onnx

from npubench.backends.placement import UNKNOWN_SHAPE, Origins, Refusal
from npubench.backends.qnn import op_trace
from npubench.models import runtime
from npubench.models.graph.view import Graph, attribute

_STARTED = "validate OpConfig"
_FAILED = re.compile(r"backendValidateOpConfig\(\) failed for node `(.*)` of type")
_COMPLAINT = re.compile(r"<E> (?:\[\d+\] )?([^\r\n\x1b]+)")
# These only report that something went wrong, or are logged by every compile.
_SAYS_NOTHING = re.compile(r"validateOpConfig failed|Failed to validate op|unexpected GraphHtp")
# At the most verbose level: the nodes of one group, and the provider's reason.
_GROUP = re.compile(
    r"Validation FAILED[^\n]*\n((?:\tOperator type[^\n]*\n)+)\tREASON : ([^\n\x1b]+)"
)
_NO_FLOATS = Refusal(
    "This chip has no fp16, so its NPU can't compute in floats",
    "Quantize the whole model, with the scheme u8 or a16w8.",
)


def of_nodes(origins: Origins, traced: Mapping[str, str], log: str) -> dict[str, Refusal]:
    """By the runtime's name for the node. `traced` holds the provider's own reasons."""
    reasons = {
        name: op_trace.first_sentence(reason)
        for nodes, reason in _GROUP.findall(log)
        for name in re.findall(r"Node name: (.*) Node index", nodes)
    }
    found = {name: _of_provider(reason) for name, reason in {**reasons, **traced}.items()}
    for attempt in log.split(_STARTED):
        if (failed := _FAILED.search(attempt)) and (said := complaint(attempt[: failed.start()])):
            name, node = _named(origins, failed[1])
            found[name] = _of_compiler(said, origins.graph, node)
    return found


def complaint(log: str) -> str | None:
    """The compiler's first error."""
    return next((text for text in _COMPLAINT.findall(log) if not _SAYS_NOTHING.search(text)), None)


def _named(origins: Origins, name: str) -> tuple[str, onnx.NodeProto | None]:
    """The provider names the further nodes that it makes of an operator after that operator."""
    for end in range(len(name), 0, -1):
        if (end == len(name) or name[end] == "_") and (node := origins.find(name[:end])):
            return name[:end], node
    return name, None


def _of_provider(reason: str) -> Refusal:
    if "Cannot get shape" in reason:
        return Refusal(UNKNOWN_SHAPE)
    if "op_affinity" in reason:
        return Refusal(
            "The provider keeps it on the CPU, by default or by its option op_affinity",
            "Try the rewrite replace_ops (--rewrite), or export the model with standard operators, "
            "not ONNX Runtime's fused ones.",
        )
    if "are not supported by QNN" in reason:
        cure = "Write it with other operators (try --rewrite replace_ops), or move it to the ends."
        return Refusal(reason, cure)
    return Refusal(reason)


def _of_compiler(said: str, graph: Graph, node: onnx.NodeProto | None) -> Refusal:
    if "support FP16" in said:
        return _NO_FLOATS
    if rank := re.search(r"incorrect Rank (\d+)", said):
        most = min(int(rank[1]) - 1, 5)
        return Refusal(
            f"The compiler refuses its tensor of rank {rank[1]}",
            f"Merge neighbouring axes, or drop those of size 1, to bring it to rank {most}."
            + (" Inside the graph, the rewrite lower_rank does that." if most == 5 else ""),
        )
    if node is not None and re.search(r"datatypes|None of the combinations", said):
        return _of_types(graph, node)
    if node is not None and (value := re.search(r"incorrect Value (-?\d+)", said)):
        return _of_attributes(said, node, int(value[1]))
    return Refusal(f"The compiler says: {runtime.plain_message(said)}")


def _of_types(graph: Graph, node: onnx.NodeProto) -> Refusal:
    types = [graph.tensor(graph.source(name)).dtype for name in node.input if name]
    if "Normalization" in node.op_type and types[1:2] in (["int8"], ["int16"]):
        return Refusal(
            f"Its scale is signed ({types[1]}), which the NPU refuses beside {types[0]} values",
            "Quantize its scale as unsigned, as the schemes u8 and a16w8 do.",
        )
    result = graph.tensor(graph.result(node.output[0])).dtype
    cure = "Give it operands that are all floats, or all in Q/DQ form as in the scheme u8 or a16w8."
    if "float64" in (*types, result):
        cure = "Export the model in float32."
    return Refusal(f"The NPU has no {node.op_type} from {', '.join(types)} to {result}", cure)


def _of_attributes(said: str, node: onnx.NodeProto, value: int) -> Refusal:
    strides, dilations = (attribute(node, name, [1]) for name in ("strides", "dilations"))
    if (
        node.op_type == "Conv"
        and attribute(node, "group", 1) > 1
        and min(max(strides), max(dilations)) > 1
    ):
        return Refusal(
            f"The NPU takes a depthwise convolution with strides ({strides}) or with dilations "
            f"({dilations}), but not with both",
            "Give it strides of 1, and take every other position with a Slice after it, or add the "
            "rewrite replace_ops (--rewrite).",
        )
    having = [
        f"{a.name}={attribute(node, a.name)}" for a in node.attribute if value in (a.i, *a.ints)
    ]
    where = f", and it has {' and '.join(having)}" if having else ""
    return Refusal(
        f"The compiler says that it {runtime.plain_message(said)}{where}",
        "Write it without that setting, or move it to the graph's ends.",
    )
