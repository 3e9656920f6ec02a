"""TFLite files: writing them from ONNX, reading them, and running them in LiteRT."""
