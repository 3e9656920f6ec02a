name: old
sweeps:
  - workload: matmul
    params: {batch: 2, m: 384, n: 384, k: 256}
    schemes: [fp32, u8_io]
devices:
  - {name: cpu, backend: cpu, modes: [single, all]}
  - {name: npu, backend: qnn, chip: x_elite}
timing: {rounds: 3}
