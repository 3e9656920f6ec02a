name: matmul
sweeps:
- workload: [matmul]
  params:
    batch: ['6']
    m: ['1500']
    n: ['1500']
    k: ['64', '128', '256', '512', '1024']
  schemes: [fp32, fp16, u8, u8_io, s8, a16w8]
  seed: 7528840384
- workload: [matmul]
  params:
    batch: ['6']
    m: ['1500']
    n: ['1500']
    k: ['64', '128', '256', '512', '1024']
  schemes: [u8s7_io]
  devices: [cpu]
  seed: 7528840384
- workload: [matmul]
  params:
    batch: ['6']
    m: ['1500']
    n: ['1500']
    k: ['256']
  devices: [npu]
  ladder:
  - label: 'The original: u8, float I/O'
    scheme: u8
    mode: sustained_high_performance
    options: {htp_graph_finalization_optimization_mode: '2', enable_htp_shared_memory_allocator: '0'}
  - {label: 8-bit inputs and outputs, scheme: u8_io}
  - {label: Burst mode, mode: burst}
  - label: Optimization level 3
    options: {htp_graph_finalization_optimization_mode: '3'}
  - label: Shared buffers
    options: {enable_htp_shared_memory_allocator: '1'}
  - label: Padded to multiples of 32
    params: {pad: '32'}
  - label: One product per head
    params: {form: split}
  - label: Constant weights
    params: {weights: constant}
  - label: As 1x1 convolutions
    params: {form: conv}
  seed: 7528840384
- workload: [mobilenet_v2, resnet18, resnet50]
  schemes: [u8_io]
  devices: [npu]
  seed: 7528840384
  compile_only: true
devices:
- name: cpu
  backend: cpu
  modes: [single, all]
- name: npu
  backend: qnn
  modes: [burst, high_performance, balanced, power_saver]
  options:
    htp_graph_finalization_optimization_mode: ['3']
    enable_htp_shared_memory_allocator: ['1']
imported:
- source: usefulsensors/qc_npu_benchmark, October 2024
  workload: matmul
  params: {batch: '6', m: '1500', n: '1500', k: '256'}
  device: Surface Pro 11 CPU
  scheme: fp32
  latency_ms: 8.42
  macs: 3456000000
- source: usefulsensors/qc_npu_benchmark, October 2024
  workload: matmul
  params: {batch: '6', m: '1500', n: '1500', k: '256'}
  device: Surface Pro 11 NPU
  chip: x_elite
  scheme: u8
  latency_ms: 30.63
  macs: 3456000000
  mae: 0.01
- source: usefulsensors/qc_npu_benchmark, October 2024
  workload: matmul
  params: {batch: '6', m: '1500', n: '1500', k: '256'}
  device: Surface Pro 11 NPU
  chip: x_elite
  scheme: u8_io
  latency_ms: 12.05
  macs: 3456000000
  mae: 0.006
- source: usefulsensors/qc_npu_benchmark, October 2024
  workload: matmul
  params: {batch: '6', m: '1500', n: '1500', k: '256'}
  device: RTX 4080 Laptop GPU
  scheme: fp32
  latency_ms: 3.2
  macs: 3456000000
timing: {rounds: 3, max_warmup_seconds: 0.25, noise_pct: 0.5, min_seconds: 0.25, max_seconds: 0.25,
  turns: true, same_within_pct: 3.0}
accuracy: {min_snr_db: 10.0}
limits: {timeout_s: 300.0}
report:
  width_in: 9.5
  height_scale: 1.0
  font: DejaVu Sans
  font_size: 10.0
  theme: whitegrid
  formats: [png, svg, pdf]
  dpi: 150
  names: false
compile_only: false
predict_only: false
strict: false
