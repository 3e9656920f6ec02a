"""What planning makes of a repository, before anything is loaded."""

from pathlib import Path

import numpy as np
import pytest
import tiny_repositories as tiny
from helpers import CPU, command, dense, parse, plan_of, save
from offline_hub import offline_hub

from npubench.config.document import from_values
from npubench.errors import InputError
from npubench.execution.launcher import Launcher
from npubench.planning import exports, repositories
from npubench.planning.planner import plan_offline
from npubench.store.store import Store

SIZES = {"sequence_length": 8}


@pytest.mark.parametrize(
    ("architecture", "labels", "loaded", "task"),
    [
        ("BertForSequenceClassification", "ab", None, "classification"),
        ("BertForSequenceClassification", "a", None, "reranking"),
        ("DeiTForImageClassificationWithTeacher", "ab", None, "classification"),
        ("DistilBertForQuestionAnswering", "", None, "question-answering"),
        ("YolosForObjectDetection", "ab", None, "object-detection"),
        ("MPNetForMaskedLM", "", "AutoModel", "embedding"),
        ("Dinov2Model", "", "AutoModel", "embedding"),
        ("RoFormerModel", "", "AutoModel", "embedding"),
        ("SegformerForSemanticSegmentation", "ab", None, None),
    ],
)
def test_the_class_gives_the_task(architecture, labels, loaded, task):
    repository = repositories.in_folder(tiny.with_config("r", architecture, labels))
    assert (repository.architecture, repository.task) == (loaded or architecture, task)


@pytest.mark.parametrize(
    ("architecture", "config", "file", "cause"),
    [
        ("BertModel", {}, "pytorch_model.bin", "pickled"),
        ("BertModel", {}, "tf_model.h5", "neither weights in safetensors"),
        ("OwnModel", {"auto_map": {"AutoModel": "own.OwnModel"}}, "own.py", "its own code"),
        ("BertModel", {"quantization_config": {}}, "model.safetensors", "already quantized"),
        ("BertModel", {}, "adapter_config.json", "adapter"),
        ("GPT2LMHeadModel", {}, "model.safetensors", "npubench llm"),
        ("T5ForConditionalGeneration", {}, "model.safetensors", "several graphs"),
    ],
)
def test_a_repository_that_cannot_be_exported_gets_its_reason(architecture, config, file, cause):
    (tiny.with_config("r", architecture, **config) / file).write_text("raise SystemExit")
    save(Path("other.onnx"), dense())
    refused, other = plan_of([{"model": ["r", "other.onnx"]}]).cells
    assert (refused.refusal.status, other.refusal) == ("unsupported", None)
    assert cause in refused.refusal.reason


def test_a_refusal_ends_each_command_with_its_reason():
    (tiny.with_config("r", "BertModel") / "pytorch_model.bin").touch()
    Path("a.txt").write_text("good")
    for line in (["bench", "--inputs", "a.txt"], ["tune", "--inputs", "a.txt"], ["inspect"]):
        done = command(line[0], "r", *line[1:])
        assert "weights are pickled" in " ".join((done.stdout + done.stderr).split())


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(exports, "version", lambda package: None)
    (tiny.with_config("r", "BertModel") / "model.safetensors").touch()
    with pytest.raises(InputError, match=r"\.\[export\]"):
        plan_of([{"model": "r"}])


def test_a_dry_run_exports_nothing(monkeypatch):
    monkeypatch.setattr(exports, "version", lambda package: "1")
    (tiny.with_config("r", "BertModel") / "model.safetensors").touch()
    tiny.with_tokenizer("r")
    with Launcher() as launcher:
        study = from_values({"sweeps": [{"model": "r"}], "devices": [CPU]})
        assert plan_offline(study, Store(), launcher).downloads == ["the export of r"]
    assert not Path("results").exists()


def test_its_own_float_file_is_used_and_a_quantized_one_is_not():
    folder = tiny.sentiment()
    graph = "g (float[4] x) => (float[4] y) { q = QuantizeLinear(x, s) y = DequantizeLinear(q, s) }"
    for name in ("model.onnx", "onnx/model_int8.onnx"):
        save(folder / name, parse(graph, s=np.float32(1)))
    Path("a.txt").write_text("good")
    (entry,) = plan_of([{"model": "sentiment", "inputs": "a.txt", "params": SIZES}]).cells
    spec = entry.cell.workload
    assert spec.file == (folder / "onnx/model.onnx").resolve()
    assert spec.params == {"batch_size": 1, "sequence_length": 8}
    # With no raw data, a folder of several models is a pattern for them all.
    assert len(plan_of([{"model": "sentiment", "params": SIZES | {"batch_size": 1}}]).cells) == 3


@pytest.mark.parametrize("file", ["model_fp16.onnx", "exports/v1/model.onnx", "checkpoint5.onnx"])
def test_without_raw_data_a_folders_one_model_is_run_as_it_is(file):
    (tiny.with_config("r", "BertModel") / "model.safetensors").touch()
    save(Path("r", file), dense())
    assert plan_of([{"model": "r"}]).cells[0].cell.workload.file == Path("r", file).resolve()


def test_folders_of_one_name_are_told_apart():
    folders = [str(tiny.sentiment(f"{run}/final")) for run in "ab"]
    cells = plan_of([{"model": folders, "params": SIZES}]).cells
    assert [entry.cell.workload.name for entry in cells] == ["a/final", "b/final"]


def test_a_file_with_no_tokenizer_beside_it_only_needs_its_sizes():
    (tiny.sentiment() / "vocab.txt").unlink()
    with pytest.raises(InputError, match="--dim sequence_length=N"):
        plan_of([{"model": "sentiment"}])


def test_a_repository_on_the_hub_is_read_from_its_cache(monkeypatch):
    snapshot = offline_hub(monkeypatch)
    tiny.sentiment(snapshot)
    (entry,) = plan_of([{"model": "hf://owner/repo", "params": SIZES}]).cells
    spec = entry.cell.workload
    assert (spec.name, spec.revision) == ("owner/repo", snapshot.name)
    assert spec.file == snapshot / "onnx/model.onnx"


@pytest.mark.parametrize("config", ['{"learning_rate": 1}', "[", '{"model_type": "mine"}'])
def test_another_programs_config_does_not_hide_a_model(config):
    save(Path("d/m.onnx"), dense())
    Path("d/config.json").write_text(config)
    (entry,) = plan_of([{"model": "d"}]).cells
    assert (entry.cell.workload.file.name, entry.refusal) == ("m.onnx", None)


@pytest.mark.parametrize(
    ("sweep", "accuracy", "cause"),
    [
        ({"inputs": "photos"}, {}, "takes texts, and there are none in photos"),
        ({"inputs": ["a.txt", "a.npy"]}, {}, "either arrays or raw data"),
        ({"inputs": "a.txt", "task": "clasification"}, {}, "Did you mean 'classification'"),
        ({"inputs": "a.txt", "processor": "mine.py:f"}, {}, r"f\(text\)"),
        ({"inputs": "a.txt", "processor": "photos"}, {}, "no repository"),
        ({"inputs": "a.npy", "task": "embedding"}, {}, "is for raw data"),
        ({"inputs": "a.txt", "task": "speech-recognition"}, {"min_score": 0.1}, "lower error"),
    ],
)
def test_a_mistake_is_named_before_any_work(sweep, accuracy, cause):
    tiny.sentiment()
    tiny.photos(each=1)
    np.save("a.npy", np.zeros((1, 8), int))
    Path("a.txt").write_text("good")
    Path("mine.py").write_text("def f(x): ...")
    with pytest.raises(InputError, match=cause):
        plan_of([{"model": "sentiment", "params": SIZES} | sweep], accuracy=accuracy)
