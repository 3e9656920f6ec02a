"""The rates of language models that Qualcomm has measured and published."""

import functools
import math
from dataclasses import dataclass

from npubench.analysis.fit import CALIBRATED
from npubench.analysis.published import read
from npubench.config.scenarios import DECODE
from npubench.models.decoder import sizes
from npubench.models.decoder.known import ARCHITECTURES

FILE = CALIBRATED / "published_llm.csv"
SOURCE = "Qualcomm, in qai-hub-models 0.65.0"
# Qualcomm timed GenieX with its QAIRT engine on the NPU, and with llama.cpp on every unit.
GENIEX, LLAMA_CPP = "GenieX", "llama.cpp"
UNITS = ("CPU", "GPU", "NPU")
# The same release has Genie's rates for 72 of GenieX's set-ups. GenieX's prefill is 1.2 to 4.9
# times as fast there, and its decode 0.3 to 2.4 times.
OTHER_RUNTIME = "The rates of Genie, Qualcomm's other runtime, differ by up to five times."
# The chip to compare with where no other is named.
USUAL_CHIP = "x_elite"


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


@functools.cache
def everything() -> list[PublishedRates]:
    return read(FILE, PublishedRates)


def nearest(chip: str, parameters: float) -> list[PublishedRates]:
    """For each runtime, the rows of the one model that is nearest in size."""
    rows: list[PublishedRates] = []
    for runtime in (LLAMA_CPP, GENIEX):
        own = [row for row in everything() if (row.chip, row.runtime) == (chip, runtime)]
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
