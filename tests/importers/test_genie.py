import json

import pytest
from helpers import TINY, plan_of

from npubench.errors import InputError
from npubench.store.results import TokenRate


def query(decode_rate=20.0, generated=30):
    figures = {
        "num-prompt-tokens": (200, ""),
        "prompt-processing-rate": (1000.0, "toks/sec"),
        "time-to-first-token": (210_000, "us"),
        "num-generated-tokens": (generated, ""),
        "token-generation-rate": (decode_rate, "toks/sec"),
    }
    event = {name: {"value": value, "unit": unit} for name, (value, unit) in figures.items()}
    return {"type": "GenieDialog_query", "duration": 1, **event}


def profile(*queries):
    events = [{"type": "GenieDialog_create", "duration": 9}, *queries]
    header = {"artifact_type": "GENIE_PROFILE"}
    return json.dumps({"header": header, "components": [{"events": events}]}, indent=1)


def test_a_query_gives_its_rates_and_its_wait_but_no_unit(read):
    reading = read("Log of a run\n" + profile(query()) + "\nDone\n")
    assert reading.rates == (TokenRate("prefill", 200, 0, 1000), TokenRate("decode", 30, 200, 20))
    assert (reading.first_token_ms, reading.device, reading.accelerator) == (210, "", None)


def test_each_query_keeps_its_own_rates(read):
    first, second = query(), query(decode_rate=0, generated=0)
    for text in (profile(first, second), profile(first) + profile(second)):
        rates = [[rate.tokens_per_s for rate in part.rates] for part in read(text).parts]
        assert rates == [[1000, 20], [1000]]


def test_a_study_imports_the_prompt_and_one_token(tmp_path):
    (tmp_path / "p.json").write_text(profile(query()))
    rows = plan_of([TINY], imported=[{"file": str(tmp_path / "p.json")}]).imported
    assert [(row.workload, row.device, row.reading.latency_ms) for row in rows] == [
        ("p.json, prefill of 200 tokens", "unknown", 200),
        ("p.json, decode of 1 token after 200", "unknown", 50),
    ]
    assert "210 ms" in rows[0].reading.notes[1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (profile(), "no query"),
        (profile(query())[:-40], "cut off"),
        (profile(query(0)).replace("1000.0", "null"), "rate is invalid"),
        (profile(query()).replace('"us"', '"ticks"'), "can't be read"),
    ],
    ids=["no query", "cut off", "no rate", "unknown unit"],
)
def test_a_profile_without_a_rate_is_refused(read, text, said):
    with pytest.raises(InputError, match=said):
        read(text)
