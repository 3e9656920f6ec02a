"""The words for an operator that doesn't count towards the share which a device takes."""

WORDS = {
    "scope.cpu": "ONNX Runtime's CPU can't run it.",
    "scope.shape": "The data decides the shape of its output.",
    "scope.random": "Its output is random.",
    "scope.no_tensors": "It works on strings, sequences or optional values.",
}
