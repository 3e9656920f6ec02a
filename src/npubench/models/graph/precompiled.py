"""Models that a provider has compiled already. Each compiled subgraph is one EPContext node."""

import onnx

_CONTEXT = "EPContext"


def contexts(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if is_context(node)]


def is_context(node: onnx.NodeProto) -> bool:
    return node.op_type == _CONTEXT


def provider(model: onnx.ModelProto) -> str | None:
    """Who compiled it, as in `OpenVINO`. None for a model that is not precompiled."""
    for node in contexts(model):
        source = _attributes(node).get("source", onnx.AttributeProto()).s.decode(errors="replace")
        return source.removesuffix("ExecutionProvider") or "another provider"
    return None


def binary_names(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    """The attributes that name a binary beside the model. Others hold the binary itself."""
    nodes = (_attributes(node) for node in contexts(model))
    beside = (given for given in nodes if "embed_mode" in given and given["embed_mode"].i == 0)
    return [name for given in beside if (name := given.get("ep_cache_context")) and name.s]


def _attributes(node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
    return {attribute.name: attribute for attribute in node.attribute}
