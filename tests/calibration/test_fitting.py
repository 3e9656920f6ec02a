from dataclasses import replace

import numpy as np
import pytest
from calibration import fitting, networks, validation
from calibration.compiled_twin import Twin
from calibration.cross_checks import page as cross_checks
from calibration.cross_checks.psnr import psnr_db
from calibration.vendors import INTEL, QUALCOMM
from helpers import ROOT

from npubench.analysis import fit, published
from npubench.analysis.published import Published
from npubench.backends.qnn import PREDICTOR

TWINS = published.read(PREDICTOR.folder / "twins.csv", Twin)
PUBLISHED = published.read(PREDICTOR.folder / "published.csv", Published)
X_ELITE = [case for case in fitting.cases_of(TWINS, PUBLISHED) if case.chip == "x_elite"]


each_vendor = pytest.mark.parametrize("vendor", [QUALCOMM, INTEL], ids=["qualcomm", "intel"])


def data_of(vendor):
    folder = vendor.predictor.folder
    twins = published.read(folder / "twins.csv", Twin)
    return twins, published.read(folder / "published.csv", Published)


@each_vendor
def test_every_measured_network_has_a_twin(vendor):
    listed, (twins, measured) = networks.read(vendor.networks), data_of(vendor)
    assert {(t.network, t.precision) for t in twins} == {(p.network, p.precision) for p in measured}
    assert {t.network: t.family for t in twins} == {name: n.family for name, n in listed.items()}


@each_vendor
def test_the_shipped_fit_comes_from_the_shipped_data(vendor):
    found = fitting.fitted(vendor, fitting.cases_of(*data_of(vendor)))
    shipped = fit.shipped(vendor.predictor)
    assert (found.compiler, found.limits) == (shipped.compiler, shipped.limits)
    assert list(found.chips) == list(shipped.chips)
    for chip, own in shipped.chips.items():
        assert found.chips[chip].coefficients == pytest.approx(own.coefficients, abs=2e-3)
        assert found.chips[chip].bands == pytest.approx(own.bands, abs=0.02)


def test_the_fit_finds_planted_coefficients_in_spite_of_a_wild_measurement():
    usable = [case for case in X_ELITE if case.twin.ms]
    planted = [replace(case, measured_ms=0.2 + 0.5 * case.twin.ms) for case in usable]
    planted[0] = replace(planted[0], measured_ms=50 * planted[0].measured_ms)
    found = fitting.fitted(QUALCOMM, planted).chips["x_elite"].coefficients
    assert (found["call"], found["estimate_fp16"]) == pytest.approx((0.2, 0.5), rel=0.02)
    assert found["io_mb"] < 0.002


def test_a_family_has_no_part_in_its_own_predictions():
    def predicted(cases):
        rows = validation.frame(fitting.left_out(QUALCOMM, cases))
        return rows[rows["family"] == "resnet"]["predicted_ms"].dropna().to_numpy()

    spoiled = [
        replace(case, measured_ms=9 * case.measured_ms) if case.twin.family == "resnet" else case
        for case in X_ELITE
    ]
    before = predicted(X_ELITE)
    assert len(before) > 10
    assert np.array_equal(before, predicted(spoiled))


def test_the_manual_has_the_errors_of_the_shipped_data():
    rows = validation.frame(fitting.left_out(QUALCOMM, X_ELITE))
    page = validation.page(QUALCOMM, rows, fit.shipped(PREDICTOR))
    manual = " ".join((ROOT / "docs/validation.md").read_text(encoding="utf-8").split())
    line = next(line for line in page.splitlines() if line.startswith("| Snapdragon X Elite"))
    assert " ".join(line.split()) in manual
    for section in cross_checks.sections(fit.shipped(PREDICTOR)):
        assert " ".join(section.split()) in manual
    given = rows.dropna(subset="predicted_ms")
    held = given["published_ms"].between(given["predicted_lo_ms"], given["predicted_hi_ms"])
    assert 0.85 <= held.mean() <= 0.95
    errors = (
        validation.errors_pct(rows, name).median() for name in ("macs_only_ms", "predicted_ms")
    )
    assert next(errors) > 3 * next(errors)


def test_psnr_is_the_peak_of_all_right_answers_over_the_error_of_those_that_ran():
    right = np.array([[1.0, 2.0], [-100.0, 0.0]])
    assert psnr_db(right[:1] + 0.1, right) == pytest.approx(60)
    assert psnr_db(right[:1], right) == np.inf


def test_a_chip_with_few_measurements_gets_no_fit():
    few = [replace(case, chip="sa8797") for case in X_ELITE[:20]]
    assert list(fitting.fitted(QUALCOMM, [*X_ELITE, *few]).chips) == ["x_elite"]


def test_intels_page_has_the_errors_of_the_shipped_data():
    cases = fitting.cases_of(*data_of(INTEL))
    rows = validation.frame(fitting.left_out(INTEL, cases))
    page = validation.page_of(INTEL, cases, rows)
    assert page == (ROOT / "docs/validation-intel.md").read_text(encoding="utf-8")
    given = rows.dropna(subset="predicted_ms")
    held = given["published_ms"].between(given["predicted_lo_ms"], given["predicted_hi_ms"])
    assert (given["network"].nunique() >= 20, held.mean() >= 0.85) == (True, True)
    errors = (validation.errors_pct(rows, n).median() for n in ("predicted_ms", "macs_only_ms"))
    assert next(errors) < next(errors)
