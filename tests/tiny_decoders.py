"""Tiny checkpoints of each family, as Hugging Face saves them.

tiny_decoders.json holds some of the logits that transformers gives for them. To renew it, run this
file in an environment with torch and transformers.
"""

import json
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

LOGITS_FILE = Path(__file__).with_suffix(".json")
TOKENS = np.array([1, *np.random.default_rng(0).integers(96, size=23)])
# With `write_chat_tokenizer`.
CHAT_WORDS = 259
# Every fifth token's logits for every sixteenth word.
KEPT = np.s_[3::5, ::16]
SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "vocab_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "bos_token_id": 1,
}
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
GEMMA = {"head_dim": 32, "tie_word_embeddings": True}
GEMMA2 = GEMMA | {"sliding_window": 6, "query_pre_attn_scalar": 20}
FAMILIES = {
    "smollm2": {"model_type": "llama", "tie_word_embeddings": True, "rms_norm_eps": 1e-2},
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE},
    "falcon3": {"model_type": "llama", "head_dim": 32, "num_key_value_heads": 1},
    "biased": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "mistral": {"model_type": "mistral", "sliding_window": 64, "num_key_value_heads": 4},
    "qwen2": {
        "model_type": "qwen2",
        "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1000.0},
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
    "sliding": {"model_type": "mistral", "sliding_window": 5},
    # The scaling takes the place of all the parameters, with their theta.
    "yarn": {
        "model_type": "qwen3",
        "head_dim": 32,
        "max_position_embeddings": 256,
        "rope_parameters": {"rope_theta": 50.0},
        "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64},
    },
    "phi4": {
        "model_type": "phi3",
        "pad_token_id": 0,
        "partial_rotary_factor": 0.75,
        "max_position_embeddings": 512,
        "original_max_position_embeddings": 64,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1.0, 1.5, 2.0, 3.0, 4.0, 5.0],
            "long_factor": [9.0] * 6,
        },
    },
    "gemma": GEMMA | {"model_type": "gemma", "hidden_act": "gelu"},
    "gemma2": GEMMA2
    | {"model_type": "gemma2", "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3": GEMMA2
    | {"model_type": "gemma3_text", "sliding_window_pattern": 2, "rope_local_base_freq": 30.0}
    | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 400.0},
}


def write_config(folder, family="smollm2", **changes):
    config = SIZES | FAMILIES[family] | changes
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    return config


def tensors_of(config):
    width, hidden, family = config["hidden_size"], config["intermediate_size"], config["model_type"]
    size = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = (size * config[f"num_{kind}_heads"] for kind in ("attention", "key_value"))
    matrices = {f"self_attn.{n}_proj": (keys, width) for n in "kv"}
    matrices |= {"self_attn.q_proj": (queries, width), "self_attn.o_proj": (width, queries)}
    matrices |= {f"mlp.{n}_proj": (hidden, width) for n in ("gate", "up")}
    matrices |= {"mlp.down_proj": (width, hidden)}
    if family == "phi3":
        matrices = {n: shape for n, shape in matrices.items() if "o_proj" in n or "down" in n}
        matrices |= {"self_attn.qkv_proj": (queries + 2 * keys, width)}
        matrices |= {"mlp.gate_up_proj": (2 * hidden, width)}
    layer = {f"{name}.weight": shape for name, shape in matrices.items()}
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] if "query_pre_attn_scalar" in config else []
    layer |= {f"{name}_layernorm.weight": (width,) for name in norms}
    if family in ("qwen3", "gemma3_text"):
        layer |= {f"self_attn.{n}_norm.weight": (size,) for n in "qk"}
    for name, (rows, _) in matrices.items():
        if config.get("mlp_bias") or (family == "qwen2" and name[-7:-5] in (".q", ".k", ".v")):
            layer[f"{name}.bias"] = (rows,)
    table = config["vocab_size"], width
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = table
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    rng, gain = np.random.default_rng(1), "gemma" not in family
    return {
        name: (rng.standard_normal(shape) / 8 + ("norm" in name and gain)).astype(
            ml_dtypes.bfloat16
        )
        for name, shape in shapes.items()
    }


def write_checkpoint(folder, family="smollm2", **changes):
    save_file(
        tensors_of(write_config(folder, family, **changes)), Path(folder, "model.safetensors")
    )
    return str(folder)


def write_shards(folder, family="smollm2", *, index):
    weights = tensors_of(write_config(folder, family))
    shards = tuple(Path(folder, f"model-0000{n}-of-00002.safetensors") for n in (1, 2))
    places = {name: shards[position % 2].name for position, name in enumerate(weights)}
    for shard in shards:
        save_file({name: weights[name] for name in places if places[name] == shard.name}, shard)
    if index:
        Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return shards


def write_tokenizer(folder, **stored):
    """A token for each printable ASCII character."""
    vocabulary = {chr(32 + index): index for index in range(96)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "unk_token": " "}
    tokenizer = {"version": "1.0", "model": model, **stored}
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer))


def write_chat_tokenizer(folder):
    """A token for each of 256 bytes, and two special ones, of which the first starts a text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = ["<|end|>", "<|start|>", *alphabet, "he"]
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, [("h", "e")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:2])
    tokenizer.save(str(Path(folder, "tokenizer.json")))
    template = "{% for m in messages %}<|start|>{{ m['content'] }}<|end|>{% endfor %}<|start|>"
    settings = {"chat_template": template, "bos_token": "<|start|>", "eos_token": "<|end|>"}
    Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    import sys

    # Where it doesn't match PyTorch's build, transformers fails to import.
    sys.modules["torchvision"] = None
    import torch
    from transformers import AutoModelForCausalLM

    found = {}
    for name in FAMILIES:
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = write_checkpoint(scratch, name)
            network = AutoModelForCausalLM.from_pretrained(
                checkpoint, dtype=torch.float32, attn_implementation="eager"
            )
            logits = network(torch.tensor(TOKENS[None])).logits[0].detach().double().numpy()
        found[name] = logits[KEPT].round(5).ravel().tolist()
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(own)}" for name, own in found.items())
    LOGITS_FILE.write_text(f"{{\n{lines}\n}}\n")
