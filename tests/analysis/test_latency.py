import numpy as np
import pytest

from npubench.analysis.latency import median_interval, summarize


def test_each_round_counts_once_however_many_samples_it_has():
    times = summarize([[10**6] * 1000, [2 * 10**6] * 3, [3 * 10**6, 3 * 10**6, 90 * 10**6]])
    assert (times.latency_ms, times.min_ms, times.max_ms) == (2, 1, 90)
    assert times.latency_lo_ms < 1 < 3 < times.latency_hi_ms


def test_one_round_has_no_interval():
    assert summarize([[5, 6, 7]]).latency_lo_ms is None


@pytest.mark.parametrize("rounds", [2, 3, 5, 6, 9, 20])
def test_the_interval_covers_the_true_median(rounds):
    draws = np.random.default_rng(rounds).lognormal(0, 0.3, (3000, rounds))
    covered = np.mean([low <= 1 <= high for low, high in map(median_interval, draws.tolist())])
    assert 0.935 < covered < 0.985
