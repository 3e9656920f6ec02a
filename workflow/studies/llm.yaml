# Tokens per second on the CPU and the NPU, and what to expect of larger models. Nothing is
# downloaded, so the weights are seeded: the speed is real, but the errors say nothing of quality.
# For a trained model, write its folder or hf://HuggingFaceTB/SmolLM2-135M-Instruct under `llm`.
# Without a chip it takes about 20 minutes, most of them in the emulator.
name: llm

sweeps:
  # Each device gets its own best forms.
  - llm: smollm2_135m
    params: {context: [512, 2048]}
    schemes: [w8, w4]
    devices: cpu
  - llm: smollm2_135m
    params: {context: [512, 2048]}
    schemes: a16w4_blocks
    devices: npu
  # Predicted for Qualcomm's GenieX, from their architectures alone.
  - llm: [llama3_8b, qwen3_4b]
    params: {context: [512, 4096]}
    schemes: a16w4
    devices: npu
    predict_only: true

# This catches a wrong graph. On a text, three next tokens in four must also be the float model's.
accuracy: {min_snr_db: 8}
# The emulator takes minutes for one check.
limits: {timeout_s: 1800}
