"""The rule by which `python run.py` tells other hardware's rounding from a wrong answer."""

import numpy as np
import pytest
from helpers import normal

from npubench.commands.tune.shipped.check import compare
from npubench.store.records import Output
from npubench.worker.winner_sample import arrays_for_check


def passes(answer, expected, tuned, **judged):
    arrays = arrays_for_check(Output(name="y", **judged), expected, tuned, np.array(True))
    return compare({"y": answer}, {f"{name}_0": array for name, array in arrays.items()})


def rounded(values, snr_db, seed):
    return values + normal(*values.shape, seed=seed) * values.std() * 10 ** (-snr_db / 20)


@pytest.mark.parametrize("shape", [(10,), (1, 1000), (8, 1000), (2, 64, 64)])
@pytest.mark.parametrize("snr_db", [15, 30, 60, 130])
def test_an_error_like_that_in_tune_passes_and_a_wrong_answer_does_not(shape, snr_db):
    for expected in (normal(*shape), np.maximum(normal(*shape), 0)):
        tuned = rounded(expected, snr_db, 1)
        assert all(passes(rounded(expected, snr_db, s), expected, tuned) for s in range(2, 12))
        for wrong in (-expected, 0 * expected, expected * np.nan, expected[..., :-1]):
            assert not passes(wrong, expected, tuned)


def test_the_check_can_fail_however_rough_the_answer_was_in_tune():
    expected = normal(8, 32)
    tuned = rounded(expected, 0, 1)
    answers = tuned, expected, 0 * tuned
    assert [passes(answer, expected, tuned) for answer in answers] == [True, True, False]


def test_scores_and_classes_beside_boxes_are_judged_on_their_own():
    boxes, scores = 600 * abs(normal(20, 4)), abs(normal(20, 1)) / 4
    expected = np.hstack([boxes, scores, np.arange(60, 80, dtype=np.float32)[:, None]])
    tuned = expected.astype(np.float16).astype(np.float32)
    one_class = np.zeros_like(tuned)
    one_class[3, 5] = 1
    answers = expected, tuned * [1, 1, 1, 1, 0.5, 1], tuned + one_class
    classes = {"whole_axis": 1, "whole_indices": (5,)}
    verdicts = [passes(answer, expected, tuned, **classes) for answer in answers]
    assert verdicts == [True, False, False]


def test_classes_that_a_scheme_rounds_to_fractions_need_not_be_exact():
    expected = np.hstack([600 * abs(normal(20, 4)), np.arange(60, 80, dtype=np.float32)[:, None]])
    assert passes(expected + 0.6, expected, expected - 0.4, whole_axis=1, whole_indices=(4,))


def test_a_small_part_of_one_vector_is_judged_on_its_own():
    expected = np.hstack([1e4 * normal(1, 32), normal(1, 32)])
    tuned = expected.astype(np.float16).astype(np.float32)
    answers = expected, tuned * np.repeat([1, -1], 32)
    assert [passes(answer, expected, tuned) for answer in answers] == [True, False]


def test_indices_are_exact_unless_some_were_near_ties_in_tune():
    expected = np.arange(1000, 2000)
    one, two, many = (expected + (expected % step == 0) for step in (1000, 500, 10))
    assert not passes(one, expected, expected, discrete=True)
    assert [passes(answer, expected, one, discrete=True) for answer in (two, many)] == [True, False]
