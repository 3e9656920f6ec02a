# A small version of config.yaml, to see in under a minute that everything works.
name: quick

sweeps:
  - workload: matmul
    params: {batch: 2, m: 256, n: 256, k: [64, 256]}
    schemes: [fp32, u8, u8_io]

devices:
  - {name: cpu, backend: cpu, modes: [single, all]}
  - name: npu
    backend: qnn
    modes: [burst, power_saver]
    options: {htp_graph_finalization_optimization_mode: 3}

timing: {rounds: 3, seconds: 0.05}
