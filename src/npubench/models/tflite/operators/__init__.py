"""How each ONNX operator is written in TFLite's."""
