"""Cosine and top-k agreement, for each vector along an output's last axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npubench.models.runtime import Array

_TOP = 5


@dataclass
class Vectors:
    count: int = 0
    length: int = 0
    cosine_sum: float = 0.0
    least_cosine: float = 1.0
    top1: int = 0
    top5: int = 0

    def add(self, actual: Array, expected: Array, kept: Array) -> None:
        """Each row is a vector. `kept` is false for its values that don't count."""
        ranked, right = actual, expected
        if not kept.all():
            real = kept.any(axis=1)
            actual, expected, kept = actual[real], expected[real], kept[real]
            ranked, right = (np.where(kept, side, -np.inf) for side in (actual, expected))
            actual, expected = (np.where(kept, side, 0) for side in (actual, expected))
        if not len(expected):
            return
        pairs = ((actual, expected), (actual, actual), (expected, expected))
        dot, own, theirs = (np.einsum("ij,ij->i", *pair) for pair in pairs)
        # Two vectors of zeros agree. One of them, or a NaN, has no direction in common.
        cosines = np.nan_to_num(dot / np.sqrt(own * theirs), posinf=0, neginf=0).clip(-1, 1)
        cosines[(own == 0) & (theirs == 0)] = 1
        self.count += len(expected)
        self.length = expected.shape[1]
        self.cosine_sum += float(cosines.sum())
        self.least_cosine = min(self.least_cosine, float(cosines.min()))

        rows, best = np.arange(len(right)), right.argmax(axis=1)
        # Where the reference has a tie, either choice is right.
        agrees = right[rows, ranked.argmax(axis=1)] == right[rows, best]
        agrees &= ~np.isnan(own)
        others = ranked[~agrees]
        chosen, before = others[np.arange(len(others)), best[~agrees], None], best[~agrees, None]
        ahead = ~(others <= chosen) | ((others == chosen) & (np.arange(self.length) < before))
        self.top1 += int(agrees.sum())
        self.top5 += int(agrees.sum() + (ahead.sum(axis=1) < _TOP).sum())

    def measures(self) -> dict[str, Any]:
        if not self.count or self.length < 2:
            return {}
        measures = {
            "cosine": self.cosine_sum / self.count,
            "least_cosine": self.least_cosine,
            "top1_agreement": self.top1 / self.count,
        }
        if self.length > _TOP:
            measures["top5_agreement"] = self.top5 / self.count
        return measures
