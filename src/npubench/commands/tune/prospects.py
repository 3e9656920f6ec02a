"""What each change is expected to save, before it has been tried on this model.

A gain is a share of the time. These only order the search, and never appear in a result.
"""

import math

from npubench.models.graph.view import Graph
from npubench.models.schemes.catalog import INTEGERS, SCHEMES, bits
from npubench.specs import Scheme

# The schemes that suit most models, the likeliest to be right first.
LIKELY_SCHEMES = ("a16w8_refined", "u8_refined")
# For a change that seldom helps, but may.
SLIGHT = 0.01
# A scheme's time against float's, by the bits of its activations and weights.
_TIME_ON_ACCELERATOR = {(16, 8): 0.55, (16, 4): 0.5, (8, 8): 0.4, (8, 4): 0.35}
_TIME_ON_CPU = {(8, 8): 0.5, (32, 8): 0.8, (32, 4): 0.7}
# Attention over fewer tokens has too little work to gain from a rewrite.
_LONG_SEQUENCE = 64


def of_rewrites(graph: Graph) -> dict[str, float]:
    """Those that could make this model faster. The others would find nothing to change."""

    def results(*op_types: str) -> list[tuple[int, ...]]:
        nodes = (node for node in graph.operators if node.op_type in op_types)
        return [graph.tensor(node.output[0]).shape or () for node in nodes]

    convolutions = results("Conv", "ConvTranspose")
    scores = [shape for shape in results("Softmax") if len(shape) > 2]
    largest_switch = max(map(math.prod, results("Where", "IsNaN", "Expand")), default=0)
    weighted = (node for node in graph.operators if not graph.constants.isdisjoint(node.input[:2]))
    linear = [node.op_type for node in weighted if node.op_type in ("MatMul", "Gemm")]
    is_audio = any(len(shape) == 3 for shape in convolutions)
    gains = {
        "conv_2d": is_audio and 0.25,
        "conv_rows": is_audio and 0.2,
        "conv_2d_wide": is_audio and 0.03,
        "add_masks": any(largest_switch >= math.prod(shape) for shape in scores) and 0.3,
        "split_heads": any(shape[-1] >= _LONG_SEQUENCE for shape in scores) and 0.1,
        "channels_last": any(len(shape) == 4 for shape in convolutions) and 0.1,
        "linear_as_conv": len(linear) > len(convolutions) and 0.03,
        "simplify": "MatMul" in linear and 0.02,
    }
    return {name: gain for name, gain in gains.items() if gain}


def of_scheme(name: str, now: str, *, accelerator: bool, has_attention: bool) -> float:
    """The gain over the scheme that is used now, times the chance that its answers are right."""
    scheme, times = SCHEMES[name], _TIME_ON_ACCELERATOR if accelerator else _TIME_ON_CPU
    saved = 1 - times.get(widths(scheme), 1) / times.get(widths(SCHEMES[now]), 1)
    if accelerator and scheme.activations not in INTEGERS:
        # It computes in float, whatever the weights are stored as.
        return SLIGHT
    chance = 0.9
    if scheme.activations in INTEGERS and bits(scheme.activations) == 8:
        # A transformer's activations have outliers, which leave 8 bits no steps for the rest.
        chance = 0.15 if has_attention else 0.6
    if widths(scheme)[1] == 4:
        chance *= 0.1
    if name not in LIKELY_SCHEMES:
        chance *= 0.5
    return max(saved * chance, SLIGHT)


def widths(scheme: Scheme) -> tuple[int, int]:
    """The bits of its activations and of its weights."""
    return (
        (32, 32) if scheme.weights == "as_is" else (bits(scheme.activations), bits(scheme.weights))
    )
