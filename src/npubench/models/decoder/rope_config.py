"""Read a config's rotary settings, by the rules of transformers. rotary.py computes with them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from npubench.errors import InputError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_ORIGINAL = "original_max_position_embeddings"
# The numbers that each kind of scaling needs. Within the model's limit, `dynamic` changes nothing.
_NEEDS = {
    "default": (),
    "dynamic": (),
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", _ORIGINAL),
    "yarn": ("factor", "beta_fast", "beta_slow", "truncate", _ORIGINAL),
    "longrope": ("short_factor", "factor", _ORIGINAL),
}


class _Rope(BaseModel):
    rope_theta: Positive
    partial_rotary_factor: Annotated[float, Field(gt=0, le=1)] = 1.0
    factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    original_max_position_embeddings: Annotated[float, Field(gt=1, allow_inf_nan=False)] | None = (
        None
    )
    short_factor: tuple[Positive, ...] | None = None
    attention_factor: Positive | None = None
    mscale: float = 0
    mscale_all_dim: float = 0
    beta_fast: Positive = 32
    beta_slow: Positive = 1
    truncate: bool = True


def rotary_fields(given: Mapping[str, Any], family: str, head_size: int) -> dict[str, Any]:
    """Those of a `Decoder`. Raises InputError or ValidationError for what can't be built."""
    scaling, parameters = (_section(given, key) for key in ("rope_scaling", "rope_parameters"))
    fields: dict[str, Any] = {}
    if family == "gemma3_text":
        local = _section(parameters, "sliding_attention")
        if _kind(local, family) != "default":
            raise InputError("a rotary scaling of the layers with a sliding window is not built.")
        theta = local.get("rope_theta", given.get("rope_local_base_freq"))
        fields["local_rope_theta"] = _Rope.model_validate({"rope_theta": theta}).rope_theta
        own = _section(parameters, "full_attention") | scaling
    else:
        own = scaling or parameters
    for name in (name for name, value in own.items() if isinstance(value, dict)):
        raise InputError(f"the rotary setting '{name}' is not supported.")
    # The original length is the one setting that counts more outside its section.
    merged = {_ORIGINAL: given.get("max_position_embeddings")} | _picked(given, *_Rope.model_fields)
    rope = _Rope.model_validate(merged | own | _picked(given, _ORIGINAL))
    kind, size = _kind(own, family), int(head_size * rope.partial_rotary_factor)
    if size != head_size and family != "phi3":
        raise InputError("a partial_rotary_factor is not supported.")
    if size % 2 or head_size % 2 or not size:
        raise InputError(f"rotary embeddings need heads of an even size, not {size}.")
    if kind not in _NEEDS:
        raise InputError(f"the rotary scaling '{kind}' is not supported, only {', '.join(_NEEDS)}.")
    longest, original = given.get("max_position_embeddings"), rope.original_max_position_embeddings
    if kind in ("yarn", "longrope") and longest and original:
        rope.factor = rope.factor or int(longest) / original
    numbers = {name: getattr(rope, name) for name in _NEEDS[kind]}
    for name in (name for name, value in numbers.items() if value is None):
        raise InputError(f"the rotary scaling '{kind}' lacks its {name}.")
    if kind == "longrope" and len(numbers["short_factor"]) != size // 2:
        raise InputError(f"short_factor must have {size // 2} numbers, one for each rotated pair.")
    return fields | {
        "rope_theta": rope.rope_theta,
        "rope_scaling": {"kind": kind, **numbers} if numbers else {},
        "rope_gain": _gain(kind, rope),
        "rotary_size": size if size != head_size else None,
    }


def _section(given: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(section := given.get(key) or {}, dict):
        raise InputError(f"{key} must hold `key: value` pairs.")
    return _picked(section, *section)


def _picked(given: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: given[key] for key in keys if given.get(key) is not None}


def _kind(own: Mapping[str, Any], family: str) -> str:
    kind = str(own.get("rope_type") or own.get("type") or "default")
    return "longrope" if family == "phi3" and kind in ("su", "yarn") else kind


def _gain(kind: str, rope: _Rope) -> float:
    """What the rotated values of queries and keys are multiplied by."""
    if kind not in ("yarn", "longrope"):
        return 1.0
    stretch = math.log(max(rope.factor or 1, 1))
    if rope.attention_factor:
        return rope.attention_factor
    if kind == "longrope":
        return math.sqrt(1 + stretch / math.log(rope.original_max_position_embeddings or math.e))
    above, below = rope.mscale, rope.mscale_all_dim
    above, below = (above, below) if above and below else (1, 0)
    return (1 + above * stretch / 10) / (1 + below * stretch / 10)
