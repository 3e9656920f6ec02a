"""The integer type of each tensor that differs from the scheme's own, as the quantizer takes it."""

from collections.abc import Collection
from typing import Any

import onnx
from onnxruntime.quantization import QuantType

from npubench.models.graph.architecture import is_decoder
from npubench.models.graph.tables import is_table
from npubench.models.graph.view import DEQUANTIZE, Graph, attribute
from npubench.models.schemes.catalog import bits
from npubench.specs import Rules, Scheme

Overrides = dict[str, list[dict[str, Any]]]

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# The quantizer gives their outputs the scale of their first input, or folds them into its writer.
SAME_SCALE = frozenset(
    (
        *("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Expand", "Slice", "Split"),
        *("Gather", "GatherElements", "MaxPool", "Resize", "Pad", "Relu", "Clip"),
    )
)
_WIDER = {"s8": "s16", "u8": "u16"}


def quant_type(word: str) -> QuantType:
    return QuantType[f"Q{'U' if word[0] == 'u' else ''}Int{bits(word)}"]


def overrides(graph: Graph, scheme: Scheme, rules: Rules, wide: Collection[str]) -> Overrides:
    """`wide` names the operators that get more bits: for 8-bit activations, or else for weights."""
    settings: Overrides = {}
    written: dict[str, str] = {}
    # For each activation, the operators that read it in each type.
    readers: dict[str, dict[str, set[str]]] = {}
    for node in graph.operators:
        own, weights = scheme.activations, scheme.weights
        if node.name in wide and bits(own) == 8:
            own = _WIDER[own]
        elif node.name in wide:
            weights = "s8" if weights == "s4" else "s16"
        if scheme.narrow_embeddings and is_table(graph, node):
            own = f"{own[0]}8"
        elif is_decoder(graph) and node.op_type == "Reshape" and node.input[0] in graph.inputs:
            # The cache of keys, on its way to being a live operand.
            own = _live_operand(own, weights) if rules.narrow_live_operands else own
        elif node.op_type in SAME_SCALE:
            own = written.get(node.input[0], own)
        written |= dict.fromkeys(node.output, own)
        for position, name in enumerate(node.input):
            if not name or graph.tensor(name).dtype not in ("float32", "?"):
                continue
            second = node.op_type in PRODUCTS and position == 1
            if name not in graph.constants:
                narrowed = second and node.op_type == "MatMul" and rules.narrow_live_operands
                read = _live_operand(own, weights) if narrowed else own
                readers.setdefault(name, {}).setdefault(read, set()).add(node.name)
            elif name in graph.producer and graph.producer[name].op_type == DEQUANTIZE:
                continue
            elif second:
                settings[name] = [_weights(graph, node, scheme, rules, weights)]
            elif own != scheme.activations and not is_parameter(node, position):
                settings[name] = [_activation(scheme, own)]
    for name in {*written, *readers}:
        types = readers.get(name, {})
        own = written.get(name) or (next(iter(types)) if len(types) == 1 else scheme.activations)
        # The quantizer converts a tensor to one other type at most.
        if others := sorted(set(types) - {own}, key=bits):
            receivers = set().union(*(types[other] for other in others))
            convert = _activation(scheme, others[-1]) | {"recv_nodes": receivers}
            settings[name] = [_activation(scheme, own) | {"convert": convert}]
        elif own != scheme.activations and graph.tensor(name).dtype in ("float32", "?"):
            settings[name] = [_activation(scheme, own)]
    return settings


def has_16_bits(activation: str, scheme: Scheme, settings: Overrides) -> bool:
    """Whether it has them for its writer and for all its readers."""
    (own,) = settings.get(activation, [_activation(scheme, scheme.activations)])
    return all(side["quant_type"].name.endswith("16") for side in (own, own.get("convert", own)))


def _live_operand(activations: str, weights: str) -> str:
    """16 bits meet 8 bits or 16 signed ones, since a device may narrow others in silence."""
    if bits(activations) == 8:
        return "s7" if weights == "s7" else activations
    return weights if weights in ("s16", "s7") else f"{activations[0]}8"


def _activation(scheme: Scheme, word: str) -> dict[str, Any]:
    signed_operand = word == "s16" and scheme.activations[0] == "u"
    return {"quant_type": quant_type(word), "symmetric": scheme.symmetric or signed_operand}


def _weights(
    graph: Graph, node: onnx.NodeProto, scheme: Scheme, rules: Rules, word: str
) -> dict[str, Any]:
    no_offset = scheme.per_channel and not rules.offsets_per_channel
    symmetric = scheme.symmetric or ((word[0] == "s" or no_offset) and word != "s7")
    setting = {"quant_type": quant_type(word), "symmetric": symmetric}
    if word == "s7":
        setting["reduce_range"] = True
    if scheme.per_channel and (axis := _channel_axis(graph, node)) is not None:
        setting["axis"] = axis
    return setting


def is_parameter(node: onnx.NodeProto, position: int) -> bool:
    """A bias, or a norm's gain: the quantizer has rules of its own for those."""
    return position > 0 and (node.op_type in PRODUCTS or "Normalization" in node.op_type)


def _channel_axis(graph: Graph, node: onnx.NodeProto) -> int | None:
    if node.op_type == "MatMul":
        return 1 if len(graph.tensor(node.input[1]).shape or ()) == 2 else None
    return 0 if node.op_type == "Conv" or attribute(node, "transB") else 1
