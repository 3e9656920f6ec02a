from dataclasses import replace

import pytest
from made_up import CPU, EMULATOR, NPU, accuracy_of, basis, compiled, result, study

from npubench.analysis import releases
from npubench.analysis.prose.releases import lesson, steps
from npubench.analysis.view import View
from npubench.finding import Finding
from npubench.report.figures.releases import releases as figure
from npubench.store.records import Estimate, Failure, Operator

FALLEN = (Operator(name="m", op_type="MatMul", on_cpu=True),)


def at(device, release):
    versions = {"onnxruntime": "1.27.0", "onnxruntime-qnn": release}
    return replace(device, name=f"npu {release}", family="npu", versions=versions)


def emulated(release, ms, **check):
    ran = {"evidence": "emulated", "accuracy": accuracy_of(25.0)}
    return compiled(at(EMULATOR, release), estimate=Estimate(chip="sa8255", ms=ms), **ran | check)


def outcomes(*results):
    return releases.frame(View(study(*results)))["outcome"].fillna("").tolist()


@pytest.mark.parametrize(
    ("ms", "check", "outcome"),
    [
        (1.0, {}, "faster"),
        (3.0, {}, "slower"),
        (2.04, {}, ""),
        (None, {}, ""),
        (1.0, {"accuracy": accuracy_of(2.0)}, "wrong"),
        (None, {"operators": FALLEN}, "refused"),
        (None, {"failure": Failure("unsupported", "No.")}, "refused"),
    ],
)
def test_a_release_is_compared_with_the_one_before(ms, check, outcome):
    assert outcomes(emulated("1", 2.0), emulated("2", ms, **check)) == ["", outcome]


def test_a_missing_release_is_passed_over_and_a_fault_that_stays_is_no_change():
    absent = emulated("2", None, failure=Failure("unavailable", "No wheel."))
    wrong = [emulated(n, ms, accuracy=accuracy_of(2.0)) for n, ms in (("3", 2.0), ("4", 1.0))]
    cells = emulated("1", 2.0), absent, *wrong, emulated("5", 9.0)
    assert outcomes(*cells) == ["", "", "wrong", "", "cured"]


def test_on_a_chip_the_rounds_decide_and_each_mode_is_compared_with_itself():
    times = {"1": (4.0, 8.0), "2": (2.0, 8.1)}
    cells = [
        result(at(NPU, release), ms, mode=mode)
        for release, own in times.items()
        for ms, mode in zip(own, ("burst", "power_saver"), strict=True)
    ]
    assert outcomes(*cells) == ["", "", "faster", ""]
    assert "4.00 to 2.00 ms measured" in steps(View(study(*cells)))[0].text


def test_a_time_too_fast_to_be_true_is_no_gain():
    assert outcomes(result(at(NPU, "1"), 2.0), result(at(NPU, "2"), 0.001)) == ["", ""]


def test_beside_measured_times_an_estimate_says_what_it_is():
    cpus = [replace(CPU, name=n, family="cpu", versions={"onnxruntime": n}) for n in "12"]
    timed = [result(device, 50, mode="all") for device in cpus]
    (ax,) = figure(View(study(*timed, emulated("1", 2.0), emulated("2", 1.0)))).figure.axes
    assert ["estimated" in text.get_text() for text in ax.texts] == [False, False, True, True]
    assert [line.get_markerfacecolor() for line in ax.lines] == ["white"]


def test_the_words_and_the_figure_name_only_the_package_that_varies():
    view = View(study(emulated("2.3.0", 2.0), emulated("2.4.0", 3.0), emulated("2.5.0", None)))
    (learned,) = lesson(view)
    assert learned.lead.startswith(
        "Over 3 releases of onnxruntime-qnn, the model changed: 1 got sl"
    )
    assert "estimates" in learned.lead
    assert "2.5.0" in learned.text
    assert figure(view).data["release"].tolist() == ["2.3.0", "2.4.0", "2.5.0"]
    assert figure(View(study(emulated("1", 2.0)))) is None


def test_a_release_borrows_no_estimate_from_another():
    none = emulated("1", None, basis=basis(ms=None, withheld=Finding("no_estimate")))
    view = View(study(none, emulated("2", 2.0, basis=basis())))
    assert view.summary["predicted_ms"].notna().tolist() == [False, True]
