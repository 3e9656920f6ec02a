"""ONNX graphs: `view` reads one, `builder` adds to one, and `editor` rewires one."""
