import subprocess
import sys

import numpy as np
import pytest

from npubench import gate
from npubench.specs import Gate
from npubench.store.records import Output
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.snr import SNR_LIMIT_DB, snr_db

ALL = np.array(True)


def measured(actual, expected, real=ALL, **kind):
    meter = ErrorMeter([Output(name="y", **kind)])
    meter.add([np.asarray(actual)], [np.asarray(expected)], [real])
    return meter.result()


def test_a_constant_answer_fails_the_gate_however_near_it_is():
    rng = np.random.default_rng(0)
    reference = (0.2 * rng.random((64, 256))) @ (0.2 * rng.random((256, 64)))
    constant = np.full_like(reference, reference.mean())
    assert np.abs(constant / reference - 1).mean() < 0.06
    assert snr_db(constant, reference) == pytest.approx(0, abs=1e-6)
    assert Gate().min_snr_db > 0


def test_errors_pool_over_samples_and_the_worst_output_decides():
    rng = np.random.default_rng(0)
    wanted = np.concatenate([rng.normal(5, 1, 1_500_000), rng.normal(-5, 2, 500_000)])
    error = rng.normal(0, 0.1, wanted.size)
    meter = ErrorMeter([Output(name="a"), Output(name="b")])
    for part in (slice(0, 1_500_000), slice(1_500_000, None)):
        meter.add([wanted[part] + error[part], wanted[part]], [wanted[part]] * 2, [ALL] * 2)
    result = meter.result()
    assert result.snr_db == pytest.approx(10 * np.log10(wanted.var() / np.mean(error**2)))
    assert result.mae == pytest.approx(np.abs(error).mean() / 2)
    assert result.max_error == pytest.approx(np.abs(error).max())


@pytest.mark.parametrize(
    ("actual", "expected", "decibels"),
    [
        ([1, np.nan], [1, 2], -SNR_LIMIT_DB),
        ([1, np.inf], [1, 2], -SNR_LIMIT_DB),
        ([1, 2, -np.inf], [1, 2, -np.inf], SNR_LIMIT_DB),
        ([1, 2, -np.inf], [1, 2, -3.4e38], SNR_LIMIT_DB),
        ([0, 0], [0, 0], SNR_LIMIT_DB),
        ([0, 1], [0, 0], -SNR_LIMIT_DB),
        ([1.1], [1], 20),
        (np.uint8([0, 20]), np.uint8([1, 21]), 20),
    ],
)
def test_edge_cases(actual, expected, decibels):
    assert snr_db(np.asarray(actual), np.asarray(expected)) == pytest.approx(decibels)
    assert measured(actual, expected).snr_db == pytest.approx(decibels)


def test_cosine_and_agreement_are_per_vector_along_the_last_axis():
    rng = np.random.default_rng(0)
    expected = rng.normal(0, 1, (3, 500, 100)) * rng.uniform(1, 5, (3, 500, 1))
    actual = expected + rng.normal(0, 2, expected.shape)
    (found,) = measured(actual, expected).outputs
    norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    cosines, best = (actual * expected).sum(-1) / norms, expected.argmax(-1)
    assert (found.cosine, found.least_cosine) == pytest.approx((cosines.mean(), cosines.min()))
    assert found.top1_agreement == pytest.approx((actual.argmax(-1) == best).mean())
    top5 = np.argsort(-actual)[..., :5]
    assert found.top5_agreement == pytest.approx((top5 == best[..., None]).any(-1).mean())
    assert 0.2 < found.top1_agreement < found.top5_agreement < 1


def test_a_constant_answer_has_no_class_among_its_top_five():
    expected = np.eye(100)[10:].reshape(90, 100, 1, 1)
    (found,) = measured(np.zeros_like(expected), expected).outputs
    assert (found.cosine, found.top1_agreement, found.top5_agreement) == (0, 0, 0)


def test_padded_positions_count_in_no_measure():
    expected = np.random.default_rng(0).normal(0, 1, (1, 8, 16))
    actual, real = expected.copy(), (np.arange(8) < 5).reshape(1, 8, 1)
    actual[:, 5:] = np.nan
    accuracy = measured(actual, expected, real)
    (found,) = accuracy.outputs
    assert (accuracy.least_snr_db, accuracy.mae, found.top1_agreement) == (SNR_LIMIT_DB, 0, 1)
    assert found.least_cosine == pytest.approx(1)


def test_indices_are_right_or_wrong_however_near_or_far():
    expected = np.arange(1000)
    near = measured(expected + (expected % 2), expected, discrete=True)
    far = measured(np.where(expected < 20, 10**6, expected), expected, discrete=True)
    assert [one.value("exact_agreement") for one in (near, far)] == [0.5, 0.98]
    assert [gate.passes(one, Gate()) for one in (near, far)] == [False, True]
    assert gate.passes(near, Gate(min_exact_agreement=0.5))
    assert not gate.passes(far, Gate(min_exact_agreement=0.99))


def test_a_mask_that_is_all_false_fails_although_few_values_were_true():
    expected = np.arange(1000) < 10
    accuracy = measured(np.zeros(1000, bool), expected, discrete=True)
    assert (accuracy.value("exact_agreement"), accuracy.snr_db) == (0.99, 0)


def test_an_answer_of_another_length_fails_with_both_shapes():
    (miss,) = gate.misses(measured(np.ones((1, 7, 4)), np.ones((1, 8, 4))), Gate())
    assert (miss.kind, miss.get("shape"), miss.get("right_shape")) == (
        "miss.shape",
        "1x7x4",
        "1x8x4",
    )


def test_a_timing_process_loads_nothing_heavy():
    code = "import sys, npubench.worker.timing, npubench.backends.qnn.session; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"onnx", "pandas", "pydantic", "snakemake", "matplotlib"}.isdisjoint(
        loaded.stdout.split()
    )
