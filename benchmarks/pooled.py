"""A measure for `--function`: the cosine of a sentence's embedding, the mean over its tokens."""

import numpy as np

Arrays = dict[str, np.ndarray]


def cosine(outputs: Arrays, reference: Arrays, inputs: Arrays) -> float:
    mask = inputs["attention_mask"][..., None]
    own, right = ((one["last_hidden_state"] * mask).sum(1).ravel() for one in (outputs, reference))
    return float(own @ right / np.linalg.norm(own) / np.linalg.norm(right))
