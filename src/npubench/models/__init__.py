"""Workloads, quantization schemes, and ONNX and TFLite files."""
