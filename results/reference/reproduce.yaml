name: matmul
kind: comparison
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
  - label: 'The 30.63 ms case: float I/O'
    scheme: u8
    mode: sustained_high_performance
    options: {htp_graph_finalization_optimization_mode: '2', enable_htp_shared_memory_allocator: '0'}
  - {label: 'The 12.05 ms case: 8-bit I/O', scheme: u8_io}
  - {label: Burst mode (polls for the result), mode: burst}
  - label: Optimization level 3
    options: {htp_graph_finalization_optimization_mode: '3'}
  - label: Shared buffers (no copy)
    options: {enable_htp_shared_memory_allocator: '1'}
  - label: Padded to multiples of 32
    params: {pad: '32'}
  - label: One product per head
    params: {form: split}
  - label: Constant B (for the next step)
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
  device: RTX 4080 Laptop GPU
  scheme: fp32
  latency_ms: 3.2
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
  accelerator_ms: 26.024
  cycles: {QuantizeLinear: 4830578, MatMul: 10958875, DequantizeLinear: 32129948,
    Output: 3197976}
- source: usefulsensors/qc_npu_benchmark, October 2024
  workload: matmul
  params: {batch: '6', m: '1500', n: '1500', k: '256'}
  device: Surface Pro 11 NPU
  chip: x_elite
  scheme: u8_io
  latency_ms: 12.05
  macs: 3456000000
  mae: 0.006
  accelerator_ms: 10.353
  cycles: {Input: 211078, MatMul: 10697422, Output: 7264887}
  likely_cause: The compiler of 2024 probably made slow code for this MatMul. Qualcomm's
    own published time for Whisper-tiny's encoder, with the same model on the same
    chip, fell from 236 ms in August 2024 to 149 in September and 96 in October, while
    ResNet-50's did not change. Also, writing the 8-bit output took nine times as
    many cycles per byte as writing the float one, which suggests that the NPU had
    to rearrange it. That year's compiler runs only on a Snapdragon, so we could not
    test this.
  how_to_check: On a Snapdragon X Elite, run `npubench run original`. It times the
    same MatMul with the same settings in today's software. If that takes under 6
    ms, the old software was the main cause. If it still takes about 12 ms, it was
    not.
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
  samples: false
compile_only: false
predict_only: false
strict: false
