"""Models that a provider has compiled already. Each compiled subgraph is one EPContext node."""

import re

import onnx

_CONTEXT = "EPContext"
# QNN's provider writes `v2:BACKEND:SDK:API:ARCHITECTURES:CHIPS:...`, with 0 for what is not set.
_QNN_INFO = "ep_compatibility_info.QNNExecutionProvider"
_QNN_SOC_MODELS = re.compile(r"v2(?::[^:]*){4}:(\d+(?:,\d+)*):")


def contexts(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if is_context(node)]


def is_context(node: onnx.NodeProto) -> bool:
    return node.op_type == _CONTEXT


def provider(model: onnx.ModelProto) -> str | None:
    """Who compiled it, as in `QNN`. None for a model that is not precompiled."""
    for node in contexts(model):
        source = _attributes(node).get("source", onnx.AttributeProto()).s.decode(errors="replace")
        return source.removesuffix("ExecutionProvider") or "another provider"
    return None


def binary_names(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    """The attributes that name a binary beside the model. Others hold the binary itself."""
    nodes = (_attributes(node) for node in contexts(model))
    beside = (given for given in nodes if "embed_mode" in given and given["embed_mode"].i == 0)
    return [name for given in beside if (name := given.get("ep_cache_context")) and name.s]


def soc_models(model: onnx.ModelProto) -> set[int]:
    """Qualcomm's numbers for the chips that it was compiled for. Empty if it doesn't say."""
    info = next((entry.value for entry in model.metadata_props if entry.key == _QNN_INFO), "")
    match = _QNN_SOC_MODELS.match(info)
    return set(map(int, match[1].split(","))) - {0} if match else set()


def _attributes(node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
    return {attribute.name: attribute for attribute in node.attribute}
