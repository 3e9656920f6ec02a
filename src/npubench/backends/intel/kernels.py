"""How a model must be made for Intel's NPU, as the study `operators` finds it.

For the study of operators only the compiles ran under wine, since a process for each step would
take hours there. DeformConv crashes the compiler until it is rewritten.
"""

from npubench.specs import Rules

RULES = Rules(
    # It computes 16-bit activations in fp16, so they need no narrower partner and no fixed scale.
    narrow_live_operands=False,
    fixed_scales=False,
    # The compiler merges the Cast with the 8-bit Q after it, and then fails.
    quantizes_casts=False,
    refused=(
        # In every form that was tried.
        *("CausalConvWithState", "Col2Im", "CumProd", "DeformConv", "Det", "LinearAttention"),
        *("RNN", "EmbedLayerNormalization", "GroupQueryAttention", "RotaryEmbedding"),
        *("QGemm", "QLinearGlobalAveragePool"),
        # With some settings, or when quantized.
        *("Celu", "Hardmax", "MaxPool", "Pad", "Resize", "Scan"),
    ),
)
