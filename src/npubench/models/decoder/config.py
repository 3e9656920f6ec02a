"""Read a Hugging Face config.json. Planning uses this, so it imports no graph code.

Any decoder's sizes are read, since a prediction needs no more. families.py adds the rest.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from npubench.errors import InputError
from npubench.models.decoder import families
from npubench.specs import Decoder

CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"
TOKENIZER_CONFIG_FILE, TEMPLATE_FILE = "tokenizer_config.json", "chat_template.jinja"
# As safetensors names them.
FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
# Where a model with images or sound keeps the config of its language model.
_TEXT_PARTS = ("text_config", "llm_config", "language_config")
_GENERATES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "ChatModel")
# With these, a token reads something other than attention's and a feed-forward network's weights.
_OTHER_LAYERS = {
    "a compressed cache": ("kv_lora_rank",),
    "state-space layers": ("mamba_d_state", "ssm_state_size", "state_size", "full_attn_idxs"),
    "linear attention": ("linear_num_key_heads",),
    "tables or caches that layers share": ("hidden_size_per_layer_input", "num_kv_shared_layers"),
    "cross-attention": ("is_encoder_decoder", "cross_attention_layers"),
    "layers of different sizes": ("per_layer_config", "block_configs"),
}
_ATTENTION = ("full_attention", "sliding_attention", "chunked_attention", "attention")
_QUANTIZED = ("quantization_config", "quantization", "compression_config")

Size = Annotated[int, Field(ge=1, le=2**24)]
Count = Annotated[int, Field(ge=0, le=2**24)]


def _named(*names: str, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class _Sizes(BaseModel):
    layers: Annotated[int, Field(ge=1, le=1000)] = _named(
        "num_hidden_layers", "n_layer", "num_layers"
    )
    width: Size = _named("hidden_size", "n_embd", "d_model")
    hidden: Size = _named("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size")
    heads: Size = _named("num_attention_heads", "n_head")
    kv_heads: Size | None = _named("num_key_value_heads", "multi_query_group_num", default=None)
    head_dim: Size | None = None
    vocab_size: Size
    tie_word_embeddings: bool = False
    activation: str = _named("hidden_act", "activation_function", default="silu")
    longest: Size | None = _named("max_position_embeddings", "n_positions", default=None)
    sliding_window: Size | None = None
    use_sliding_window: bool = True
    max_window_layers: Count = 0
    sliding_window_pattern: Size | None = None
    layer_types: list[str] | None = None
    experts: Count = _named("num_local_experts", "num_experts", "n_routed_experts", default=0)
    chosen: Size | None = _named("num_experts_per_tok", "experts_per_token", default=None)
    moe_intermediate_size: Size | None = None
    shared_hidden: Count = _named(
        "shared_expert_intermediate_size", "shared_intermediate_size", default=0
    )
    shared_experts: Count = _named("n_shared_experts", "num_shared_experts", default=0)
    first_dense: Count = _named("first_k_dense_replace", "num_dense_layers", default=0)
    decoder_sparse_step: Size = 1
    mlp_only_layers: tuple[int, ...] = ()


def read_decoder(path: Path) -> Decoder:
    """Raises InputError. One that can be predicted but not built has `why_not_built`."""
    try:
        return _decoder(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path.name} can't be read: {error.strerror}.") from error
    except (InputError, ValidationError) as error:
        raise InputError(f"{path.name}: {_in_words(error)}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}.") from error


def quantization_key(path: Path) -> str | None:
    """The key by which a config that `read_decoder` accepts says that its weights are quantized."""
    given = json.loads(path.read_bytes())
    return next((key for key in _QUANTIZED if given.get(key)), None)


def _in_words(error: InputError | ValidationError) -> str:
    if isinstance(error, InputError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}."


def _decoder(whole: Any) -> Decoder:
    if not isinstance(whole, dict) or not whole.keys() & {"model_type", "architectures"}:
        raise InputError("it names no model_type, so it is no Hugging Face model's config.")
    part = next((whole[key] for key in _TEXT_PARTS if isinstance(whole.get(key), dict)), None)
    family = families.family_of(part or whole)
    # Older releases of transformers saved this key only where it was false.
    given = families.DEFAULTS.get(family, {"tie_word_embeddings": True}) | (part or whole)
    if "tie_word_embeddings" in whole:
        given["tie_word_embeddings"] = whole["tie_word_embeddings"]
    _require_plain_decoder(families.class_of(whole), family, given)
    stated = {key: value for key, value in given.items() if value is not None}
    # GPT-2's configs leave this out.
    usual = {"n_inner": 4 * given["n_embd"]} if isinstance(given.get("n_embd"), int) else {}
    sizes = _Sizes.model_validate(usual | stated)
    kv_heads = sizes.kv_heads or (1 if given.get("multi_query") else sizes.heads)
    if sizes.heads % kv_heads:
        raise InputError(
            f"its {sizes.heads} heads can't be shared among {kv_heads} key-value heads."
        )
    hidden, idle = _feed_forward(sizes)
    is_gated = "gemma" in family or not any(n in sizes.activation for n in ("gelu", "relu"))
    fields: dict[str, Any] = {
        "layers": sizes.layers,
        "width": sizes.width,
        "hidden": hidden,
        "heads": sizes.heads,
        "kv_heads": kv_heads,
        "head_size": sizes.head_dim or sizes.width // sizes.heads,
        "vocabulary": sizes.vocab_size,
        "tied": sizes.tie_word_embeddings,
        "longest_context": sizes.longest,
        "gated": is_gated,
        "idle_hidden": idle,
        "is_text_part": bool(part or whole.get("vision_config")),
        "family": family,
    }
    if local := tuple(_local_layers(sizes)):
        fields |= {"local_layers": local, "window": sizes.sliding_window}
    try:
        return families.completed(Decoder(**fields), whole, given)
    except (InputError, ValidationError) as error:
        return Decoder(**fields, why_not_built=_in_words(error))


def _require_plain_decoder(name: str, family: str, given: dict[str, Any]) -> None:
    cure = "To time it, export it to ONNX and use `npubench bench`."
    generates = family in families.DEFAULTS or "num_key_value_heads" in given
    if not (name.endswith(_GENERATES) if name else generates):
        raise InputError(f"{name or family} is no model that generates text. {cure}")
    kinds = given.get("layer_types")
    other = [what for what, keys in _OTHER_LAYERS.items() if any(map(given.get, keys))]
    other += (
        [f"{k} layers" for k in kinds if k not in _ATTENTION] if isinstance(kinds, list) else []
    )
    if other:
        raise InputError(
            f"{family} has {other[0]}, so its sizes don't tell what a token reads. {cure}"
        )


def _feed_forward(sizes: _Sizes) -> tuple[int, int]:
    """In the mean layer: the hidden values that a token computes, and those of idle experts."""
    if sizes.experts <= 1:
        return sizes.hidden + sizes.shared_hidden, 0
    if not sizes.chosen or sizes.chosen > sizes.experts:
        raise InputError(f"num_experts_per_tok must say how many of {sizes.experts} experts run.")
    each = sizes.moe_intermediate_size or sizes.hidden
    sparse = sum(
        (index + 1) % sizes.decoder_sparse_step == 0 and index not in sizes.mlp_only_layers
        for index in range(sizes.first_dense, sizes.layers)
    )
    active = (sizes.chosen + sizes.shared_experts) * each + sizes.shared_hidden
    read = sparse * active + (sizes.layers - sparse) * sizes.hidden
    return read // sizes.layers, sparse * (sizes.experts - sizes.chosen) * each // sizes.layers


def _local_layers(sizes: _Sizes) -> Iterator[int]:
    """Those that attend only to a sliding window."""
    for index in range(sizes.layers if sizes.sliding_window and sizes.use_sliding_window else 0):
        if sizes.layer_types:
            slides = sizes.layer_types[index : index + 1] == ["sliding_attention"]
        elif sizes.sliding_window_pattern:
            slides = (index + 1) % sizes.sliding_window_pattern > 0
        else:
            slides = index >= sizes.max_window_layers
        if slides:
            yield index
