# One network, called in the ways that applications call it. About 15 minutes with a real NPU.
name: scenarios

sweeps:
  - workload: mobilenet_v2
    schemes: [u8_io]
    scenarios: [back_to_back, copied, cold, paced_33ms, paced_500ms, pipelined_2, sustained_2min]

  # A cold start again, from a model that was compiled beforehand.
  - workload: mobilenet_v2
    schemes: [u8_io]
    devices: [npu]
    options: {context_cache: 1}
    scenarios: [cold]

devices:
  - {name: cpu, backend: cpu, modes: [all]}
  - name: npu
    backend: qnn
    modes: [burst]
    options: {htp_graph_finalization_optimization_mode: 3}

timing: {rounds: 3}

# Joules per run, on a machine that has a sensor. It adds 35 s for each cell.
# energy: true
