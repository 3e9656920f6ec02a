import itertools
import math
import threading

import pytest

from npubench.config import scenarios
from npubench.errors import InputError
from npubench.specs import Sampling
from npubench.worker import loops
from npubench.worker.stopping import state, warm_up


def playing(times_ms):
    """A model whose runs take the given times, with no clock."""
    times = iter(times_ms)

    def loop(seconds, most):
        taken = [int(next(times) * 1e6)]
        while sum(taken) < seconds * 1e9 and len(taken) < (most or math.inf):
            taken.append(int(next(times) * 1e6))
        return taken

    return loop


def test_the_warm_up_lasts_until_the_times_stop_falling():
    flat, settled = warm_up(playing(itertools.repeat(1)), Sampling())
    assert settled
    assert len(flat) < 30
    falling = itertools.chain((3 * 0.97**i for i in range(36)), itertools.repeat(1))
    times, settled = warm_up(playing(falling), Sampling())
    assert settled
    assert times[-15:] == [10**6] * 15


def test_the_warm_up_is_bounded_and_says_if_that_cut_it_short():
    times, settled = warm_up(playing(5 * 0.99**i for i in itertools.count()), Sampling())
    assert settled is False
    assert sum(times) < 0.5e9
    assert len(warm_up(playing(itertools.repeat(900)), Sampling())[0]) == 2
    assert warm_up(playing(itertools.repeat(1)), Sampling(warmup=3)) == ([10**6] * 3, None)


def test_sampling_ends_on_the_noise_target_or_on_its_bound():
    steady, noisy = [100, 100.1, 99.9] * 4, [100, 120, 80] * 4
    assert state(Sampling(), steady, 99, 0.1) == "needs_samples"
    assert state(Sampling(), steady, 99, 0.3) == "converged"
    assert state(Sampling(), noisy, 99, 0.3) == "needs_samples"
    assert state(Sampling(), noisy, 99, 1.0) == "finished"
    assert state(Sampling(seconds=2), steady, 99, 1.5) == "needs_samples"
    assert [state(Sampling(iterations=7), noisy, n, 9) for n in (6, 7)] == [
        "needs_samples",
        "finished",
    ]


def test_a_pipeline_has_its_requests_in_flight_at_once():
    together = threading.Barrier(3, timeout=20)
    assert len(loops.pipelined([together.wait] * 3)(0, None)) == 12


@pytest.mark.parametrize(
    ("text", "name", "seconds"),
    [
        ("Back to back", "back_to_back", 0),
        ("bound", "back_to_back", 0),
        ("cold-start", "cold", 0),
        ("paced", "paced_100ms", 0.1),
        ("paced 0.5 s", "paced_0.5s", 0.5),
        ("sustained_5min", "sustained_5min", 300),
        ("pipelined", "pipelined_2", 0),
    ],
)
def test_scenarios_as_people_spell_them(text, name, seconds):
    found = scenarios.parse(text)
    assert (found.name, found.seconds) == (name, seconds)
    assert scenarios.parse(name) == found


@pytest.mark.parametrize("text", ["paced_10", "paced_0s", "pipelined_1", "cold_3", "warm", ""])
def test_a_scenario_that_means_nothing_is_refused(text):
    with pytest.raises(InputError):
        scenarios.parse(text)
