"""Whatever only looks at a study downloads nothing, and says what a run would."""

import huggingface_hub
import pytest
import yaml
from helpers import CPU, dense, save
from offline_hub import COMMIT, offline_hub
from tiny_decoders import write_config

from npubench.config.document import from_values
from npubench.execution.launcher import Launcher
from npubench.planning.planner import plan_offline
from npubench.store.store import Store
from npubench.workflow.invoke import invoke

MODEL = "hf://owner/repo/m.onnx"


@pytest.fixture
def requests(monkeypatch):
    """Each question that would have gone to the Hub."""
    asked = []

    def ask(*arguments, **_):
        asked.append(arguments)
        raise OSError("There is no network.")

    for function in ("hf_hub_download", "model_info"):
        monkeypatch.setattr(huggingface_hub, function, ask)
    return asked


@pytest.fixture
def snapshot(monkeypatch):
    return offline_hub(monkeypatch)


def planned(*sweeps):
    with Launcher() as launcher:
        return plan_offline(from_values({"sweeps": [*sweeps], "devices": [CPU]}), Store(), launcher)


def test_every_file_that_the_cache_lacks_is_named(snapshot, requests):
    save(snapshot / "m.onnx", dense())
    models = {"model": [MODEL, "hf://owner/repo/b.onnx"], "reference": "hf://a/b@v2/float.onnx"}
    plan = planned(models, {"llm": "hf://owner/other"})
    lacking = ["hf://owner/repo/b.onnx", "hf://a/b@v2/float.onnx", "hf://owner/other/config.json"]
    assert (plan.downloads, plan.cells, requests) == (lacking, [], [])


def test_weights_are_named_only_if_a_run_would_use_them(snapshot, requests):
    write_config(snapshot)
    sweep = {"llm": "hf://owner/repo"}
    assert planned(sweep).downloads == [f"hf://owner/repo@{COMMIT}/model.safetensors"]
    assert planned(sweep | {"params": {"weights": "seeded"}}).cells
    assert not requests


def test_a_cached_model_is_planned_in_full_once_its_side_file_is_there(snapshot, requests):
    save(snapshot / "m.onnx", dense(), save_as_external_data=True, location="w.data")
    plan = planned({"model": MODEL})
    assert (plan.downloads, len(plan.cells)) == ([], 1)
    (snapshot / "w.data").unlink()
    assert planned({"model": MODEL}).downloads == [f"hf://owner/repo@{COMMIT}/w.data"]
    assert not requests


@pytest.mark.parametrize("flag", ["--dry-run", "--lint", "--dag", "--until=plan"])
def test_only_a_real_run_downloads(flag, snapshot, requests, own_folder, capfd):
    study = own_folder / "config.yaml"
    study.write_text(yaml.safe_dump({"sweeps": [{"model": MODEL}], "devices": [CPU]}))
    status = invoke(study, [flag])
    if flag == "--until=plan":
        assert (status, requests) == (2, [("owner/repo", "m.onnx")])
    else:
        assert (status, requests, MODEL in capfd.readouterr().err) == (0, [], True)
        assert not (own_folder / "results").exists()
