"""The rates of language models that a vendor has measured and published."""

import functools
import math
from dataclasses import dataclass

from npubench.analysis.published import read
from npubench.backends.catalog import maker
from npubench.backends.vendor import TokenRates
from npubench.config.scenarios import DECODE
from npubench.grouping import grouped
from npubench.models.decoder import sizes
from npubench.models.decoder.known import ARCHITECTURES

# The runtime that is measured on every unit, beside the vendor's own on the NPU.
LLAMA_CPP = "llama.cpp"


@dataclass(frozen=True, kw_only=True)
class PublishedRates:
    model: str
    architecture: str
    chip: str
    runtime: str
    unit: str
    precision: str
    context: int
    prefill_tokens_per_s: float
    decode_tokens_per_s: float

    @property
    def parameters(self) -> int:
        return sizes.parameters(ARCHITECTURES[self.architecture])

    def tokens_per_s(self, phase: str) -> float:
        return self.decode_tokens_per_s if phase == DECODE else self.prefill_tokens_per_s

    @property
    def place(self) -> str:
        return f"{self.unit}, {self.runtime}"


def about(chip: str) -> TokenRates | None:
    vendor = maker(chip)
    return vendor.predictor.token_rates if vendor and vendor.predictor else None


@functools.cache
def of_chip(chip: str) -> list[PublishedRates]:
    predictor = vendor.predictor if (vendor := maker(chip)) else None
    rows = read(predictor.folder / "published_llm.csv", PublishedRates) if predictor else []
    return [row for row in rows if row.chip == chip]


def nearest(chip: str, parameters: float) -> list[PublishedRates]:
    """For each runtime, the rows of the one model that is nearest in size."""
    rows: list[PublishedRates] = []
    by_runtime = grouped(of_chip(chip), lambda row: row.runtime)
    for own in sorted(by_runtime, key=lambda own: own[0].runtime != LLAMA_CPP):
        # Of one architecture's checkpoints, the one with the plainest name.
        ranked = sorted(own, key=lambda r: (apart(r.parameters, parameters), len(r.model)))
        rows += [row for row in own if row.model == ranked[0].model]
    return rows


def at_context(rows: list[PublishedRates], context: int) -> list[PublishedRates]:
    """For each unit and runtime, the row whose context is nearest."""
    ranked = sorted(rows, key=lambda row: -apart(row.context, context))
    best = {(row.unit, row.runtime): row for row in ranked}
    return [row for row in rows if best[row.unit, row.runtime] is row]


def apart(first: float, second: float) -> float:
    return abs(math.log(first / second))
