import json
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import psutil
import pytest
from helpers import CPU, TINY, plan_of
from huggingface_hub.errors import EntryNotFoundError
from offline_hub import offline_hub
from tiny_decoders import (
    write_chat_tokenizer,
    write_checkpoint,
    write_config,
    write_shards,
    write_tokenizer,
)

from npubench.errors import InputError
from npubench.planning.cost import preview
from npubench.store.index import encoded, redacted


def spec_of(llm="m", **more):
    return plan_of([{"llm": llm, **more}]).cells[0].cell.workload


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model_type": "qwen3_moe"}, "qwen3_moe is not built.*--predict-only"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"rope_scaling": {"type": "novel", "factor": 4}}, "rotary scaling 'novel'"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 4}}, "lacks its low_freq_factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"architectures": ["BitnetForCausalLM"]}, "BitnetForCausalLM"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "the model's own code"),
        ({"is_causal": False}, "is_causal is false"),
        ({"rope_interleaved": True}, "rope_interleaved is true"),
        ({"residual_multiplier": 0.22}, "residual_multiplier is 0.22"),
        ({"layer_types": ["full_attention", "linear_attention"]}, "has linear_attention layers"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 9}}}, "setting 'full_attention'"),
        ({"kv_lora_rank": 16}, "a compressed cache"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"num_key_value_heads": 3}, "4 heads can't be shared among 3"),
        ({"hidden_size": None}, "hidden_size: field required"),
        ({"num_hidden_layers": 0}, "num_hidden_layers"),
    ],
)
def test_a_config_that_cannot_be_built_is_refused_by_name(changes, said):
    write_config("m", **changes)
    with pytest.raises(InputError, match=said):
        spec_of()


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"params": {"context": 128}}, "is 128 tokens, and the limit is 64"),
        ({"params": {"context": 32, "chunk": 32}}, "no room to generate"),
        ({"params": {"layers": 3}}, "has only 2 layers"),
        ({"params": {"weights": "trained"}}, "has no model.safetensors"),
        ({"params": {"contxt": 8}}, "Did you mean 'context'"),
        ({"scenarios": "cold"}, "timed in prefill and decode"),
        ({"schemes": "f.py:convert"}, "can't be a language model's scheme"),
        ({"split": "search"}, "Give them `inputs` and `calibration`"),
        ({"rewrites": "split_heads"}, "is not for a language model"),
        ({"inputs": "m/config.json"}, "can't read a text, since it has no model.safetensors"),
        ({"inputs": "m/config.json", "params": {"layers": 1}}, r"set `layers` \(--layers\) to 2"),
        ({"llm": "lama3_8b"}, "Did you mean 'llama3_8b'"),
        ({"llm": "."}, "has none"),
        ({"llm": "hf://owner"}, "names no repository"),
        ({"llm": None, **TINY, "scenarios": "decode"}, "is for language models"),
        ({"llm": None, **TINY, "predict_only": True}, "use `compile_only`"),
    ],
)
def test_a_mistake_in_the_sweep_is_named(sweep, said):
    write_config("m", "mistral", max_position_embeddings=64)
    Path("f.py").write_text("def convert(model, samples): return model")
    with pytest.raises(InputError, match=said):
        spec_of(**sweep)


def test_a_key_that_is_left_out_means_what_it_does_to_transformers():
    config = write_config("m", "mistral", num_attention_heads=16, rope_interleaved=False)
    for key in ("bos_token_id", "num_key_value_heads", "sliding_window"):
        del config[key]
    Path("m/config.json").write_text(json.dumps(config))
    decoder = spec_of().decoder
    assert (decoder.first_token, decoder.kv_heads, decoder.window) == (1, 8, 4096)


def test_a_config_may_be_saved_in_any_unicode_form():
    text, plain = json.dumps(write_config("m"), indent=2), spec_of().digest
    for encoding in ("utf-8-sig", "utf-16"):
        Path("m/config.json").write_text(text, encoding=encoding, newline="\r\n")
        assert spec_of().digest == plain


def test_only_the_cpu_gets_the_fused_form_and_only_in_float():
    write_config("m")
    devices = [CPU, {"name": "other", "backend": "ort", "options": {"provider": "CPU"}}]
    cells = plan_of([{"llm": "m", "schemes": ["w4", "dynamic"]}], devices).cells
    assert {(e.cell.scheme, e.cell.device.name) for e in cells if e.fused} == {("w4", "cpu")}
    assert len({entry.model for entry in cells}) == 3
    assert {entry.cell.scenario for entry in cells} == {"prefill", "decode"}
    write_config("narrow", num_attention_heads=8)
    assert not plan_of([{"llm": "narrow"}]).cells[0].fused


def test_new_weights_or_a_new_text_are_a_new_workload():
    digests = [spec_of(write_checkpoint("m")).digest, spec_of(params={"weights": "seeded"}).digest]
    write_tokenizer("m")
    digests.append(spec_of().digest)
    for text in ("one text", "another"):
        Path("t.txt").write_text(text)
        digests.append(spec_of(inputs="t.txt").digest)
    path = Path("m/model.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    assert len({*digests, spec_of().digest}) == 6


def test_a_model_beyond_the_memory_is_built_in_part(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))
    plan = plan_of([{"llm": ["llama3_8b", "smollm2_135m"]}])
    labels = dict.fromkeys(plan.labels.workload(entry.cell) for entry in plan.cells)
    assert list(labels) == ["llama3_8b layers=1", "smollm2_135m"]
    assert "layers" not in spec_of("llama3_8b", predict_only=True).params
    # Only these are rounded a layer at a time.
    assert "layers" not in spec_of("llama3_3b", schemes=["w4", "w8"]).params
    assert "layers" in spec_of("llama3_3b", schemes=["w4", "dynamic"]).params


@pytest.mark.parametrize(
    ("index", "said"),
    [
        ("[]", "is damaged"),
        ('{"weight_map": {"w": "../a.safetensors"}}', "a.safetensors, which is missing"),
    ],
)
def test_a_bad_index_of_shards_is_named(index, said):
    write_config("m")
    Path("a.safetensors").touch()
    Path("m/model.safetensors.index.json").write_text(index)
    with pytest.raises(InputError, match=said):
        spec_of()


@pytest.mark.parametrize(
    "name",
    [
        *("pytorch_model.bin", "Model-Q4_0.GGUF", "model.pt", "pytorch_model.bin.index.json"),
        *("model.safetensors.crdownload", "onnx/model.onnx", "checkpoint-9/model.safetensors"),
    ],
)
def test_weights_in_another_form_do_not_become_seeded_ones(name):
    write_config("m")
    Path("m/README.md").touch()
    assert spec_of().weights == ()
    Path("m", name).parent.mkdir(exist_ok=True)
    Path("m", name).touch()
    with pytest.raises(InputError, match=f"has {name}, but no model.safetensors"):
        spec_of()
    assert spec_of(params={"weights": "seeded"}).weights == ()


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("adapter_config.json", {}, "has an adapter"),
        ("tokenizer.model", {}, "has tokenizer.model, but no tokenizer.json"),
        ("README.md", {"quantization_config": {"quant_method": "bitnet"}}, "already quantized"),
        ("README.md", {"quantization": {"bits": 4}}, "already quantized"),
        ("quantize_config.json", {}, "already quantized"),
    ],
)
def test_no_part_of_a_checkpoint_is_left_out(name, changes, said):
    Path(write_checkpoint("m", **changes), name).touch()
    with pytest.raises(InputError, match=said):
        spec_of()


def test_folders_of_one_name_are_told_apart():
    folders = ["a/model", "b/model", "models--owner--Repo/snapshots/0123"]
    for folder in folders:
        write_config(folder)
    cells = plan_of([{"llm": folder} for folder in folders], predict_only=True).cells
    assert [entry.cell.workload.name for entry in cells] == ["a/model", "b/model", "Repo"]


def test_a_prediction_has_nothing_to_make():
    plan = plan_of([{"llm": "llama3_8b"}], predict_only=True)
    assert plan.names == []
    assert "cpu: 1 cell, only predicted" in preview(plan)


def test_an_index_to_publish_has_no_folder(tmp_path):
    write_checkpoint("private/m")
    write_chat_tokenizer("private/m")
    plan = plan_of([{"llm": str(tmp_path / "private/m")}])
    assert b"private" not in encoded(redacted(plan))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    snapshot, fetched = Path(write_checkpoint(tmp_path / "snapshots/0123abc")), []

    def download(repo, name, revision):
        fetched.append((name, revision))
        if not (snapshot / name).exists():
            raise EntryNotFoundError(name)
        return str(snapshot / name)

    def info(repo, **_):
        files = [SimpleNamespace(rfilename=path.name) for path in snapshot.iterdir()]
        return SimpleNamespace(siblings=files)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "model_info", info)
    return fetched


@pytest.mark.parametrize(
    "sweep", [{"predict_only": True}, {"params": {"layers": 1}}, {"params": {"weights": "seeded"}}]
)
def test_no_weights_are_downloaded_that_are_not_used(hub, sweep):
    assert spec_of("hf://owner/repo", **sweep).name == "owner/repo"
    assert hub == [("config.json", None)]


def test_a_quantized_hub_model_is_refused_before_its_weights_are_downloaded(hub, monkeypatch):
    listing = huggingface_hub.model_info("owner/repo")
    listing.safetensors = SimpleNamespace(parameters={"F16": 9, "I32": 99})
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: listing)
    with pytest.raises(InputError, match="already quantized: its weights include I32"):
        spec_of("hf://owner/repo")
    assert hub == [("config.json", None)]


def test_a_hub_models_files_are_of_one_revision(hub):
    spec = spec_of("hf://owner/repo@v2")
    assert (spec.revision, len(spec.weights), spec.tokenizer) == ("0123abc", 1, None)
    assert [revision for _, revision in hub] == ["v2", "0123abc", "0123abc"]


def test_a_hub_model_in_another_form_does_not_get_seeded_weights(hub):
    Path("snapshots/0123abc/model.safetensors").rename("snapshots/0123abc/pytorch_model.bin")
    with pytest.raises(InputError, match=r"has pytorch_model\.bin, but no"):
        spec_of("hf://owner/repo")


def test_a_lost_network_does_not_pass_for_a_model_without_weights(monkeypatch):
    write_config(offline_hub(monkeypatch))
    with pytest.raises(InputError, match=r"can't download 'model\.safetensors'"):
        spec_of("hf://owner/repo")


@pytest.mark.parametrize("index", [True, False])
def test_cached_shards_need_no_network(monkeypatch, index):
    snapshot = offline_hub(monkeypatch)
    shards = write_shards(snapshot, index=index)
    with pytest.raises(InputError, match=r"can't download 'tokenizer\.json'"):
        spec_of("hf://owner/repo")
    # How the cache remembers that the repository has no such file.
    absent = snapshot.parents[1] / ".no_exist" / snapshot.name
    absent.mkdir(parents=True)
    (absent / "tokenizer.json").touch()
    assert spec_of("hf://owner/repo").weights == shards
    write_tokenizer(snapshot)
    (absent / "tokenizer.json").unlink()
    assert spec_of("hf://owner/repo").tokenizer == snapshot / "tokenizer.json"
