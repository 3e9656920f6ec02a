"""What a scheme means for a decoder. Planning and the analysis read this: no graph code."""

from dataclasses import replace

from npubench.models.decoder.sizes import Bits
from npubench.models.schemes.catalog import AUTO, GPTQ, INTEGERS, bits, quantizes
from npubench.specs import Decoder, Scheme

HEAD = "head"
# What ONNX Runtime's attention kernel takes.
_FUSED_HEAD_MULTIPLE = 16


def can_be_fused(decoder: Decoder, scheme: Scheme) -> bool:
    is_float = scheme.activations in ("as_is", "fp32")
    return is_float and decoder.head_size % _FUSED_HEAD_MULTIPLE == 0


def adapted(scheme: Scheme) -> Scheme:
    if quantizes(scheme) and bits(scheme.weights) == 4:
        scheme = replace(scheme, rounding=scheme.rounding or GPTQ)
    if _has_wider_head(scheme):
        scheme = replace(scheme, wider=(*scheme.wider, HEAD))
    # With float edges, the device would quantize the whole cache again for every token.
    return replace(scheme, edges="integer") if scheme.activations in INTEGERS else scheme


def is_layered(scheme: Scheme) -> bool:
    """Whether its weights are rounded a layer at a time. Other schemes convert the whole model."""
    has_own_scales = scheme.block_size or (scheme.per_channel and scheme.activations in INTEGERS)
    return scheme.weights in ("s4", "s8") and bool(has_own_scales)


def is_mixed(scheme: Scheme) -> bool:
    """Whether it asks for the matrices that suffer most to be kept in 8 bits."""
    return bool(scheme.wider_share) or AUTO in scheme.wider


def can_be_mixed(scheme: Scheme) -> bool:
    """Whether the matrices that suffer most can be found, and kept in 8 bits."""
    return is_layered(scheme) and scheme.weights == "s4" and bits(scheme.activations) > 8


def stored_bits(scheme: Scheme, *, fused: bool = False, wider_share: float = 0) -> Bits:
    """Without any operators that `wider` or `keep_float` name."""
    if scheme.activations == "as_is":
        return Bits(32, 32, 32)
    # An NPU keeps a block's scale in one byte, and has no blocks for 8 bits.
    is_static = scheme.activations in INTEGERS
    scales = (8 if is_static else 32) / scheme.block_size if scheme.block_size else 0
    own, wider = bits(scheme.weights) + scales, 8 + (0 if is_static else scales)
    cache = 16 if scheme.activations == "fp16" else 32
    if is_static:
        cache = max(bits(scheme.weights), 8)
    elif fused and quantizes(scheme):
        cache = 8
    layers = own + (wider - own) * (wider_share or scheme.wider_share)
    return Bits(layers, wider if _has_wider_head(scheme) else own, cache)


def _has_wider_head(scheme: Scheme) -> bool:
    """As in the published models: the head suffers most from 4 bits."""
    return scheme.weights == "s4" and (scheme.activations in ("u16", "s16") or is_mixed(scheme))
