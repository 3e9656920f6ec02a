"""16-bit floats."""

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.schemes import places
from npubench.models.schemes.apply import Conversion
from npubench.specs import Scheme


def convert(conversion: Conversion, scheme: Scheme) -> None:
    source = conversion.simplified("MatMulAddFusion")
    # Shapes are inferred before the weights are loaded: inference can't take more than 2 GB.
    model = onnx.shape_inference.infer_shapes(files.read_model(source))
    kept = places.named(Graph(model), (*scheme.wider, *scheme.keep_float))
    onnx.load_external_data_for_model(model, str(source.parent))
    half = convert_float_to_float16(model, disable_shape_infer=True, node_block_list=kept)
    files.write_with_weights(half, conversion.target)
