"""Seeded synthetic timings: the intervals must cover as often as they claim."""

import math

import numpy as np
import pytest

from npubench.analysis.latency import summarize
from npubench.analysis.ratios import RoundTime, ratio, unpaired

TRIALS, TURNS = 400, 12
# With 400 trials, a true 95% falls below this less than once in a hundred seeds.
LEAST_COVER = 0.922


def noise(kind, rng, *shape):
    normal = rng.normal(0, 0.04, shape)
    if kind == "heavy tails":
        return 0.03 * rng.standard_t(2, shape)
    if kind == "outliers":
        return normal + (rng.random(shape) < 0.1) * rng.exponential(0.7, shape)
    return normal


def two_cells(kind, rng, rounds, slower_by=1.0, heat="h", batch="b"):
    """Each process has its own offset, and both meet the same wandering machine."""
    steps = rng.normal(0, 0.05 if kind == "drift" else 0, rounds * TURNS)
    machine = np.cumsum(steps).reshape(rounds, TURNS)
    logs = machine + noise(kind, rng, 2, rounds, TURNS) + noise(kind, rng, 2, rounds, 1) / 3
    logs[1] += math.log(slower_by)
    return [
        [
            RoundTime(
                ms=float(np.median(t)), slices_ms=t.tolist(), batch=batch and f"b{i}", heat=heat
            )
            for i, t in enumerate(side)
        ]
        for side in np.exp(logs)
    ]


@pytest.mark.parametrize("kind", ["normal", "drift", "outliers", "heavy tails"])
@pytest.mark.parametrize(("rounds", "heat"), [(3, "h"), (5, "h"), (5, ""), (12, "h")])
def test_a_paired_interval_covers_the_true_ratio(kind, rounds, heat):
    rng = np.random.default_rng(rounds)
    bounds = [ratio(*two_cells(kind, rng, rounds, 1.25, heat)).bounds() for _ in range(TRIALS)]
    assert np.mean([low <= 1 / 1.25 <= high for low, high in bounds]) > LEAST_COVER
    assert np.median([high / low for low, high in bounds]) < 1.3


@pytest.mark.parametrize("kind", ["normal", "drift", "outliers", "heavy tails"])
def test_equal_cells_are_seldom_told_apart_and_a_quarter_is_found(kind):
    rng = np.random.default_rng(1)
    equal, slower = (
        [ratio(*two_cells(kind, rng, 5, by)).verdict(3) for _ in range(TRIALS)] for by in (1, 1.25)
    )
    assert equal.count("faster") + equal.count("slower") <= 0.03 * TRIALS
    # One process in ten is wild among the outliers, and it can leave five rounds inconclusive.
    assert slower.count("slower") >= (0.8 if kind == "outliers" else 0.9) * TRIALS
    assert "faster" not in slower


@pytest.mark.parametrize("kind", ["normal", "outliers", "heavy tails"])
@pytest.mark.parametrize("rounds", [3, 5, 8])
def test_a_cells_own_interval_covers_its_median(kind, rounds):
    rng = np.random.default_rng(rounds)

    def draw(count):
        return 1e6 * np.exp(noise(kind, rng, count, 1) + noise(kind, rng, count, TURNS))

    truth = np.median(np.median(draw(50_000), axis=1)) / 1e6
    found = [summarize(draw(rounds).tolist()) for _ in range(TRIALS)]
    assert np.mean([t.latency_lo_ms <= truth <= t.latency_hi_ms for t in found]) > LEAST_COVER


def test_a_machine_that_changed_between_two_runs_is_not_blamed_on_the_cell():
    rng = np.random.default_rng(2)

    def run(machine, cell=1.0):
        jitter = np.exp(rng.normal(0, 0.02, (5, 2)))
        return [RoundTime(ms=machine * cell * a, yardstick_ms=machine * b) for a, b in jitter]

    verdicts = [unpaired(run(1), run(1.3)).verdict(3) for _ in range(TRIALS)]
    assert verdicts.count("slower") < 0.08 * TRIALS
    assert unpaired(run(1), run(1.3), same_machine=False).verdict(3) == "slower"
    assert unpaired(run(1), run(1, cell=1.3)).verdict(3) == "slower"


def test_rounds_from_different_runs_are_not_paired():
    rng = np.random.default_rng(3)
    kinds = [{}, {"heat": ""}, {"batch": ""}]
    found = [ratio(*two_cells("normal", rng, 5, **kind)).pairing for kind in kinds]
    assert found == ["turns", "rounds", "none"]


def test_the_rounds_that_are_asked_for_are_about_enough():
    rng = np.random.default_rng(4)

    def rounds(count, offsets):
        base = [RoundTime(ms=1.0, batch=str(i)) for i in range(count)]
        return ratio(base, [RoundTime(ms=math.exp(x), batch=str(i)) for i, x in enumerate(offsets)])

    first = rounds(3, [0.0, 0.1, 0.2])
    needed = first.rounds_needed(3)
    assert (first.verdict(3), needed) == ("inconclusive", 7)
    again = [rounds(needed, rng.normal(0.1, 0.1, needed)).verdict(3) for _ in range(TRIALS)]
    assert 0.45 < again.count("slower") / TRIALS < 0.75


@pytest.mark.parametrize(("rounds", "cells"), [(3, 1), (3, 20), (10, 20)])
def test_the_slowdown_that_is_called_detectable_is_detected_about_9_times_in_10(rounds, cells):
    rng = np.random.default_rng(0)

    def compared(slowdown, count=rounds):
        sides = (by * rng.lognormal(0, 0.1, count) for by in (1, slowdown))
        return unpaired(*([RoundTime(ms=ms) for ms in side] for side in sides))

    def caught(slowdown, count):
        verdicts = [compared(slowdown, count).verdict(10, (cells, cells)) for _ in range(300)]
        return verdicts.count("slower") / len(verdicts)

    same = [compared(1) for _ in range(101)]
    assert 0.8 < caught(np.median([one.detectable(10, cells) for one in same]), rounds) < 0.98
    needed = np.median([one.rounds_to_detect(1.25, 10, cells) for one in same])
    assert caught(1.25, int(needed)) > 0.75


def test_a_machine_that_ran_faster_hides_a_slowdown_of_that_size():
    sides = ([RoundTime(ms=5 + n / 100, yardstick_ms=ms) for n in range(3)] for ms in (1.3, 1))
    assert unpaired(*sides).detectable(10) > 1.3
