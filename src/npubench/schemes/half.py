"""16-bit floats."""

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from npubench.graph import files
from npubench.schemes.apply import Conversion


def convert(conversion: Conversion) -> None:
    source = conversion.simplified("MatMulAddFusion")
    # Shapes are inferred before the weights are loaded: inference can't take more than 2 GB.
    model = onnx.shape_inference.infer_shapes(files.read_model(source))
    onnx.load_external_data_for_model(model, str(source.parent))
    # By default the converter clamps small values up to 1e-7; rounding them is what a cast does.
    half = convert_float_to_float16(model, min_positive_val=0.0, disable_shape_infer=True)
    onnx.save(half, conversion.target, save_as_external_data=True, location=files.WEIGHTS_FILE)
