# The full study. Edit it and run `snakemake --cores 1` again: only new cells are run.
# Every key is described in docs/keys.md.

name: matmul # outputs go to results/matmul/

sweeps:
  # (1, 6, 1500, k) x (1, 6, k, 1500), after Whisper's attention. Any list is an axis.
  - workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: [64, 128, 256, 512, 1024]}
    schemes: [fp32, fp16, u8, u8_io, s8, a16w8]
    # scenarios: [back_to_back, copied, cold, paced_100ms, sustained_2min, pipelined_2]

  # The CPU's own best scheme, so that the NPU is set against the best that the CPU can do.
  - workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: [64, 128, 256, 512, 1024]}
    schemes: [u8s7_io]
    devices: [cpu]

  # From the set-up of the benchmark that found 1.3% to the best one known, a change at a time.
  - workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: 256}
    devices: [npu]
    ladder:
      - label: "The 30.63 ms case: float I/O"
        scheme: u8
        mode: sustained_high_performance
        options: {htp_graph_finalization_optimization_mode: 2, enable_htp_shared_memory_allocator: 0}
      - {label: "The 12.05 ms case: 8-bit I/O", scheme: u8_io}
      - {label: Burst mode (polls for the result), mode: burst}
      - {label: Optimization level 3, options: {htp_graph_finalization_optimization_mode: 3}}
      - {label: Shared buffers (no copy), options: {enable_htp_shared_memory_allocator: 1}}
      - {label: Padded to multiples of 32, params: {pad: 32}}
      - {label: One product per head, params: {form: split}}
      # A loss by itself, but the next step needs it. In attention, B is not constant.
      - {label: Constant B (for the next step), params: {weights: constant}}
      - {label: As 1x1 convolutions, params: {form: conv}}

  # Whole networks, to show what the same NPU does on ordinary models. Their times are predicted.
  - workload: [mobilenet_v2, resnet18, resnet50]
    schemes: [u8_io]
    devices: [npu]
    compile_only: true # remove this to check them too, and to time them on a real chip

  # Your own model: a file, a folder or a glob. Its params are its symbolic dimensions.
  # - model: models/encoder.onnx
  #   params: {sequence_length: [128, 256]}
  #   schemes: [as_is, a16w8_per_channel] # to define your own, see docs/schemes.md
  #   rewrites: [none, split_heads]

devices:
  - name: cpu
    backend: cpu
    modes: [single, all] # one thread, and one per core

  # On a Snapdragon this times the NPU in every mode. Anywhere else it runs Qualcomm's compiler
  # and emulator for the chip, which give placement, accuracy and a prediction, but no time.
  - name: npu
    backend: qnn
    # chip: x_elite # the emulator's default; a real chip names itself
    modes: [burst, high_performance, balanced, power_saver] # four different clock speeds
    options:
      htp_graph_finalization_optimization_mode: 3 # the longest compile, as Qualcomm uses
      enable_htp_shared_memory_allocator: 1 # spares the copy of each input and output

# What that benchmark published, to show beside ours. An entry may also be a profile: `file: x.csv`.
imported:
  - &original
    source: usefulsensors/qc_npu_benchmark, October 2024
    workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: 256}
    macs: 3456000000
    device: Surface Pro 11 CPU
    scheme: fp32
    latency_ms: 8.42
  - {<<: *original, device: RTX 4080 Laptop GPU, latency_ms: 3.2}
  # The cycles and `accelerator_ms` are from its two profiles (commit 731401e, Apache-2.0).
  - &on_npu
    <<: *original
    device: Surface Pro 11 NPU
    chip: x_elite
    scheme: u8
    latency_ms: 30.63
    mae: 0.0100
    accelerator_ms: 26.024
    cycles: {QuantizeLinear: 4830578, MatMul: 10958875, DequantizeLinear: 32129948, Output: 3197976}
  - <<: *on_npu
    scheme: u8_io
    latency_ms: 12.05
    mae: 0.0060
    accelerator_ms: 10.353
    cycles: {Input: 211078, MatMul: 10697422, Output: 7264887}
    # Whisper's times are from the history of whisper_tiny_en/perf.yaml in qualcomm/ai-hub-models,
    # at commits 8236c53f, 431126cc and 32cf0441.
    likely_cause: >-
      The compiler of 2024 probably made slow code for this MatMul. Qualcomm's own published time
      for Whisper-tiny's encoder, with the same model on the same chip, fell from 236 ms in
      August 2024 to 149 in September and 96 in October, while ResNet-50's did not change. Also,
      writing the 8-bit output took nine times as many cycles per byte as writing the float one,
      which suggests that the NPU had to rearrange it. That year's compiler runs only on a
      Snapdragon, so we could not test this.
    how_to_check: >-
      On a Snapdragon X Elite, run `npubench run original`. It times the same MatMul with the same
      settings in today's software. If that takes under 6 ms, the old software was the main
      cause. If it still takes about 12 ms, it was not.

timing:
  rounds: 3 # fresh processes for each cell; more of them narrow the interval
  max_seconds: 0.25 # of sampling in a round; the default of 1 gives sharper verdicts

# baseline: cpu # the device that the others are compared with
# parts: true # the estimate by part of each graph; it takes a few more compiles
# energy: true # joules per run, on a machine that has a sensor

accuracy:
  min_snr_db: 10 # a cell below this is `inaccurate`; a constant answer scores 0 at best
  # min_cosine: 0.99 # more gates are in docs/accuracy.md

# The look of the outputs, and figures of your own. A change here measures nothing again.
# report:
#   width_in: 6.5
#   font: serif
#   figures:
#     - {x: k, y: latency_ms, hue: scheme, facets: mode, log_x: true, log_y: true}
