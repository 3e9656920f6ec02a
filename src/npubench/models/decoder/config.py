"""Read a Hugging Face config.json. Planning uses this, so it imports no graph code."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from npubench.errors import InputError
from npubench.specs import Decoder

CONFIG_FILE = "config.json"
# By `model_type`. SmolLM2 and Falcon3 call themselves llama.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
_SUPPORTED = "npubench builds Llama, SmolLM2, Falcon3, Mistral, Qwen2 and Qwen3"
# The numbers that each kind of rotary scaling needs.
_ROPE_SCALINGS = {
    "default": (),
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}
# What transformers takes for a key that is left out, where that depends on the family.
_DEFAULTS: dict[str, dict[str, int]] = {
    "llama": {"bos_token_id": 1},
    "mistral": {"bos_token_id": 1, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": {"num_key_value_heads": 32, "sliding_window": 4096},
    "qwen3": {"num_key_value_heads": 32, "sliding_window": 4096, "head_dim": 128},
}
# Keys that change the computation and leave no trace in the weights, with the value that doesn't.
_NEUTRAL = {
    "is_causal": True,
    "partial_rotary_factor": 1,
    **dict.fromkeys(("rope_interleaved", "rope_traditional", "use_qk_norm", "alibi"), False),
    **dict.fromkeys(("embedding_multiplier", "residual_multiplier", "scale_emb"), 1),
    **dict.fromkeys(("logits_scaling", "logit_scale", "num_experts", "num_local_experts"), 1),
    **dict.fromkeys(("attention_multiplier", "query_pre_attn_scalar", "scale_depth", "clip_qkv")),
    **dict.fromkeys(("attn_logit_softcapping", "final_logit_softcapping")),
    **dict.fromkeys(("no_rope_layers", "per_layer_config", "attention_chunk_size")),
}

Size = Annotated[int, Field(ge=1, le=2**24)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Rope(BaseModel, extra="allow"):
    rope_type: str | None = None
    # Its name in older files.
    type: str | None = None
    rope_theta: Positive | None = None
    partial_rotary_factor: float = 1.0
    factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    original_max_position_embeddings: Positive | None = None


class _Config(BaseModel):
    num_hidden_layers: Annotated[int, Field(ge=1, le=1000)]
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    vocab_size: Size
    tie_word_embeddings: bool = False
    hidden_act: str = "silu"
    rms_norm_eps: Positive = Decoder.norm_eps
    rope_theta: Positive = Decoder.rope_theta
    rope_scaling: _Rope | None = None
    # Where transformers 5 keeps the last two.
    rope_parameters: _Rope | None = None
    attention_bias: bool = False
    mlp_bias: bool = False
    bos_token_id: int | None = None
    max_position_embeddings: Size | None = None
    sliding_window: int | None = None
    use_sliding_window: bool = False
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None


def read_decoder(path: Path) -> Decoder:
    """Raises InputError."""
    try:
        return _decoder(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path.name} can't be read: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{path.name}: {key}: {first['msg'].lower()}.") from error
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}.") from error


def is_quantized(path: Path) -> bool:
    """Whether a config that `read_decoder` accepts says so of its weights."""
    return bool(json.loads(path.read_bytes()).get("quantization_config"))


def _decoder(given: Any) -> Decoder:
    family = _family(given)
    config = _Config.model_validate(_DEFAULTS[family] | given)
    for key, neutral in _NEUTRAL.items():
        if given.get(key) not in (None, neutral):
            raise InputError(f"{key} is {json.dumps(given[key])}, which is not supported.")
    if config.hidden_act not in ("silu", "swish"):
        raise InputError(f"the activation '{config.hidden_act}' is not supported, only silu.")
    heads = config.num_attention_heads
    kv_heads = config.num_key_value_heads or heads
    head_size = config.head_dim or config.hidden_size // heads
    if heads % kv_heads:
        raise InputError(f"its {heads} heads can't be shared among {kv_heads} key-value heads.")
    if head_size % 2 or not head_size:
        raise InputError(f"rotary embeddings need heads of an even size, not {head_size}.")
    biased = ["q", "k", "v"] if family == "qwen2" else []
    if config.attention_bias and family in ("llama", "qwen3"):
        biased += ["q", "k", "v", "o"]
    if config.mlp_bias and family == "llama":
        biased += ["gate", "up", "down"]
    rope = _rope(config)
    # Within its window, attention with a sliding window is ordinary attention.
    slides = config.use_sliding_window or "sliding_attention" in (config.layer_types or ())
    slides = slides or family in ("llama", "mistral")
    limits = (config.max_position_embeddings, config.sliding_window if slides else None)
    first = config.bos_token_id or 0
    return Decoder(
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        hidden=config.intermediate_size,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        vocabulary=config.vocab_size,
        tied=config.tie_word_embeddings,
        norm_eps=config.rms_norm_eps,
        rope_theta=rope.rope_theta or config.rope_theta,
        rope_scaling=_scaling(rope),
        biased=tuple(biased),
        qk_norm=family == "qwen3",
        first_token=first if 0 <= first < config.vocab_size else 0,
        longest_context=min(filter(None, limits), default=None),
    )


def _family(given: Any) -> str:
    if not isinstance(given, dict) or not given.keys() & {"model_type", "architectures"}:
        raise InputError("it names no model_type, so it is no Hugging Face model's config.")
    listed = given.get("architectures")
    name = str(listed[0]) if isinstance(listed, list) and listed else ""
    family = str(given.get("model_type") or name.removesuffix("ForCausalLM").lower())
    classes = [f"{known}forcausallm" for known in FAMILIES]
    if family not in FAMILIES or (name and name.lower() not in classes):
        called = f"{name} ({family})" if name else family
        raise InputError(
            f"the architecture {called} is not supported. {_SUPPORTED}. To time another model, "
            "export it to ONNX and use `npubench bench`."
        )
    if isinstance(code := given.get("auto_map"), dict) and "AutoModelForCausalLM" in code:
        raise InputError(
            "auto_map names the model's own code, which npubench doesn't run. If that code "
            f"computes a plain {family}, remove auto_map."
        )
    return family


def _rope(config: _Config) -> _Rope:
    rope = config.rope_parameters or config.rope_scaling or _Rope()
    if config.rope_scaling and _scaling(config.rope_scaling) != _scaling(rope):
        raise InputError("rope_scaling and rope_parameters disagree. Keep only one of them.")
    if rope.partial_rotary_factor != 1:
        raise InputError("a partial_rotary_factor is not supported.")
    return rope


def _scaling(rope: _Rope) -> dict[str, float | str]:
    kind = rope.rope_type or rope.type or "default"
    if kind not in _ROPE_SCALINGS:
        raise InputError(
            f"the rotary scaling '{kind}' is not supported, only {', '.join(_ROPE_SCALINGS)}."
        )
    for name in rope.model_extra or ():
        raise InputError(f"the rotary setting '{name}' is not supported.")
    numbers = {name: getattr(rope, name) for name in _ROPE_SCALINGS[kind]}
    for name in (name for name, value in numbers.items() if value is None):
        raise InputError(f"the rotary scaling '{kind}' lacks its {name}.")
    return {"kind": kind, **numbers} if numbers else {}
