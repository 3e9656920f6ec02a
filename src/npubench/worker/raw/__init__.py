"""From a repository and ordinary files to an ONNX model and its inputs."""
