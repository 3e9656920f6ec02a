"""The formula that predicts a language model's rates on an NPU.

Its coefficients are a vendor's own, in its fit_llm.json.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npubench.analysis.fit import ALL, Banded, ChipFit, Withheld
from npubench.analysis.words import number, size
from npubench.backends.catalog import CHIPS, maker
from npubench.backends.vendor import Vendor
from npubench.config.scenarios import DECODE
from npubench.models.decoder import forms, sizes
from npubench.models.schemes.catalog import SCHEMES
from npubench.specs import Decoder
from npubench.store.store import adapter

# The form of the models that were measured.
SCHEME = "a16w4"
BITS = forms.stored_bits(SCHEMES[SCHEME])
# How the `model_type` of each measured model starts.
_FAMILIES = ("llama", "qwen2", "qwen3")
# How far beyond the measured models a size may lie and still get a prediction.
_MARGIN = 1.5


@dataclass(frozen=True, kw_only=True)
class Fit:
    # The least and the most that was measured.
    parameters: tuple[int, int]
    contexts: tuple[int, int]
    layers: tuple[int, int]
    most_cache_bytes: int
    most_memory_bytes: int
    # By chip, and then by phase.
    chips: dict[str, dict[str, ChipFit]]

    def require_validated(self, decoder: Decoder, context: int) -> None:
        # A mixture of experts is as large as what one token reads. `beyond` tells of the rest.
        decoder = replace(decoder, idle_hidden=0)
        # With no margin: a device's memory is not known, only that it held the published models.
        if (needed := sizes.memory_bytes(decoder, context, BITS)) > self.most_memory_bytes:
            raise Withheld(
                f"it needs {size(needed)} of memory in 4 bits, and the largest model known to fit "
                f"on such a chip needs {size(self.most_memory_bytes)}"
            )
        for fact, value, (least, most) in (
            ("it has {} parameters", sizes.parameters(decoder), self.parameters),
            ("it has {} layers", decoder.layers, self.layers),
            ("its context is {} tokens", context, self.contexts),
        ):
            if not least / _MARGIN <= value <= most * _MARGIN:
                raise Withheld(
                    f"{fact.format(_count(value))}, and the validated models have "
                    f"{_count(least)} to {_count(most)}"
                )
        if (cache := sizes.cache_bytes(decoder, context, BITS)) > self.most_cache_bytes * _MARGIN:
            raise Withheld(
                f"its cache holds {size(cache)}, and the validated models have at most "
                f"{size(self.most_cache_bytes)}"
            )


def _count(value: int) -> str:
    return f"{number(value / 1e9, 2)} billion" if value >= 10**8 else f"{value:,}"


@functools.cache
def shipped(vendor: Vendor | None) -> Fit | None:
    if not (vendor and vendor.predictor and vendor.predictor.token_rates):
        return None
    fit: Fit = adapter(Fit).validate_json((vendor.predictor.folder / "fit_llm.json").read_bytes())
    return fit


def chips(vendor: Vendor | None) -> dict[str, dict[str, ChipFit]]:
    return fit.chips if (fit := shipped(vendor)) else {}


def predict(chip: str, phase: str, decoder: Decoder, context: int) -> Banded:
    """Raises Withheld."""
    fit = shipped(maker(chip))
    if fit is None or chip not in fit.chips:
        raise Withheld(f"too few rates are published for the {CHIPS[chip].title}")
    fit.require_validated(decoder, context)
    own = fit.chips[chip][phase]
    rate = 1000 * tokens_per_run(phase) / own.ms(terms(phase, decoder, context))
    band = own.bands[ALL]
    return Banded(rate, rate / band, rate * band)


def beyond(chip: str, decoder: Decoder, context: int) -> Iterator[str]:
    """The ways in which a predicted model differs from all that the fit was validated on."""
    fit = shipped(maker(chip))
    assert fit
    if decoder.family and not decoder.family.startswith(_FAMILIES):
        yield f"No model of the type {decoder.family} was validated, only Llama's and Qwen's."
    if decoder.idle_hidden:
        yield (
            "No mixture of experts was validated. This assumes that a token costs only its own "
            "experts, but a chunk of a prompt needs most of them, so prefill may be far slower."
        )
        if (needed := sizes.memory_bytes(decoder, context, BITS)) > fit.most_memory_bytes:
            yield (
                f"All experts together need {size(needed)}, which may not fit: the largest "
                f"validated model needs {size(fit.most_memory_bytes)}."
            )
    if decoder.window and decoder.window < context:
        yield (
            f"It assumes that {len(decoder.local_layers)} layers read only their window of "
            f"{decoder.window:,} tokens. A runtime that reads the whole cache is slower."
        )
    if decoder.is_text_part:
        yield "It is for text alone: encoding an image or a sound takes time and memory besides."


def terms(phase: str, decoder: Decoder, context: int) -> dict[str, float]:
    """The amounts that a chip's coefficients multiply, to give the ms of one run of a graph."""
    shared = {"call": 1.0, "cache_gb": sizes.cache_bytes(decoder, context, BITS) / 1e9}
    if phase == DECODE:
        return shared | {"weights_gb": sizes.weight_bytes(decoder, BITS) / 1e9}
    return shared | {"gmacs": sizes.CHUNK * sizes.token_macs(decoder, 0) / 1e9}


def tokens_per_run(phase: str) -> int:
    return 1 if phase == DECODE else sizes.CHUNK
