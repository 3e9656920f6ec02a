"""Predictions for models that are not built. The sizes are those of the published configs."""

import json
from pathlib import Path

import pytest
from helpers import NPU, plan_of, run_plan

from npubench.errors import InputError
from npubench.models.decoder import sizes
from npubench.models.decoder.config import read_decoder
from npubench.report.terminal import closing

UNTIED = {"tie_word_embeddings": False}


def sized(layers, width, hidden, heads, kv_heads, words, **more):
    keys = "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"
    given = dict(zip(keys, (layers, width, hidden, heads), strict=True))
    return given | {"num_key_value_heads": kv_heads, "vocab_size": words, **UNTIED, **more}


PHI2 = sized(32, 2560, 10_240, 32, 32, 51_200, model_type="phi", hidden_act="gelu_new")
QWEN_MOE = sized(48, 2048, 6144, 32, 4, 151_936, model_type="qwen3_moe", head_dim=128)
QWEN_MOE |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
SHARED_MOE = sized(24, 2048, 5632, 16, 16, 151_936, model_type="qwen2_moe", num_experts=60)
SHARED_MOE |= {"num_experts_per_tok": 4, "moe_intermediate_size": 1408}
SHARED_MOE |= {"shared_expert_intermediate_size": 5632}
# It leaves most sizes to the defaults of transformers.
GEMMA_TEXT = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10_240}
GEMMA_TEXT |= {"num_hidden_layers": 34, "sliding_window": 1024}
GEMMA = {"architectures": ["Gemma3ForConditionalGeneration"], "text_config": GEMMA_TEXT}
GPT2 = {"architectures": ["GPT2LMHeadModel"], "n_layer": 48, "n_embd": 1600, "n_head": 25}
GPT2 |= {"vocab_size": 50_257, "activation_function": "gelu_new"}
NOVEL_ROPE = sized(16, 2048, 8192, 32, 8, 128_256, model_type="llama", tie_word_embeddings=True)
NOVEL_ROPE |= {"rope_scaling": {"rope_type": "novel"}}


def written(config):
    Path("m").mkdir()
    Path("m/config.json").write_text(json.dumps(config))
    return Path("m/config.json")


@pytest.mark.parametrize(
    ("config", "billions", "read", "note"),
    [
        (PHI2, 2.8, 2.6, "No model of the type phi"),
        (QWEN_MOE, 30.5, 3.0, "All experts together need 16 GB"),
        (SHARED_MOE, 14.3, 2.4, "No mixture of experts was validated"),
        (GEMMA, 3.9, 3.9, "29 layers read only their window of 1,024 .* for text alone"),
        (GPT2, 1.6, 1.6, "type gpt2"),
        (NOVEL_ROPE, 1.2, 1.2, None),
    ],
)
def test_any_decoder_is_predicted_by_what_a_token_reads(config, billions, read, note):
    decoder = read_decoder(written(config))
    counts = sizes.parameters(decoder), sizes.token_macs(decoder, 0)
    assert [round(count / 1e9, 1) for count in counts] == [billions, read]
    sweep = {"llm": "m", "params": {"context": 2048}, "schemes": "a16w4"}
    view = run_plan(plan_of([sweep], [{**NPU, "chip": "x_elite"}], predict_only=True))
    assert view.llm["predicted_decode_tokens_per_s"].between(5, 60).all()
    assert list(view.llm["prediction_note"].fillna("").str.contains(note or ".")) == [bool(note)]
    printed = " ".join(closing(view, Path()).split())
    assert all(said in printed for said in view.llm["prediction_note"].dropna())
    assert "drop --predict-only" not in printed
    with pytest.raises(InputError, match="can still be predicted"):
        plan_of([sweep])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"architectures": ["BertModel"]}, "no model that generates text"),
        ({"mamba_d_state": 16}, "state-space layers"),
        ({"num_local_experts": 8}, "how many of 8 experts"),
    ],
)
def test_a_config_that_does_not_tell_what_a_token_reads_is_refused(changes, said):
    with pytest.raises(InputError, match=said):
        read_decoder(written(PHI2 | changes))
