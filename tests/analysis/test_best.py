"""One meaning of "best", for the report, its verdicts and the search."""

from dataclasses import replace

import pytest
from made_up import CPU, NPU, result, study, with_spec

from npubench.analysis.best import Contender, best, contenders_of, eligible, ranked
from npubench.analysis.prose.advice import improvements
from npubench.analysis.prose.lessons import lessons
from npubench.analysis.ratios import RoundTime
from npubench.analysis.view import View
from npubench.store.records import Failure


def timed(*times_ms, **more):
    rounds = [RoundTime(ms=ms, batch=str(number)) for number, ms in enumerate(times_ms)]
    return Contender(ms=sorted(times_ms)[len(times_ms) // 2], measured=True, rounds=rounds, **more)


@pytest.mark.parametrize(
    ("other", "wins"),
    [
        (Contender(ms=5), True),
        (Contender(ms=9.9), True),
        (Contender(ms=9.9, changes=1), False),
        (Contender(ms=9.6, changes=1), True),
        (Contender(ms=None), False),
        (Contender(ms=5, rejected=True), False),
        (Contender(ms=5, too_fast=True), False),
        (Contender(ms=5, checked=False), False),
        (Contender(ms=5, falls_back=True), False),
        (Contender(ms=5, falls_back=True, measured=True), True),
    ],
)
def test_what_it_takes_to_beat_a_plain_set_up_of_10_ms(other, wins):
    assert best({"plain": Contender(ms=10), "other": other}, 3) == ("other" if wins else "plain")


@pytest.mark.parametrize(("measured", "winner"), [(False, "plain"), (True, "changed")])
def test_one_microsecond_is_no_gain_in_an_estimate(measured, winner):
    plain = Contender(ms=0.005, measured=measured)
    assert best({"plain": plain, "changed": replace(plain, ms=0.004, changes=1)}, 3) == winner


@pytest.mark.parametrize(
    ("changed", "winner"),
    [
        (timed(8, 8.1, 8, 8.1, changes=1), "changed"),
        (timed(6, 8, 8, 14, changes=1), "plain"),
        (timed(6, 8, 8, 14, changes=1, scheme="u8"), "changed"),
        (timed(5, changes=1), "changed"),
    ],
)
def test_a_change_within_a_scheme_must_show_in_the_rounds(changed, winner):
    assert best({"plain": timed(10, 10, 10, 10), "changed": changed}, 3) == winner


def test_all_are_ranked_with_those_that_cannot_win_last():
    wrong, slow, fast = Contender(ms=1, rejected=True), Contender(ms=9), Contender(ms=2)
    assert ranked({"wrong": wrong, "slow": slow, "fast": fast}, 3) == ["fast", "slow", "wrong"]
    assert ranked({}, 3) == []


def test_only_a_right_result_that_can_be_true_is_eligible():
    right = result(NPU, 2)
    wrong = replace(right.check.accuracy.outputs[0], snr_db=3.0)
    cells = [
        right,
        result(NPU, 2, scheme="u8", accuracy=replace(right.check.accuracy, outputs=(wrong,))),
        result(NPU, 2, scheme="s8", failure=Failure("failed", "It crashed.")),
        result(NPU, 0.001, scheme="u8_per_channel"),
    ]
    assert list(map(eligible, contenders_of(study(*cells)))) == [True, False, False, False]


@pytest.mark.parametrize(("u8_ms", "scheme"), [(9.9, "fp32"), (5, "u8")])
def test_the_report_and_the_verdict_name_the_same_set_up(u8_ms, scheme):
    own = [result(NPU, u8_ms, scheme="u8"), result(NPU, 10, scheme="fp32")]
    view = View(study(result(CPU, 20, mode="all"), *own))
    assert view.best(view.cells[view.cells["accelerated"]]).scheme == scheme
    assert list(view.verdicts["scheme"]) == [scheme]


def test_a_pipelines_throughput_does_not_hide_the_advice_on_a_single_run():
    steady = result(NPU, 10)
    rounds = tuple(replace(timed, runs=200, elapsed_s=1.0) for timed in steady.rounds)
    pipelined = replace(steady, cell=replace(steady.cell, scenario="pipelined:2"), rounds=rounds)
    view = View(study(pipelined, steady))
    assert view.best(view.all_cells).scenario == steady.cell.scenario
    assert len(list(improvements(view))) == 1


def test_a_study_says_whether_it_is_a_search():
    right = result(NPU, 2)
    wrong = replace(right.check.accuracy.outputs[0], snr_db=3.0)
    spoiled = result(NPU, 1, accuracy=replace(right.check.accuracy, outputs=(wrong,)))
    cells = right, with_spec(spoiled, rewrites=("split_heads",))
    comparison, search = study(*cells), study(*cells, kind="search")
    assert "fails the error gate" in lessons(View(comparison))[0].lead
    assert "2.0" in lessons(View(search))[0].lead
