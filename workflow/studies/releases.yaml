# Releases of Qualcomm's plugin, and so of its compiler, side by side: which models got faster,
# slower, refused or wrong? Each release is installed in an environment of its own, of 450 MB.
# To test your own model before you upgrade, run `npubench init releases` and add it as a sweep.
name: releases

sweeps:
  # The original MatMul, and the form of it that spills.
  - &matmul
    workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: 256}
    schemes: [u8, u8_io]
    compile_only: true
  - {<<: *matmul, params: {pad: 32, form: split, weights: constant}, schemes: u8_io}
  - {workload: [mobilenet_v2, resnet18], schemes: [fp32, u8]}
  - {workload: transformer_block, params: {tokens: 128}, schemes: [fp32, a16w8]}
  # Some of the operators whose plain case differs between the first release and the last.
  - workload: operator
    params: {op: [GRU, LayerNormalization, Selu, com.microsoft.RotaryEmbedding]}

devices:
  - name: npu
    backend: qnn
    modes: [burst]
    options: {htp_graph_finalization_optimization_mode: 3}
    versions:
      onnxruntime-qnn: [2.3.0, 2.4.0, 2.5.0, 2.6.0, 2.7.0, 2.9.0]
      # Plugin 2.3.0 doesn't start in ONNX Runtime 1.29 or later. If you take 2.3.0 off the list,
      # delete the next line too, since a newer model may need a newer ONNX Runtime.
      onnxruntime: 1.27.0
