# Each layer shape of the Whisper-tiny encoder: 30 s of audio, width 384, 6 heads of 64.
name: whisper

sweeps:
  # The two convolutions over the mel spectrogram.
  - workload: conv
    params: {height: 1, width: 3000, channels: 80, filters: 384, kernel: 3, stride: 1}
    schemes: &schemes [fp32, u8, a16w8]
  - workload: conv
    params: {height: 1, width: 3000, channels: 384, filters: 384, kernel: 3, stride: 2}
    schemes: *schemes

  # The query, key, value and output projections; then the MLP, up and down.
  - workload: linear
    params: {m: 1500, k: 384, n: [384, 1536]}
    schemes: *schemes
  - workload: linear
    params: {m: 1500, k: 1536, n: 384}
    schemes: *schemes

  # Attention's two products: queries by keys, and scores by values.
  - workload: matmul
    params: {batch: 6, m: 1500, k: 64, n: 1500}
    schemes: *schemes
  - workload: matmul
    params: {batch: 6, m: 1500, k: 1500, n: 64}
    schemes: *schemes

  # One of the encoder's four blocks, whole.
  - workload: transformer_block
    params: {tokens: 1500, width: 384, heads: 6, hidden: 1536}
    schemes: *schemes

devices:
  - {name: cpu, backend: cpu, modes: [all]}
  - name: npu
    backend: qnn
    modes: [burst]
    options: {htp_graph_finalization_optimization_mode: 3}
