"""The families of decoders that npubench builds, and what each computes beyond its sizes."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from npubench.errors import InputError
from npubench.models.decoder.rope_config import Positive, rotary_fields
from npubench.specs import Decoder

_QWEN = {"num_key_value_heads": 32, "sliding_window": 4096, "use_sliding_window": False}
_QWEN |= {"max_window_layers": 28}
_GEMMA = {"bos_token_id": 2, "head_dim": 256, "tie_word_embeddings": True, "vocab_size": 256_000}
_GEMMA2 = _GEMMA | {"num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096}
_GEMMA2 |= {"query_pre_attn_scalar": 256}
# By `model_type`: what transformers takes for a key that is left out.
DEFAULTS: dict[str, dict[str, Any]] = {
    # SmolLM2 and Falcon3 call themselves this.
    "llama": {"bos_token_id": 1},
    "mistral": {"bos_token_id": 1, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    # Phi-3 and Phi-4.
    "phi3": {"bos_token_id": 1, "rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096},
    "gemma": _GEMMA | {"num_key_value_heads": 16},
    "gemma2": _GEMMA2
    | {"sliding_window_pattern": 2, "attn_logit_softcapping": 50, "final_logit_softcapping": 30},
    "gemma3_text": _GEMMA2
    | {"sliding_window_pattern": 6, "vocab_size": 262_208, "max_position_embeddings": 131_072}
    | {"rope_theta": 1e6, "rope_local_base_freq": 1e4},
}
_BUILT = "Llama, SmolLM2, Falcon3, Mistral, Qwen2, Qwen3, Phi-3, Phi-4 and Gemma 1 to 3"
# Phi's repositories carry a copy of the code that transformers has for them.
_KNOWN_CODE = ("modeling_phi3.Phi3ForCausalLM",)
# Keys that change the computation and leave no trace in the weights, with the value that doesn't.
_NEUTRAL = {
    "is_causal": True,
    **dict.fromkeys(("rope_interleaved", "rope_traditional", "use_qk_norm", "alibi"), False),
    "use_bidirectional_attention": False,
    **dict.fromkeys(("embedding_multiplier", "residual_multiplier", "scale_emb"), 1),
    **dict.fromkeys(("logits_scaling", "logit_scale", "num_experts", "num_local_experts"), 1),
    **dict.fromkeys(("attention_multiplier", "query_pre_attn_scalar", "scale_depth", "clip_qkv")),
    **dict.fromkeys(("attn_logit_softcapping", "final_logit_softcapping")),
    **dict.fromkeys(("no_rope_layers", "attention_chunk_size")),
}


class _Details(BaseModel):
    rms_norm_eps: Positive = Decoder.norm_eps
    attention_bias: bool = False
    mlp_bias: bool = False
    bos_token_id: int | None = None
    query_pre_attn_scalar: Positive | None = None
    attn_logit_softcapping: Positive | None = None
    final_logit_softcapping: Positive | None = None


def class_of(given: Mapping[str, Any]) -> str:
    listed = given.get("architectures")
    return str(listed[0]) if isinstance(listed, list) and listed else ""


def family_of(given: Mapping[str, Any]) -> str:
    return str(given.get("model_type") or class_of(given).removesuffix("ForCausalLM").lower())


def completed(sized: Decoder, whole: Mapping[str, Any], given: Mapping[str, Any]) -> Decoder:
    """`given` is the config of the language model, with its defaults.

    Raises InputError or ValidationError for a model that can't be built.
    """
    family, is_gemma = sized.family, sized.family.startswith("gemma")
    _require_family(sized, whole)
    has_post_norms = family in ("gemma2", "gemma3_text")
    for key, neutral in _NEUTRAL.items():
        is_followed = has_post_norms and key in _Details.model_fields
        if given.get(key) not in (None, neutral) and not is_followed:
            raise InputError(f"{key} is {json.dumps(given[key])}, which is not supported.")
    activation = given.get("hidden_activation" if has_post_norms else "hidden_act")
    known = ["gelu_pytorch_tanh"] if is_gemma else ["silu", "swish"]
    # The first Gemma says gelu, and means its approximation.
    if activation not in (None, *known) and (family, activation) != ("gemma", "gelu"):
        raise InputError(f"the activation '{activation}' is not supported, only {known[0]}.")
    if family == "llama" and sized.window:
        # transformers ignores the key here, and other runtimes follow it.
        longest = min(sized.window, sized.longest_context or sized.window)
        sized = replace(sized, local_layers=(), window=None, longest_context=longest)
    details = _Details.model_validate(given)
    biased = ["q", "k", "v"] if family == "qwen2" else []
    if details.attention_bias and (is_gemma or family in ("llama", "qwen3")):
        biased += ["q", "k", "v", "o"]
    if details.mlp_bias and family == "llama":
        biased += ["gate", "up", "down"]
    first = details.bos_token_id or 0
    return replace(
        sized,
        norm_eps=details.rms_norm_eps,
        biased=tuple(biased),
        qk_norm=family in ("qwen3", "gemma3_text"),
        first_token=first if 0 <= first < sized.vocabulary else 0,
        gelu=is_gemma,
        post_norms=has_post_norms,
        query_scalar=details.query_pre_attn_scalar,
        # Gemma 3 reads this key and never applies it.
        score_cap=details.attn_logit_softcapping if family == "gemma2" else None,
        logit_cap=details.final_logit_softcapping,
        **rotary_fields({"rope_theta": Decoder.rope_theta, **given}, family, sized.head_size),
    )


def _require_family(sized: Decoder, whole: Mapping[str, Any]) -> None:
    name, family = class_of(whole), family_of(whole)
    classes = [f"{known.removesuffix('_text')}forcausallm" for known in DEFAULTS]
    if sized.is_text_part or family not in DEFAULTS or (name and name.lower() not in classes):
        called = f"{name} ({family})" if name else family
        raise InputError(f"the architecture {called} is not built, only {_BUILT}.")
    code = whole.get("auto_map")
    if isinstance(code, dict) and code.get("AutoModelForCausalLM") not in (None, *_KNOWN_CODE):
        raise InputError(
            "auto_map names the model's own code, which npubench doesn't run. If that code "
            f"computes a plain {family}, remove auto_map."
        )
