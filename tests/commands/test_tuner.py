"""The tuner's own choices: what it tests, when it stops, and what wins. No worker is started."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import made_up
import pytest

from npubench.analysis.best import contenders_of
from npubench.backends.catalog import BACKENDS
from npubench.commands.tune import tuner
from npubench.commands.tune.space import Candidate, Space
from npubench.commands.tune.trial import Trial, Trials
from npubench.errors import CellError
from npubench.specs import Gate
from npubench.store.records import Check, Estimate

STEP_S = 10


class MadeUpTrial(Trial):
    job = model_file = lambda *_: None


@dataclass(frozen=True, kw_only=True)
class MadeUpTrials(Trials):
    """Each set-up gets the time and the SNR that `behaves` gives it, after STEP_S on its clock."""

    behaves: Callable
    inputs: tuple = (Path("samples.npz"),)
    # Each set-up that went to the device, and how.
    calls: list = field(default_factory=list)

    def run(self, candidates, until, winner=None, with_files=False, **more):
        results = {c: self._result(c, runs, until, more) for c, runs in candidates.items()}
        study = made_up.study(*results.values())
        contenders = dict(zip(results, contenders_of(study), strict=True))
        plan = SimpleNamespace(settings=SimpleNamespace(gate=Gate()), folder=Path(self.name))
        (written := Future()).set_result(None)
        return MadeUpTrial(plan, study, results, contenders, written, Mock())

    def _result(self, candidate, runs, until, more):
        how = SimpleNamespace(held_out=candidate in self.held_out, fresh="devices" in more)
        ms, snr_db = self.behaves(candidate, how)
        device = made_up.NPU if self.measured else made_up.EMULATOR
        device = replace(device, target=device.target.with_defaults(candidate.options))
        made = made_up.result(device, ms, scheme=candidate.scheme)
        made = made_up.with_spec(made, file=Path("model.onnx"), inputs=self.inputs)
        made = replace(made, workload=replace(made.workload, held_out=4))
        if until in ("prepare", "build"):
            return replace(made, check=Check(), rounds=())
        if until:
            self.calls.append((candidate, runs, how.held_out))
        accuracy = made.check.accuracy
        accuracy = replace(accuracy, outputs=(replace(accuracy.outputs[0], snr_db=snr_db),))
        check = replace(made.check, accuracy=accuracy if runs else None, compile_only=not runs)
        if self.measured:
            return replace(made, check=check)
        check = replace(check, evidence="emulated", estimate=Estimate(ms=ms))
        return replace(made, check=check, rounds=())


@pytest.fixture
def tuned(monkeypatch):
    def tune(behaves, *, measured=False, budget_s=10_000, **more):
        trials = MadeUpTrials(
            name="t",
            base={},
            device={"name": "npu"},
            measured=measured,
            accuracy={},
            budget_s=budget_s,
            launcher=Mock(),
            stock=Mock(),
            behaves=behaves,
            **more,
        )
        clock = SimpleNamespace(monotonic=lambda: STEP_S * len(trials.calls))
        monkeypatch.setattr(tuner, "time", clock)
        schemes = ["as_is", "a16w8", "u8"]
        space = Space(schemes=schemes, modes=["burst"], backend=BACKENDS["qnn"])
        handover = Mock(has_winner=False)
        handover.write = lambda _, __, winner, ___: (
            trials.calls.append((winner, "written")) or Path()
        )
        return tuner.Tuner(space, trials, handover).run(), trials.calls

    return tune


def narrower_is_faster(candidate, how):
    return {"as_is": 9, "a16w8": 6, "u8": 3}[candidate.scheme], 40


def test_a_tested_winner_is_written_early_and_only_leaders_meet_the_held_out_samples(tuned):
    outcome, calls = tuned(narrower_is_faster)
    assert (outcome.winner.scheme, outcome.winner.options, outcome.not_reached) == ("u8", {}, [])
    (written,) = (place for place, call in enumerate(calls) if call[1] == "written")
    assert calls[written - 1] == (calls[written][0], True, True)
    assert calls[written + 1 :]
    assert [call[0].scheme for call in calls if call[1:] == (True, True)] == ["a16w8", "u8"]
    assert not any(call[1:] == (True, False) for call in calls)


@pytest.mark.parametrize("budget_s", range(60, 160, 20))
def test_the_search_stops_only_if_nothing_is_left_or_a_step_and_its_test_would_not_fit(
    tuned, budget_s
):
    outcome, calls = tuned(narrower_is_faster, budget_s=budget_s)
    assert len(calls) * STEP_S <= budget_s
    assert not outcome.not_reached or outcome.left_s <= 5 * STEP_S


@pytest.mark.parametrize("measured", [False, True])
@pytest.mark.parametrize("only_held_out", [False, True])
def test_the_next_best_takes_the_turn_of_one_that_is_wrong(tuned, measured, only_held_out):
    def behaves(candidate, how):
        wrong = candidate.scheme == "u8" and (how.held_out or not only_held_out)
        return narrower_is_faster(candidate, how)[0], 3 if wrong else 40

    assert tuned(behaves, measured=measured)[0].winner.scheme == "a16w8"


def test_a_scheme_that_fails_on_the_held_out_samples_gets_no_second_try_in_another_form(tuned):
    def behaves(candidate, how):
        ms, snr_db = narrower_is_faster(candidate, how)
        is_unlucky = candidate.scheme == "u8" and how.held_out and not candidate.options
        return ms, 3 if is_unlucky else snr_db

    assert tuned(behaves)[0].winner.scheme == "a16w8"


def test_without_real_samples_no_quantized_set_up_is_tried(tuned):
    outcome, calls = tuned(narrower_is_faster, inputs=())
    assert outcome.winner.scheme == "as_is"
    assert {candidate.scheme for candidate, *_ in calls} == {"as_is"}


def test_a_spent_budget_still_gives_a_winner_that_was_tested(tuned):
    outcome, calls = tuned(narrower_is_faster, budget_s=1)
    assert (outcome.winner.scheme, bool(outcome.not_reached)) == ("as_is", True)
    assert [how for _, *how in calls] == [[False, False], [True, True]]


def test_there_is_no_winner_if_every_set_up_is_wrong(tuned):
    with pytest.raises(CellError, match=r"t/report\.html"):
        tuned(lambda candidate, how: (5, 3))


def test_a_time_that_is_too_fast_to_be_true_cannot_win(tuned):
    def behaves(candidate, how):
        return (0.001, 40) if candidate.scheme == "u8" else narrower_is_faster(candidate, how)

    assert tuned(behaves, measured=True)[0].winner.scheme == "a16w8"


@pytest.mark.parametrize("lucky", [False, True])
def test_an_option_wins_only_if_it_gains_in_fresh_rounds_too(tuned, lucky):
    def behaves(candidate, how):
        gains = candidate.options and not (lucky and how.fresh)
        return narrower_is_faster(candidate, how)[0] * (0.8 if gains else 1), 40

    winner = tuned(behaves, measured=True)[0].winner
    assert (winner.scheme, bool(winner.options)) == ("u8", not lucky)


def test_the_plain_form_of_the_best_can_win_although_the_search_never_tried_it(tuned, monkeypatch):
    with_option = Candidate("u8", "burst", options={"vtcm_mb": "8"})

    def explore(searching):
        searching._screen([searching._space.start, with_option])
        searching._prove(with_option)
        return True

    monkeypatch.setattr(tuner.Tuner, "_explore", explore)
    assert tuned(narrower_is_faster, measured=True)[0].winner == Candidate("u8", "burst")
