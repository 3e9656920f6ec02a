"""Schemes that need no calibration: only the weights are quantized ahead of time."""

import onnx
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from npubench.errors import CellError
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.schemes import places
from npubench.models.schemes.apply import Conversion
from npubench.models.schemes.catalog import bits
from npubench.models.schemes.indexing import indexed
from npubench.models.schemes.stored import INT8_ACTIVATIONS
from npubench.models.schemes.types import quant_type
from npubench.specs import Scheme


@indexed()
def dynamic(conversion: Conversion, scheme: Scheme) -> None:
    source = conversion.simplified("MatMulAddFusion")
    graph = Graph(files.read_model(source))
    weights = [n.input[1] for n in graph.operators if n.op_type == "MatMul"]
    ranks = {len(graph.tensor(name).shape or ()) for name in weights if name in graph.constants}
    quantize_dynamic(
        source,
        conversion.target,
        weight_type=quant_type(scheme.weights),
        # The runtime takes a scale per column only for two-dimensional weights.
        per_channel=scheme.per_channel and ranks <= {2},
        nodes_to_exclude=_in_float(graph, scheme),
        use_external_data_format=True,
    )
    conversion.round_again(scheme, source, conversion.calibration)


@indexed()
def in_blocks(conversion: Conversion, scheme: Scheme) -> None:
    source = conversion.simplified("MatMulAddFusion")
    quantizer = MatMulNBitsQuantizer(
        onnx.load(source),
        bits=bits(scheme.weights),
        block_size=scheme.block_size,
        is_symmetric=scheme.weights.startswith("s"),
        nodes_to_exclude=_in_float(Graph(files.read_model(source)), scheme),
        accuracy_level=INT8_ACTIVATIONS,
    )
    quantizer.process()
    model = quantizer.model.model
    if all(node.op_type != "MatMulNBits" for node in model.graph.node):
        raise CellError(
            "unsupported",
            "Blocks, as in w4, are for MatMuls with constant 2-D weights, and this model has none. "
            "a16w4 also covers Conv and Gemm.",
        )
    files.write_with_weights(model, conversion.target)
    conversion.round_again(scheme, source, conversion.calibration)


def _in_float(graph: Graph, scheme: Scheme) -> set[str]:
    return places.named(graph, (*scheme.wider, *scheme.keep_float))
