"""Schemes that need no calibration: only the weights are quantized ahead of time."""

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from npubench.errors import CellError
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.schemes.apply import Conversion

# MatMulNBits may round its activations to 8 bits, which is what makes it fast on a CPU.
_INT8_ACTIVATIONS = 4


def dynamic(conversion: Conversion) -> None:
    source = conversion.simplified("MatMulAddFusion")
    graph = Graph(files.read_model(source))
    weights = [n.input[1] for n in graph.operators if n.op_type == "MatMul"]
    ranks = {len(graph.tensor(name).shape or ()) for name in weights if name in graph.constants}
    # Unsigned weights: signed ones saturate on x86 without VNNI, and ConvInteger may lack them.
    quantize_dynamic(
        source,
        conversion.target,
        weight_type=QuantType.QUInt8,
        # The runtime takes a scale per column only for two-dimensional weights.
        per_channel=ranks <= {2},
        use_external_data_format=True,
    )


def four_bits(conversion: Conversion) -> None:
    quantizer = MatMulNBitsQuantizer(
        onnx.load(conversion.simplified("MatMulAddFusion")),
        block_size=32,
        is_symmetric=True,
        accuracy_level=_INT8_ACTIVATIONS,
    )
    quantizer.process()
    model = quantizer.model.model
    if all(node.op_type != "MatMulNBits" for node in model.graph.node):
        raise CellError(
            "unsupported",
            "w4 is for MatMuls with constant 2-D weights, and this model has none. "
            "a16w4 also covers Conv and Gemm.",
        )
    files.write_with_weights(model, conversion.target)
