"""What a scheme means for a decoder. Planning and the analysis read this: no graph code."""

from dataclasses import replace

from npubench.models.decoder.sizes import Bits
from npubench.models.schemes.catalog import INTEGERS, bits, quantizes
from npubench.specs import Decoder, Scheme

HEAD = "head"
# What ONNX Runtime's attention kernel takes.
_FUSED_HEAD_MULTIPLE = 16


def can_be_fused(decoder: Decoder, scheme: Scheme) -> bool:
    is_float = scheme.activations in ("as_is", "fp32")
    return is_float and decoder.head_size % _FUSED_HEAD_MULTIPLE == 0


def adapted(scheme: Scheme) -> Scheme:
    if scheme.activations not in INTEGERS:
        return scheme
    # With float edges, the device would quantize the whole cache again for every token.
    wider = (*scheme.wider, HEAD) if _has_wider_head(scheme) else scheme.wider
    return replace(scheme, edges="integer", wider=wider)


def stored_bits(scheme: Scheme, *, fused: bool = False) -> Bits:
    """Without any operators that `wider` or `keep_float` name."""
    if scheme.activations == "as_is":
        return Bits(32, 32, 32)
    weights = bits(scheme.weights) + (32 / scheme.block_size if scheme.block_size else 0)
    cache = 16 if scheme.activations == "fp16" else 32
    if scheme.activations in INTEGERS:
        cache = max(bits(scheme.weights), 8)
    elif fused and quantizes(scheme):
        cache = 8
    return Bits(weights, 8 if _has_wider_head(scheme) else weights, cache)


def _has_wider_head(scheme: Scheme) -> bool:
    """As in the published models: the head suffers most from 4 bits."""
    return scheme.weights == "s4" and scheme.activations in ("u16", "s16")
