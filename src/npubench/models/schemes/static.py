"""Static quantization to Q/DQ form, with min-max calibration, by ONNX Runtime's quantizer."""

from collections.abc import Collection, Iterator
from typing import Any

import onnx
from onnxruntime.quantization import QuantType
from onnxruntime.quantization import quantize as run_quantizer
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from npubench.models.formats import Encodings
from npubench.models.graph import edit, files
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Feed
from npubench.models.schemes.apply import Conversion
from npubench.models.schemes.edges import narrow_live_operands, strip_float_io

Overrides = dict[str, list[dict[str, Any]]]


class _Reader:
    """Calibration inputs, as the quantizer reads them."""

    def __init__(self, feeds: Iterator[Feed]) -> None:
        self._feeds = feeds

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def quantize(
    conversion: Conversion,
    activations: str,
    weights: str,
    per_channel: bool = False,
    integer_io: bool = False,
    seven_bits: bool = False,
    float_types: Collection[str] = (),
) -> Encodings:
    source = conversion.simplified()
    model = files.read_model(source)
    _flatten_biases(model)
    files.write_model(model, source)
    config = get_qnn_qdq_config(
        model,
        _Reader(conversion.calibration()),
        activation_type=QuantType[activations],
        # Only the weights of products are taken per channel or in fewer bits.
        weight_type=QuantType["QUInt8" if per_channel or seven_bits else weights],
        init_overrides=_overrides(Graph(model), activations, weights, per_channel, seven_bits),
        # Left on, it would narrow a whole MatMul to match the operand that we narrow.
        add_qtype_converts=False,
    )
    config.use_external_data_format = True
    config.nodes_to_exclude = [n.name for n in model.graph.node if n.op_type in float_types]
    # Otherwise an input that first meets a Transpose or a Reshape would stay a float.
    config.extra_options["ForceQuantizeNoInputCheck"] = integer_io
    run_quantizer(source, conversion.target, config)
    if seven_bits:
        narrow_live_operands(conversion.target)
    return strip_float_io(conversion.target) if integer_io else {}


def _flatten_biases(model: onnx.ModelProto) -> None:
    """The quantizer mishandles a 1xN bias beside weights that have a scale per channel."""
    biases = {
        name for node in model.graph.node if node.op_type == "Gemm" for name in node.input[2:]
    }
    biases -= {name for node in model.graph.node if node.op_type != "Gemm" for name in node.input}
    for tensor in model.graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
            del tensor.dims[0]
    edit.forget_shapes(model.graph, biases)


def _overrides(
    graph: Graph, activations: str, weights: str, per_channel: bool, seven_bits: bool
) -> Overrides:
    """The type of each product's second operand."""
    overrides: Overrides = {}
    for node in graph.operators:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        name = node.input[1]
        if graph.tensor(name).dtype not in ("float32", "?"):
            continue
        setting = {"quant_type": QuantType[weights], "symmetric": weights.startswith("QInt")}
        if seven_bits:
            setting["symmetric"] = False
        if name in graph.constants:
            setting |= {"reduce_range": True} if seven_bits else {}
            axis = _channel_axis(graph, node) if per_channel else None
            overrides[name] = [setting if axis is None else setting | {"axis": axis}]
        elif node.op_type == "MatMul" and (activations == "QUInt16" or seven_bits):
            # The NPU multiplies 16 bits by 8 unsigned or 16 signed ones, and narrows anything
            # else in silence.
            live = (
                setting if weights == "QInt16" or seven_bits else {"quant_type": QuantType.QUInt8}
            )
            users = graph.consumers[name]
            if name in graph.inputs and len(users) == 1:
                overrides[name] = [live]
            else:
                receivers = {u.name for u in users if u.op_type == "MatMul" and u.input[1] == name}
                convert = live | {"recv_nodes": receivers}
                overrides[name] = [{"quant_type": QuantType[activations], "convert": convert}]
    return overrides


def _channel_axis(graph: Graph, node: onnx.NodeProto) -> int | None:
    if node.op_type == "MatMul":
        return 1 if len(graph.tensor(node.input[1]).shape or ()) == 2 else None
    return 0 if node.op_type == "Conv" or attribute(node, "transB") else 1
