"""What the NPU takes, for `replace_ops`. A test holds each entry against the compiler."""

from npubench.specs import Rules

# Attention and RotaryEmbedding are not among them: the provider takes only some of their forms.
NATIVE = (*Rules.native, "Mish", "Selu", "Swish", "ThresholdedRelu")

_REFUSED = {
    "bool": "ScatterElements ReduceMax ReduceMin Equal",
    # The NPU holds an int64 in 32 bits, so int32 loses nothing more.
    "int64": "Cast Transpose ArgMin BitwiseAnd BitwiseOr BitwiseXor",
    "uint8": (
        "Identity Transpose Expand Tile Split Concat Where Gather GatherElements "
        "ScatterND Max Min Clip ReduceMax ReduceMin ArgMax ArgMin "
        "Equal Less LessOrEqual Greater GreaterOrEqual"
    ),
}
# The provider has no Cast from or to int8, so nothing would help there.
REFUSED_TYPES = tuple(f"{op}:{dtype}" for dtype, ops in _REFUSED.items() for op in ops.split())
