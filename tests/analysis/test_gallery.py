from made_up import CPU, EMULATOR, NPU, accuracy_of, basis, compiled, result, study

from npubench.analysis import gallery
from npubench.analysis.view import View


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
    assert rows.loc["QCS6490", "result"].rounds == ()
