"""Facts about an ONNX graph: its files, shapes, operators, arithmetic and memory."""
