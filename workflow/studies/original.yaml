# Was the software of 2024 to blame for the published 12.05 ms? Run this on a Snapdragon X Elite.
# Its first step has that benchmark's settings, and copies its buffers in each call as that did.
name: original

sweeps:
  - workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: 256}
    scenarios: [copied]
    ladder:
      - {label: As it was published, scheme: u8_io, mode: sustained_high_performance}
      - {label: Burst mode, mode: burst}
      - {label: Optimization level 3, options: {htp_graph_finalization_optimization_mode: 3}}

devices:
  - {name: npu, backend: qnn}

imported:
  - source: usefulsensors/qc_npu_benchmark, October 2024
    workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: 256}
    macs: 3456000000
    device: Surface Pro 11 NPU
    chip: x_elite
    scheme: u8_io
    latency_ms: 12.05
    # From its profile (commit 731401e, Apache-2.0).
    accelerator_ms: 10.353
    cycles: {Input: 211078, MatMul: 10697422, Output: 7264887}
    how_to_check: This run timed no Snapdragon X Elite, so it settles nothing. Run it on one.
