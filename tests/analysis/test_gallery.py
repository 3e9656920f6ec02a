from dataclasses import replace

from made_up import CPU, EMULATOR, NPU, accuracy_of, basis, compiled, result, study

from npubench.analysis import gallery
from npubench.analysis.view import View
from npubench.report.gallery import page


def emulated(scheme, precision, ms, snr_db=30.0):
    ran = {"evidence": "emulated", "accuracy": accuracy_of(snr_db), "basis": basis(ms=ms)}
    return compiled(EMULATOR, scheme=scheme, precision=precision, **ran)


def by_chip(*results):
    return gallery.frame(View(study(*results))).set_index("runs_on")


def test_each_chip_gets_its_own_best_set_up_that_passes():
    # By its estimate the second is the faster, and the third is wrong.
    rows = by_chip(
        emulated("fp32", "fp16", 2.0),
        emulated("a16w8", "int16xint8", 1.9),
        emulated("u8", "int8", 0.5, snr_db=3.0),
    )
    assert len(rows) == 12
    # The QCS6490 has no floats.
    assert rows.loc[["Snapdragon X Elite", "QCS6490"], "recipe"].tolist() == ["fp32", "a16w8"]
    assert rows["predicted_ms"].nunique() == 12
    assert rows["checked_by"].value_counts().to_dict() == {
        "assumed from the Snapdragon X Elite": 11,
        "emulated": 1,
    }


def test_a_model_that_is_always_wrong_shows_that_and_is_assumed_nowhere():
    rows = by_chip(emulated("u8", "int8", 0.5, snr_db=3.0))
    assert rows["status"].to_dict() == {"Snapdragon X Elite": "inaccurate"}


def test_a_measured_time_stays_with_the_chip_that_gave_it():
    rows = by_chip(result(NPU, 2.0, basis=basis()), result(CPU, 50, mode="all"))
    assert rows["latency_ms"].dropna().tolist() == [2.0, 50]
    assert rows.loc["Snapdragon X Elite", "recipe"] == "u8_io, burst"


def test_an_assumed_row_opens_to_nothing_that_was_measured():
    opened = page(View(study(result(NPU, 20.0, basis=basis()))))["opened"]
    own, assumed = opened["cells"][:2]
    assert own["findings"] and own["rounds"]
    assert (assumed["findings"], assumed["rounds"]) == ([], [])
    shares = [opened["checks"][cell["check"]]["rows"][0][4] for cell in (own, assumed)]
    assert shares == ["60.0", ""]


def test_a_row_says_what_was_timed_and_where():
    def timed(device, ms, scenario):
        made = result(device, ms, basis=basis())
        return replace(made, cell=replace(made.cell, scenario=scenario))

    assert len(by_chip(timed(NPU, 3, "copied"), timed(NPU, 2, "back_to_back"))) == 12
    laptops = [replace(NPU, name=name, family=name) for name in "ab"]
    rows = by_chip(timed(laptops[0], 300, "cold"), timed(laptops[1], 200, "cold"))
    assert rows.loc["Snapdragon X Elite (b)", "recipe"] == "u8_io, burst, cold"
    assert by_chip(result(NPU, 0.001))["status"].tolist() == ["ok, but too fast to be true"]
