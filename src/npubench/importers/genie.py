"""The JSON profile of Qualcomm's Genie runtime, as `genie-t2t-run --profile` writes it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from npubench.config.scenarios import DECODE, PREFILL
from npubench.errors import InputError
from npubench.importers import json_array, times
from npubench.importers.text import number_or_nan
from npubench.store.results import Reading, TokenRate

Event = Mapping[str, Any]

FORMAT = "genie_profile"
# Each phase's count of tokens, and its rate.
_PHASES = {
    PREFILL: ("num-prompt-tokens", "prompt-processing-rate"),
    DECODE: ("num-generated-tokens", "token-generation-rate"),
}
_OPENING = re.compile(r'\{\s*"')


def read(file: TextIO) -> Reading:
    with json_array.refusing_damage("Genie's profile", "an event"):
        queries = [
            _query(event)
            for profile in _profiles(file.read())
            for component in profile.get("components", ())
            for event in component.get("events", ())
            if any(rate in event for _, rate in _PHASES.values())
        ]
    if not queries:
        raise InputError("Genie's profile holds no query. Run a prompt, and look for its errors.")
    notes = ["The profile doesn't name the model, or the unit that ran it."]
    if len(queries) > 1:
        notes.append(
            "A query's cache may also hold the tokens of earlier ones, which are not counted."
        )
    return times.joined(times.numbered(queries, "query"), notes)


def _profiles(text: str) -> Iterator[Event]:
    """A log may hold several, with other lines between them."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while opening := _OPENING.search(text, position):
        profile, position = decoder.raw_decode(text, opening.start())
        yield profile


def _query(event: Event) -> Reading:
    rates, notes, depth = [], [], 0
    for phase, (count, rate) in _PHASES.items():
        if rate not in event:
            continue
        tokens, printed = int(event[count]["value"]), str(event[rate]["value"])
        if times.is_positive(per_s := number_or_nan(printed)) and tokens > 0:
            rates.append(TokenRate(phase, tokens, depth, per_s))
        else:
            notes.append(f"The {phase} rate is invalid: it is {printed}, over {tokens} tokens.")
        depth += max(tokens, 0)
    wait = event.get("time-to-first-token")
    ms = times.to_ms(str(wait["value"]), wait["unit"]) if wait else None
    return Reading(format=FORMAT, rates=tuple(rates), first_token_ms=ms, notes=tuple(notes))
