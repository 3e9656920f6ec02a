"""Records that hold finished sentences.

format-1-findings.zip is an export in format 1, of models that fall back, are rejected or are
inaccurate on Qualcomm's emulator. format-1-findings.csv is the summary that was made with it.
"""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.commands.export import read_export
from npubench.commands.tune import evidence
from npubench.store.records import Check
from npubench.store.store import DamagedError, decoded

HERE = Path(__file__).parent


def old_check(**fields):
    stored = {"format_version": 1, "evidence": "compiled", **fields}
    return decoded(json.dumps(stored).encode(), Check, "check.json")


def test_old_rows_say_what_they_said_and_their_causes_gain_remedies():
    view = View(read_export(HERE / "format-1-findings.zip"))
    old = pd.read_csv(HERE / "format-1-findings.csv")
    for column in ("status", "prediction_reason"):
        assert list(view.summary[column]) == list(old[column])
    reasons = view.summary["reason"].str.replace(r" This was not tried[^.]*\.", "", regex=True)
    # The advice for an overflow is in today's words, after the same cause.
    for reason, before in zip(reasons, old["reason"], strict=True):
        assert reason.partition("65,504. ")[0] == before.partition("65,504. ")[0]
    first = view.findings[view.findings["rank"] == 1]
    remedies = {row.label: (row.kind, json.loads(row.remedies)) for row in first.itertuples()}
    assert remedies["rank6.onnx"] == ("fallback", [])
    assert remedies["rmsnorm_big.onnx"] == ("fp16_overflow", [{"rewrites": "rescale_norms"}])
    assert {"outputs": ["box", "score"]} in remedies["yolo_head.onnx"][1]


def test_a_stored_sentence_is_printed_as_it_is():
    stored = {"reason": "It has {odd} [words|here]", "cure": "Do {this}."}
    fallen = {"name": "p", "op_type": "MatMul", "on_cpu": True, "shapes": "2x40x70 -> 2x40x9"}
    (operator,) = old_check(operators=[fallen | stored]).operators
    assert [words(operator.refusal) for words in (wording.detail, wording.advice)] == [
        *stored.values()
    ]
    assert operator.matrix_sizes == (40, 70, 40, 9)


def test_a_failure_that_was_to_be_tried_again_still_is():
    failure = {"status": "unavailable", "reason": "The link was lost.", "passing": True}
    assert old_check(failure=failure).failure.transient


@pytest.mark.parametrize(
    "fields",
    [{"operators": 5}, {"operators": ["a"]}, {"cause": {}, "failure": 1}, {"cause": [1]}],
)
def test_an_old_record_of_another_shape_is_damaged(fields):
    with pytest.raises(DamagedError):
        old_check(**fields)


def test_no_decision_rests_on_the_words_of_a_finding(monkeypatch):
    def decisions():
        view = View(study := read_export(HERE / "format-1-findings.zip"))
        seen = [evidence.of_result(result, study, runs=True) for result in study.results]
        findings = view.findings[["kind", "rank", "cost_pct", "remedies"]].to_csv()
        return list(view.summary["status"]), findings, [replace(s, reason="") for s in seen]

    before = decisions()
    monkeypatch.setattr(wording, "WORDS", dict.fromkeys(wording.WORDS, "Other words."))
    assert decisions() == before
