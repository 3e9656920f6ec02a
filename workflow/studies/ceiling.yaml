# What each device can really reach. Once this has run, every report in the same results folder
# gives percent of these ceilings, and draws a roofline.
name: ceiling

sweeps:
  # Arithmetic: chained layers with constant weights and thin inputs and outputs, at rising sizes.
  - workload: chain
    params: {width: [256, 512, 1024], layers: 8, rows: 1024, form: conv}
    schemes: [fp32, u8_io]
  # A CPU may do better with plain products, and an x86 with its signed 7-bit kernels.
  - workload: chain
    params: {width: [512, 1024], layers: 8, rows: 1024, form: matmul}
    schemes: [fp32, u8_io, u8s7_io]
    devices: [cpu]
  - workload: chain
    params: {width: [512, 1024], layers: 8, rows: 1024, form: conv}
    schemes: [a16w8, a16w16]
    devices: [npu]

  # Bandwidth: an addition of tensors far larger than any cache.
  - workload: stream
    params: {mega_elements: 32}
    schemes: [fp32, fp16, u8_io]

  # Dispatch: next to no work.
  - workload: dispatch
    schemes: [fp32, u8_io]

devices:
  - {name: cpu, backend: cpu, modes: [single, all], options: {session.x64quantprecision: 0}}
  - name: npu
    backend: qnn
    modes: [burst, high_performance, balanced, power_saver]
    options: {htp_graph_finalization_optimization_mode: 3, enable_htp_shared_memory_allocator: 1}

timing: {rounds: 3}
