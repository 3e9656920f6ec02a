import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import command, dense, normal, save

from npubench.commands import folders
from npubench.errors import InputError
from npubench.planning.aliases import study_text


def study(model="a/model.onnx", backend="qnn", chip=None, **sweep):
    devices = [{"backend": backend, "chip": chip}]
    return {"sweeps": [{"model": [model], **sweep}], "devices": devices}


def search(asked, exact=False):
    """The folder's name. As in a real search, the winner's study gets more settings."""
    with folders.for_search("tune-model", asked, exact=exact) as name:
        sweeps = [asked["sweeps"][0] | {"schemes": scheme} for scheme in ("as_is", "u8")]
        Path("results", name, "winner").mkdir(parents=True, exist_ok=True)
        text = study_text(asked | {"sweeps": sweeps}, depth=3)
        Path("results", name, "winner/study.yaml").write_text(text)
    return name


def test_each_model_device_and_interface_keeps_a_folder_of_its_own():
    studies = [
        study(),
        study("b/model.onnx"),
        study("../elsewhere/model.onnx"),
        *(study(f"hf://owner/model/{name}.onnx") for name in ("encoder", "decoder")),
        study(backend="cpu"),
        study(chip="8gen3"),
        study(params={"batch": ["2"]}),
        study(shapes={"x": ["1", "8"]}),
        study(types={"x": "uint8"}),
        study(outputs=["y"]),
        study(pin={"k": ["1"]}),
    ]
    names = ["tune-model", *(f"tune-model-{n}" for n in range(2, len(studies) + 1))]
    assert list(map(search, studies)) == list(map(search, studies)) == names


def test_a_search_renews_its_own_folder_unless_it_reads_from_the_winner():
    same = study(), study(str(Path("a/model.onnx").absolute())), study(inputs=["x.npz"])
    assert set(map(search, same)) == {"tune-model"}
    assert search(study(inputs=["results/tune-model/winner/inputs.npz"])) == "tune-model-2"


def test_a_given_name_is_refused_if_it_is_anothers_and_a_failed_search_holds_no_folder():
    with folders.for_search("tune-model", study("failed.onnx"), exact=False):
        Path("results/tune-model").mkdir()
        assert search(study()) == "tune-model-2"
    assert search(study("b/model.onnx"), exact=True) == "tune-model"
    with pytest.raises(InputError, match="another model"):
        search(study(), exact=True)


def test_a_report_is_replaced_only_by_one_of_the_same_models():
    Path("results/bench-model").mkdir(parents=True)
    Path("results/bench-model/study.yaml").write_text(study_text(study()))
    studies = study(), study(backend="cpu", params={"batch": ["2"]}), study("b/model.onnx")
    names = [folders.for_report("bench-model", asked) for asked in studies]
    assert names == ["bench-model", "bench-model", "bench-model-2"]


@pytest.mark.slow
def test_two_models_of_one_name_and_a_tuned_winner_keep_their_winners_and_reports():
    models = [save(Path(name, "model.onnx"), dense(seed=seed)) for seed, name in enumerate("ab")]
    flags, programs = ["--device", "cpu", "--mode", "single"], []
    for model in (*models, "results/tune-model/winner/model.onnx"):
        done = command("tune", model, *flags, "--scheme", "as_is", "--budget", 0)
        programs += re.findall(r"Model and program: (\S+)", done.stdout)
    assert programs == [f"results/tune-model{end}/winner/run.py" for end in ("", "-2", "-3")]
    for program, seed in zip(programs, (0, 1, 0), strict=True):
        y = runpy.run_path(program, run_name="winner")["load"]()(x=normal(4, 32))["y"]
        right = np.maximum(normal(4, 32) @ normal(32, 32, seed=seed), 0)
        np.testing.assert_allclose(y, right, atol=1e-4)
    for model in models:
        assert command("bench", model, *flags, "--compile-only").returncode == 0
    reports = {path.parent.name for path in Path("results").glob("bench-*/report.html")}
    assert reports == {"bench-model", "bench-model-2"}
