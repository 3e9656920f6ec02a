"""The angles of rotary embeddings."""

import math

import numpy as np

from npubench.models.runtime import Array
from npubench.specs import Decoder


def angles(decoder: Decoder, positions: int) -> Array:
    """The angle for each position, and for each pair of a head's values."""
    pairs, scaling = decoder.head_size // 2, decoder.rope_scaling
    rates = decoder.rope_theta ** (-np.arange(pairs) / pairs)
    slowed = rates / float(scaling.get("factor", 1))
    if scaling.get("kind") == "llama3":
        # Only the pairs that turn few times in the original context are slowed.
        turns = float(scaling["original_max_position_embeddings"]) * rates / (2 * math.pi)
        bounds = float(scaling["low_freq_factor"]), float(scaling["high_freq_factor"])
        slowed += np.interp(turns, bounds, (0, 1)) * (rates - slowed)
    return np.outer(np.arange(positions), slowed)
