"""How another tool's rates stand against those that a vendor publishes."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npubench.analysis.llm import published
from npubench.analysis.llm.published import LLAMA_CPP, PublishedRates
from npubench.analysis.words import listing, number, size, times
from npubench.backends.catalog import CHIPS, USUAL_NPU, vendor_of
from npubench.backends.vendor import identify
from npubench.config.scenarios import DECODE
from npubench.grouping import grouped
from npubench.store.results import Reading, TokenRate

# Q4_0 has 4 bits for each weight, and 16 for each block of 32.
_PUBLISHED_BYTES_PER_WEIGHT = 4.5 / 8
# Published rates of like models on one unit differ by about this factor.
_ORDINARY = 1.5
# Models whose sizes differ by more than this factor are hardly alike.
_FAR = 2.5
# Models that read only some of their weights for each token, by the names that llama.cpp gives
# them: qwen3moe 30B.A3B, llama 8x7B, llama4 17Bx16E, gpt-oss 20B, gemma4 E2B.
_SPARSE = {
    r"moe|\bA\d[\d.]*B|\dx[\d.]+[BE]|Bx\d+E|gpt-oss|deepseek2|grok": (
        "A mixture of experts reads only some of its weights for each token"
    ),
    r"\bE\d[\d.]*B|gemma3n": "Much of this model is tables, of which a token reads one row",
}
# A shorter prompt leaves the hardware partly idle, so its rate says little about the published one.
_SHORTEST_PROMPT = 128


@dataclass(frozen=True)
class Comparison:
    rate: TokenRate
    theirs: PublishedRates
    their_tokens_per_s: float
    # Above 1, the file's is faster. Decode is compared per byte of weights, and prefill per weight.
    ratio: float


def chip_of(reading: Reading) -> str:
    chip, usual = identify(reading.processor, CHIPS), vendor_of(USUAL_NPU)
    assert usual
    return chip if chip and published.of_chip(chip) else usual.default_chip


def comparisons(reading: Reading) -> list[Comparison]:
    if not reading.parameters or not reading.weights_bytes or _why_sparse(reading):
        return []
    nearest, pairs = published.nearest(chip_of(reading), reading.parameters), []
    for rate in reading.rates:
        if rate.phase != DECODE and rate.tokens < _SHORTEST_PROMPT:
            continue
        for row in published.at_context(nearest, rate.depth + rate.tokens):
            larger = reading.parameters / row.parameters
            if rate.phase == DECODE:
                larger = reading.weights_bytes / (_PUBLISHED_BYTES_PER_WEIGHT * row.parameters)
            theirs = row.tokens_per_s(rate.phase)
            pairs.append(Comparison(rate, row, theirs, rate.tokens_per_s * larger / theirs))
    return pairs


def _why_sparse(reading: Reading) -> str:
    hits = (why for names, why in _SPARSE.items() if re.search(names, reading.name, re.IGNORECASE))
    return next(hits, "")


def _most_alike(pairs: Sequence[Comparison]) -> Comparison:
    """The test that is nearest the published one in length."""
    return min(pairs, key=lambda c: published.apart(c.theirs.context, c.rate.depth + c.rate.tokens))


def of_set_up(reading: Reading) -> Iterator[str]:
    if _why_sparse(reading) or not reading.parameters or not reading.weights_bytes:
        why = _why_sparse(reading) or "The file doesn't give the model's size"
        yield f"{why}, so its rates can't be set against the published ones."
        return
    pairs = comparisons(reading)
    if set(reading.rates) - {pair.rate for pair in pairs}:
        yield f"A prompt of under {_SHORTEST_PROMPT} tokens is too short to compare."
    if not pairs:
        return
    chip, unit = CHIPS[chip_of(reading)], reading.accelerator or "CPU"
    if published.apart(reading.parameters, pairs[0].theirs.parameters) > math.log(_FAR):
        yield "No published model is near this one in size, so the comparison is rough."
    if reading.device_is_unsure:
        yield f"The file doesn't say whether the {unit} ran it. Choose one with llama-bench's -dev."
    alike = [pair for pair in pairs if (pair.theirs.unit, pair.theirs.runtime) == (unit, LLAMA_CPP)]
    judged = [_most_alike(own) for own in grouped(alike, lambda pair: pair.rate.phase)]
    for pair in judged:
        level = "slower than" if pair.ratio < 1 / _ORDINARY else "about as fast as"
        level = "faster than" if pair.ratio > _ORDINARY else level
        yield (
            f"For the model's size, {pair.rate.phase} is {level} llama.cpp on the {unit} of the "
            f"{chip.title}: {times(pair.ratio)}x."
        )
    if any(pair.ratio < 1 / _ORDINARY for pair in judged):
        yield "On such a chip, check the power plan, the threads, and that the build is native."
    for rate in [rate for rate in reading.rates if rate.phase == DECODE][:1]:
        limit = f", against that chip's {chip.memory_gb_per_s:g}" if chip.memory_gb_per_s else ""
        yield (
            f"Each decoded token reads about {size(reading.weights_bytes)} of weights, which makes "
            f"{number(rate.tokens_per_s * reading.weights_bytes / 1e9, 2)} GB/s{limit}."
        )


def background(readings: Sequence[Reading]) -> Iterator[str]:
    """What holds for all of a file's set-ups."""
    if not (pairs := [pair for reading in readings for pair in comparisons(reading)]):
        return
    chip = pairs[0].theirs.chip
    title, about = CHIPS[chip].title, published.about(chip)
    assert about
    if identify(readings[0].processor, CHIPS) != chip:
        yield f"The file names no chip with published rates, so the {title} is the yardstick."
    models = listing(pair.theirs.model for pair in pairs)
    yield (
        f"The columns on the right are the tokens a second of {models}, the nearest in size, as "
        f"measured by {about.credit}. In brackets is the file's speed over theirs, allowing "
        f"for the models' sizes. {about.runtime} is a runtime of {about.publisher}'s. "
        f"{about.caveat}"
    )
    for own in grouped(pairs, lambda pair: pair.rate.phase):
        rate = _most_alike(own).rate
        best = min((pair for pair in own if pair.rate is rate), key=lambda pair: pair.ratio)
        place = f"{best.theirs.unit} with {best.theirs.runtime}"
        yield f"There, {best.rate.phase} is fastest on the {place}."
    yield "Memory limits decoding. To decode faster, use fewer bits or a smaller model."
