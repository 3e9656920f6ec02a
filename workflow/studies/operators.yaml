# Every standard ONNX operator, and the usual ones of ONNX Runtime's own: which does a device take,
# refuse or get wrong, and which rewrite cures it? docs/operators.md has the answer for the NPU.
name: operators
kind: operators

sweeps:
  # Each operator in float, or in its natural type, and in other types, attributes and values.
  - workload: operator
    params: {op: all, case: all}
  # In 8 and 16 bits. With float inputs, a quantizer would leave a lone Reshape or MaxPool in float.
  - workload: operator
    params: {op: float}
    schemes: [u8_io, a16w8_io]

schemes:
  - {name: a16w8_io, base: a16w8, edges: integer}

devices:
  - {name: npu, backend: qnn, modes: [burst]}

advice: true
# The gate that `bench` has for your own models.
accuracy: {min_snr_db: 25}
# On real hardware each cell is timed too. The times of such small graphs say little.
timing: {rounds: 1, warmup: 1, iterations: 5}
report: {formats: [png]}
