"""The ways in which an application may call a model, and how a study spells them."""

import re
from dataclasses import dataclass

from npubench.errors import InputError, choose

BACK_TO_BACK = "back_to_back"
# A language model's only scenarios. A run is a whole prompt, or one generated token.
PHASES = PREFILL, DECODE = "prefill", "decode"
_SECONDS = {"ms": 0.001, "s": 1.0, "min": 60.0}
# Each kind, and the amount that it has when a study gives none.
KINDS = {
    BACK_TO_BACK: None,
    "copied": None,
    "cold": None,
    "paced": "100ms",
    "sustained": "2min",
    "pipelined": "2",
    **dict.fromkeys(PHASES),
}
_ALIASES = {"bound": BACK_TO_BACK, "cold_start": "cold"}
_MOST_IN_FLIGHT, _LONGEST_S = 64, 24 * 3600


@dataclass(frozen=True)
class Scenario:
    name: str
    kind: str
    # The gap of `paced`, or the length of `sustained`.
    seconds: float = 0.0
    in_flight: int = 1

    @property
    def can_interleave(self) -> bool:
        """Whether pausing it for another cell leaves what it measures alone."""
        return self.kind in (BACK_TO_BACK, "copied", *PHASES)


def parse(text: str) -> Scenario:
    """Raises InputError."""
    words = re.sub(r"[\s:-]+", "_", text.strip().lower())
    kind, amount = re.split(r"_(?=[\d.])|$", words, maxsplit=1)
    kind = choose("scenario", _ALIASES.get(kind, kind), KINDS)
    usual = KINDS[kind]
    if usual is None:
        if amount:
            raise InputError(f"the scenario {kind} takes no number, so '{text}' is not one.")
        return Scenario(kind, kind)
    amount = amount.replace("_", "") or usual
    name = f"{kind}_{amount}"
    if kind == "pipelined":
        if not amount.isdecimal() or not 2 <= int(amount) <= _MOST_IN_FLIGHT:
            raise InputError(f"'{text}' needs 2 to {_MOST_IN_FLIGHT} requests, as in pipelined_2.")
        return Scenario(name, kind, in_flight=int(amount))
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|min)", amount)
    seconds = float(match[1]) * _SECONDS[match[2]] if match else 0
    if not 0 < seconds <= _LONGEST_S:
        raise InputError(
            f"'{text}' needs a time in ms, s or min, of up to a day, as in {kind}_{usual}."
        )
    return Scenario(name, kind, seconds=seconds)
