"""The JSON profile of Qualcomm's Genie runtime, as `genie-t2t-run --profile` writes it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TextIO

from npubench.config.scenarios import DECODE, PREFILL
from npubench.errors import InputError
from npubench.importers import json_array, times
from npubench.store.results import Reading, TokenRate

Event = Mapping[str, Any]

FORMAT = "genie_profile"
# Each phase's count of tokens, and its rate.
_PHASES = {
    PREFILL: ("num-prompt-tokens", "prompt-processing-rate"),
    DECODE: ("num-generated-tokens", "token-generation-rate"),
}
_PER_MS = {"us": 1000, "ms": 1, "s": 0.001}
_OPENING = re.compile(r'\{\s*"')


def read(file: TextIO) -> Reading:
    try:
        queries = [
            _query(event)
            for profile in _profiles(file.read())
            for component in profile.get("components", ())
            for event in component.get("events", ())
            if any(rate in event for _, rate in _PHASES.values())
        ]
    except json.JSONDecodeError as error:
        message = f"Genie's profile is cut off or invalid at line {error.lineno}. Copy it again."
        raise InputError(message) from error
    except json_array.WRONG_SHAPE as error:
        raise InputError(f"Genie's profile has an event that can't be read ({error}).") from error
    if not queries:
        raise InputError("Genie's profile holds no query. Run a prompt, and look for its errors.")
    if not any(query.rates for query in queries):
        raise times.refusal(queries[0].notes)
    notes = ["The profile doesn't name the model, or the unit that ran it."]
    if len(queries) == 1:
        return replace(queries[0], notes=(*queries[0].notes, *notes))
    notes.append("A query's cache may also hold the tokens of earlier ones, which are not counted.")
    parts = (replace(query, name=f"query {n}") for n, query in enumerate(queries, 1))
    return Reading(format=FORMAT, parts=tuple(parts), notes=tuple(notes))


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
        if (per_s := times.positive(printed)) and tokens > 0:
            rates.append(TokenRate(phase, tokens, depth, per_s))
        else:
            notes.append(f"The {phase} rate is invalid: it is {printed}, over {tokens} tokens.")
        depth += max(tokens, 0)
    wait = event.get("time-to-first-token")
    ms = times.to_ms(str(wait["value"]), per_ms=_PER_MS[wait["unit"]]) if wait else None
    return Reading(format=FORMAT, rates=tuple(rates), first_token_ms=ms, notes=tuple(notes))
