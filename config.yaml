# The full study. Edit it and run `snakemake --cores 1` again: only new cells are run.
# Every key is described in docs/config.md.

name: matmul # outputs go to results/matmul/

sweeps:
  # (1, 6, 1500, k) x (1, 6, k, 1500), after Whisper's attention. Any list is an axis.
  - workload: matmul
    params: {batch: 6, m: 1500, n: 1500, k: [64, 128, 256, 512, 1024]}
    schemes: [fp32, fp16, u8, u8_io, s8, a16w8]

  # Your own model: a file, a folder or a glob. Its params are its symbolic dimensions.
  # - model: models/encoder.onnx
  #   params: {sequence_length: [128, 256]}
  #   schemes: [as_is, u8]

devices:
  - name: cpu
    backend: cpu
    modes: [single, all] # one thread, and one per core

  # On a Snapdragon this times the NPU in every mode. Anywhere else it runs Qualcomm's compiler
  # and emulator for the chip, which give placement, accuracy and an estimate, but no time.
  - name: npu
    backend: qnn
    chip: x_elite
    modes: [burst, sustained_high_performance, balanced, power_saver]

timing:
  rounds: 5 # fresh processes for each cell; the interval is taken across them

accuracy:
  min_snr_db: 10 # a cell below this is `inaccurate`; a constant answer scores 0 at best
