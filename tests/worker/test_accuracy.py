import subprocess
import sys

import numpy as np
import pytest

from npubench.config.schema import Gate
from npubench.worker.accuracy import SNR_LIMIT_DB, ErrorMeter, snr_db

pytestmark = pytest.mark.fast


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
    meter = ErrorMeter()
    for part in (slice(0, 1_500_000), slice(1_500_000, None)):
        meter.add([wanted[part] + error[part], wanted[part]], [wanted[part], wanted[part]])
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
        ([0, 0], [0, 0], SNR_LIMIT_DB),
        ([0, 1], [0, 0], -SNR_LIMIT_DB),
        ([1.1], [1], 20),
        (np.uint8([0, 20]), np.uint8([1, 21]), 20),
    ],
)
def test_edge_cases(actual, expected, decibels):
    assert snr_db(np.asarray(actual), np.asarray(expected)) == pytest.approx(decibels)


def test_a_timing_process_loads_nothing_heavy():
    code = "import sys, npubench.worker.timing, npubench.backends.qnn.session; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"onnx", "pandas", "pydantic", "snakemake", "matplotlib"}.isdisjoint(
        loaded.stdout.split()
    )
