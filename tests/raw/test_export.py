"""Export tiny seeded repositories with the real PyTorch. It needs the extra `export`."""

import csv
import importlib.util
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tiny_repositories as tiny
from helpers import CPU, NPU, command, needs_qnn, plan_of, run_plan

from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.worker import tensors

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(importlib.util.find_spec("timm") is None, reason="no extra `export`"),
]

# In a process of its own, so that the tests' process doesn't hold PyTorch.
SAVE = """
import json, sys
from npubench.worker.raw.libraries import transformers
T = transformers()
import numpy, safetensors.torch, timm, torch
from PIL import Image
torch.manual_seed(0)
config = T.BertConfig(vocab_size=15, hidden_size=16, num_hidden_layers=1, num_attention_heads=2,
    intermediate_size=16, max_position_embeddings=64, initializer_range=0.5)
model = T.BertForQuestionAnswering(config).eval()
model.save_pretrained("answers")
encoded = T.AutoTokenizer.from_pretrained("answers")("who ?", "anna in oslo", return_tensors="pt")
numpy.save("start_logits.npy", model(**encoded).start_logits.detach())
swin = T.SwinConfig(image_size=16, patch_size=2, embed_dim=8, depths=[2], num_heads=[2],
    window_size=4, num_labels=3)
T.SwinForImageClassification(swin).save_pretrained("swin")
net = timm.create_model("test_resnet", num_classes=3).eval()
safetensors.torch.save_file(net.state_dict(), "net/model.safetensors")
json.dump({"architecture": "test_resnet", "num_classes": 3, "label_names": ["red", "green", "blue"],
    "pretrained_cfg": net.pretrained_cfg}, open("net/config.json", "w"))
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
numpy.save("logits.npy", net(transform(Image.open("photos/red/private_0.png"))[None]).detach())
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for name in ("answers", "net", "swin"):
        (folder / name).mkdir()
    tiny.with_tokenizer(folder / "answers")
    tiny.with_image_processor(folder / "swin")
    tiny.photos(folder / "photos", each=1)
    subprocess.run([sys.executable, "-c", SAVE], cwd=folder, check=True)
    return folder


def first_reference():
    (folder,) = Path("results/store/workloads").iterdir()
    return tensors.load(folder, "reference")[0]


def copy_of(folder, **config):
    Path("r").mkdir()
    for file in folder.iterdir():
        Path("r", file.name).write_bytes(file.read_bytes())
    Path("r/config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | config)
    )


@needs_qnn
def test_a_text_model_is_exported_once_and_is_wholly_on_the_npu(saved, capsys):
    Path("a.txt").write_text("who ?\tanna in oslo\n")
    sweep = {"model": str(saved / "answers"), "inputs": "a.txt"}
    (row,) = run_plan(plan_of([sweep], [NPU])).all_cells.itertuples()
    assert (row.status, row.cpu_ops, row.score) == ("ok", 0, 1)
    assert row.result.cell.workload.params == {"batch_size": 1, "sequence_length": 32}
    right = np.load(saved / "start_logits.npy")
    np.testing.assert_allclose(first_reference()[:, : right.shape[1]], right, atol=1e-4)
    exported = row.result.cell.workload.file
    assert sys.prefix.encode() not in exported.read_bytes()
    graph = Graph(files.read_model(exported))
    (softmax,) = (node for node in graph.nodes if node.op_type == "Softmax")
    masking = graph.producer[softmax.input[0]]
    assert graph.producer[masking.input[0]].op_type == "MatMul"
    assert any("encoder.layer.0" in operator.name for operator in row.result.check.operators)
    assert "Exporting" in capsys.readouterr().err
    assert plan_of([sweep]).cells[0].cell.workload.file == exported
    assert "Exporting" not in capsys.readouterr().err
    command("clean", "--all")
    assert not exported.exists()


def test_a_timm_model_gets_timms_own_transform(saved):
    sweep = {"model": str(saved / "net"), "inputs": str(saved / "photos/red")}
    (row,) = run_plan(plan_of([sweep], [CPU])).all_cells.itertuples()
    assert (row.status, row.task, row.score) == ("ok", "classification", 1)
    np.testing.assert_allclose(first_reference(), np.load(saved / "logits.npy"), atol=1e-4)


@needs_qnn
def test_bench_adds_the_rewrite_that_its_export_needs(saved):
    done = command(
        "bench",
        saved / "swin",
        "--inputs",
        saved / "photos",
        "--device",
        "qnn",
        "--dim",
        "batch_size=2",
    )
    with Path("results/bench-swin/summary.csv").open(encoding="utf-8-sig") as table:
        rows = [(row["rewrites"], row["status"]) for row in csv.DictReader(table)]
    assert rows == [("", "fallback"), ("lower_rank", "ok")], done.stdout


def test_a_head_that_the_file_lacks_is_not_made_up(saved):
    copy_of(saved / "answers", architectures=["BertForTokenClassification"])
    assert "lacks weights" in plan_of([{"model": "r"}]).cells[0].refusal.reason


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


def test_no_file_of_a_repository_is_run_or_unpickled(saved):
    own = {"AutoConfig": "own.Config", "AutoTokenizer": ["own.Tokenizer", None]}
    copy_of(saved / "answers", auto_map=own, transformers_weights="adapter_model.bin")
    Path("r/own.py").write_text(f"open({str(Path('sprung').absolute())!r}, 'w')")
    Path("r/adapter_model.bin").write_bytes(pickle.dumps(Trap()))
    safetensors.numpy.save_file({"other": np.zeros(1)}, "r/model.safetensors")
    assert plan_of([{"model": "r"}]).cells[0].refusal.status == "unsupported"
    assert not Path("sprung").exists()
