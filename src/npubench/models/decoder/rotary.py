"""The angles of rotary embeddings."""

import math
from typing import Any

import numpy as np

from npubench.models.runtime import Array
from npubench.specs import Decoder


def angles(decoder: Decoder, positions: int, *, local: bool = False) -> Array:
    """The angle for each position, and for each pair of a head's values.

    `local` is for the layers with a sliding window. Pairs that are not rotated come last.
    """
    pairs = (decoder.rotary_size or decoder.head_size) // 2
    own_theta = decoder.local_rope_theta if local else None
    rates = (own_theta or decoder.rope_theta) ** (-np.arange(pairs) / pairs)
    rates = rates if own_theta else _scaled(rates, decoder.rope_theta, **decoder.rope_scaling)
    return np.outer(np.arange(positions), np.pad(rates, (0, decoder.head_size // 2 - pairs)))


def _scaled(rates: Array, theta: float, /, **scaling: Any) -> Array:
    kind, original = scaling.get("kind"), scaling.get("original_max_position_embeddings", 0)
    if kind == "longrope":
        return np.asarray(rates / scaling["short_factor"])
    # The share of its own rate that each pair keeps. Those that turn many times keep all.
    kept: Array | float = 0.0
    if kind == "llama3":
        bounds = scaling["low_freq_factor"], scaling["high_freq_factor"]
        kept = np.interp(original * rates / (2 * math.pi), bounds, (0, 1))
    elif kind == "yarn":
        low, high = (
            len(rates) * math.log(original / (2 * math.pi * scaling[turns]), theta)
            for turns in ("beta_fast", "beta_slow")
        )
        low, high = (math.floor(low), math.ceil(high)) if scaling["truncate"] else (low, high)
        low, high = max(low, 0), min(high, 2 * len(rates) - 1)
        kept = 1 - ((np.arange(len(rates)) - low) / (high - low or 1e-3)).clip(0, 1)
    return np.asarray(rates * (kept + (1 - kept) / scaling.get("factor", 1)))
