"""The most tokens a second that a device's memory and arithmetic allow."""

from dataclasses import dataclass

from npubench.analysis import ceilings
from npubench.backends.catalog import CHIPS
from npubench.models.decoder import sizes
from npubench.models.decoder.sizes import Bits
from npubench.specs import Decoder
from npubench.store.results import Result, Study


@dataclass(frozen=True)
class Limits:
    # `measured` by the ceiling study, or `advertised`.
    source: str
    gb_per_s: float | None = None
    gops: float | None = None

    def decode(self, decoder: Decoder, context: int, bits: Bits) -> float | None:
        """Each token reads every weight, and the cache of so many tokens."""
        return self.gb_per_s and 1e9 * self.gb_per_s / sizes.token_bytes(decoder, context, bits)

    def prefill(self, decoder: Decoder, prompt: int) -> float | None:
        """A token attends to half of the prompt on average, and only the last one needs logits."""
        macs = sizes.token_macs(decoder, prompt // 2) - sizes.head_weights(decoder)
        return self.gops and 1e9 * self.gops / (2 * macs)


def advertised(chip: str | None) -> Limits:
    known = CHIPS.get(chip or "")
    if known is None:
        return Limits("advertised")
    return Limits("advertised", known.memory_gb_per_s, known.peak_gops.get("int8"))


def of(study: Study, result: Result) -> Limits:
    """A compiler's estimates of a ceiling are not used: they hold for another chip."""
    target = result.cell.device.target
    ceiling = ceilings.of(study, result)
    if target.silicon and ceiling and ceiling.gb_per_s:
        return Limits("measured", ceiling.gb_per_s, max(ceiling.gops.values(), default=None))
    return advertised(target.chip)
