"""w8a16 as ONNX Runtime's quantizer makes it with no preparation, as a scheme of one's own.

    python benchmarks/corpus.py FOLDER OWNER/REPO -- --scheme $PWD/benchmarks/plain_w8a16.py:w8a16

It has unsigned 8-bit weights with one scale each, unsigned 16-bit activations and min-max ranges.

Beside its mask, MPNet has two channels of one layer's weights that reach 11.9, where the usual one
reaches 0.21. So it needs a scale per channel.
"""

import onnx
from onnxruntime import quantization


def w8a16(model, samples):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter(samples)

        def get_next(self):
            return next(self.feeds, None)

    onnx.save(model, "float.onnx")
    quantization.quantize_static(
        "float.onnx",
        "quantized.onnx",
        Reader(),
        activation_type=quantization.QuantType.QUInt16,
        weight_type=quantization.QuantType.QUInt8,
    )
    return onnx.load("quantized.onnx")
