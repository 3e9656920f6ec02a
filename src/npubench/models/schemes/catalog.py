"""The schemes that have names, and what any scheme means. Planning reads this: no graph code."""

from dataclasses import fields, replace
from typing import Any

from npubench.errors import InputError, choose
from npubench.specs import Cell, Rules, Scheme

# As the only word of `wider`: the layers that meet the gate at the least cost.
AUTO = "auto"
NEAREST, GPTQ = "nearest", "gptq"
INTEGERS = ("u8", "s8", "u16", "s16")
# The words that a field may hold.
WORDS = {
    "activations": ("fp32", "fp16", *INTEGERS, "dynamic"),
    "weights": ("fp32", "fp16", "u8", "s8", "s7", "s16", "u4", "s4"),
    "calibration_method": ("minmax", "percentile", "entropy"),
    "edges": ("float", "integer"),
    "rounding": (NEAREST, GPTQ),
}
# The compiler takes larger ones too, but only these were seen to give right answers.
_LARGEST_NPU_BLOCK = 128
REFINED: dict[str, Any] = {
    "equalize": True,
    "bias_correction": True,
    "headroom": 2.0,
    "narrow_embeddings": True,
}


def _preset(summary: str, activations: str, weights: str, **more: object) -> tuple[str, Scheme]:
    return summary, Scheme(activations=activations, weights=weights, **more)  # type: ignore[arg-type]


_PRESETS = {
    "as_is": _preset("The model as it is", "as_is", "as_is"),
    "fp32": _preset("32-bit floats", "fp32", "fp32"),
    "fp16": _preset("16-bit floats, also at the inputs and outputs", "fp16", "fp16"),
    "u8": _preset("Unsigned 8 bits, float inputs and outputs", "u8", "u8"),
    "u8_io": _preset(
        "Unsigned 8 bits, also at the inputs and outputs", "u8", "u8", edges="integer"
    ),
    "u8s7_io": _preset(
        "As u8_io, but with signed 7-bit weights, whose faster x86 kernels can't saturate",
        *("u8", "s7"),
        edges="integer",
    ),
    "s8": _preset("Signed 8 bits, float inputs and outputs", "s8", "s8"),
    "u8_per_channel": _preset(
        "Unsigned 8-bit activations, signed 8-bit weights with a scale per channel",
        *("u8", "s8"),
        per_channel=True,
    ),
    "a16w8": _preset("16-bit activations, 8-bit weights", "u16", "u8"),
    "a16w8_per_channel": _preset(
        "16-bit activations, signed 8-bit weights with a scale per channel",
        *("u16", "s8"),
        per_channel=True,
    ),
    "u8_refined": _preset(
        "8-bit activations and weights, with corrections that lessen their error",
        *("u8", "s8"),
        per_channel=True,
        **REFINED,
    ),
    "a16w8_refined": _preset(
        "16-bit activations and 8-bit weights, with corrections that lessen their error",
        *("u16", "s8"),
        per_channel=True,
        **REFINED,
    ),
    "a16w16": _preset("16-bit activations and weights", "u16", "s16"),
    "a16w4": _preset(
        "16-bit activations, 4-bit weights with a scale per channel", "u16", "s4", per_channel=True
    ),
    "a16w4_blocks": _preset(
        "16-bit activations, 4-bit weights in blocks of 32, rounded by GPTQ",
        *("u16", "s4"),
        per_channel=True,
        block_size=32,
        rounding=GPTQ,
    ),
    "a8w4": _preset(
        "8-bit activations, 4-bit weights with a scale per channel", "u8", "s4", per_channel=True
    ),
    "w4": _preset(
        "4-bit MatMul weights in blocks of 32, float activations", "fp32", "s4", block_size=32
    ),
    "w8": _preset(
        "8-bit MatMul weights in blocks of 32, float activations", "fp32", "s8", block_size=32
    ),
    # Unsigned weights: signed ones saturate on x86 without VNNI, and ConvInteger may lack them.
    "dynamic": _preset(
        "8-bit weights, activations quantized at run time", "dynamic", "u8", per_channel=True
    ),
}
SCHEMES = {name: scheme for name, (_, scheme) in _PRESETS.items()}
SUMMARIES = {name: summary for name, (summary, _) in _PRESETS.items()}
# The fields of `Rules` that `replace_ops` reads.
REPLACING_RULES = ("refused", "native", "refused_types")


def scheme_of(cell: Cell) -> Scheme:
    return cell.definition or SCHEMES[cell.scheme]


def by_rules(scheme: Scheme, rules: Rules) -> Scheme:
    """The scheme in the nearest types that a device with these rules takes."""
    if scheme.activations not in INTEGERS:
        return scheme
    if rules.signed_only:
        scheme = replace(scheme, activations=f"s{scheme.activations[1:]}")
        scheme = replace(scheme, weights=f"s{scheme.weights[1:]}")
    if rules.symmetric_only:
        scheme = replace(scheme, symmetric=True, weights=scheme.weights.replace("s7", "s8"))
    return scheme


def own_rules(cell: Cell) -> dict[str, object]:
    """Its device's rules that shape its model and are not the default. Others share the model."""
    rules, is_static = cell.device.traits.rules, scheme_of(cell).activations in INTEGERS
    rewrites = cell.workload.rewrites
    applies = {"most_axes": "lower_rank" in rewrites}
    applies |= dict.fromkeys(REPLACING_RULES, "replace_ops" in rewrites)
    applies["offsets_per_channel"] = is_static or "replace_ops" in rewrites
    given = ((name, value) for name, value in vars(rules).items() if applies.get(name, is_static))
    return {name: value for name, value in given if value != getattr(Rules, name)}


def summary_of(cell: Cell) -> str:
    if cell.definition is None:
        return SUMMARIES[cell.scheme]
    if function := cell.definition.function:
        return f"What the function {function.name} in {function.file_name} makes of the model"
    return ", ".join(f"{key}={shown(value)}" for key, value in settings(cell.definition).items())


def in_words(cell: Cell) -> str:
    """As `summary_of`, but in a preset's words for one that only its `wider` or `edges` changes."""
    plain = replace(scheme_of(cell), wider=(), edges="float")
    alike = (summary for summary, scheme in _PRESETS.values() if scheme == plain)
    return next(alike, summary_of(cell)) if cell.definition else summary_of(cell)


def settings(scheme: Scheme) -> dict[str, object]:
    """The fields that are not at their defaults, as a study file has them."""
    if scheme.function:
        return {"function": [scheme.function.name, scheme.function.source]}
    given = ((field, getattr(scheme, field.name)) for field in fields(scheme))
    return {f.name: list(v) if isinstance(v, tuple) else v for f, v in given if v != f.default}


def shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return "+".join(value) or "none"
    return str(value).lower()


def bits(word: str) -> int:
    """What a type takes up in memory."""
    return {"s7": 8, "dynamic": 8}.get(word) or int(word.lstrip("fpus"))


def precision(scheme: Scheme) -> str | None:
    """What its products are meant to be computed in. None leaves it to the model."""
    is_mixed = scheme.wider or scheme.wider_share or scheme.keep_float
    if scheme.activations == "as_is" or scheme.block_size or is_mixed:
        return None
    if not quantizes(scheme):
        return scheme.activations
    widths = dict.fromkeys(map(bits, (scheme.activations, scheme.weights)))
    return "x".join(f"int{width}" for width in widths)


def quantizes(scheme: Scheme) -> bool:
    return scheme.weights not in ("as_is", "fp32", "fp16")


def converts(scheme: Scheme) -> bool:
    return scheme.weights not in ("as_is", "fp32") or scheme.function is not None


def has_npu_blocks(scheme: Scheme) -> bool:
    return bool(scheme.block_size) and scheme.activations in INTEGERS


def needs_weights(scheme: Scheme) -> bool:
    return scheme.per_channel or bool(scheme.block_size) or scheme.activations == "dynamic"


def require_possible(scheme: Scheme) -> None:
    """Raises InputError for fields that don't go together, or that would do nothing."""
    kind, places = choose("type", scheme.activations, WORDS["activations"]), ("wider", "keep_float")
    takes: tuple[str, ...]
    if kind in INTEGERS:
        weights = ("u8", "s8", "s7", "s4", *(["s16"] if bits(kind) == 16 else []))
        takes = ("per_channel", "symmetric", "calibration_method", "edges", *places, *REFINED)
        takes += ("block_size", "wider_share") if kind == "u16" else ()
    elif kind == "fp32" and scheme.block_size:
        weights, takes = ("s4", "u4", "s8", "u8"), ("block_size", "wider_share", *places)
    elif kind == "dynamic":
        weights, takes = ("u8", "s8"), ("per_channel", *places)
    else:
        weights, takes = (kind,), places if kind == "fp16" else ()
    if scheme.weights not in weights:
        blocks = " Quantized ones need a `block_size`." if weights == ("fp32",) else ""
        raise InputError(
            f"{kind} activations take {' or '.join(weights)} weights, not {scheme.weights}.{blocks}"
        )
    takes += ("rounding",) if quantizes(scheme) else ()
    for key in (key for key in settings(scheme) if key not in ("activations", "weights", *takes)):
        raise InputError(f"`{key}` does not apply to {kind} activations.")
    _require_possible_rounding(scheme)
    can_choose = kind in INTEGERS or (scheme.block_size and scheme.weights == "s4")
    if AUTO in scheme.wider and (not can_choose or len(scheme.wider) > 1 or scheme.wider_share):
        raise InputError(f"`wider: {AUTO}` stands alone, and needs integer activations.")
    if scheme.wider and scheme.weights == "s16":
        raise InputError("no integers are wider than these. Use `keep_float`.")
    if scheme.symmetric and scheme.weights == "s7":
        raise InputError("s7 weights are never symmetric. Use s8.")
    if (size := scheme.block_size) and (size < 16 or size & (size - 1)):
        raise InputError(f"block_size must be 16, 32 or a higher power of two, not {size}.")


def _require_possible_rounding(scheme: Scheme) -> None:
    if scheme.rounding == GPTQ and bits(scheme.weights) > 8:
        raise InputError("`rounding: gptq` is for weights of 4 or 8 bits.")
    if scheme.wider_share and scheme.weights != "s4":
        raise InputError("`wider_share` is for s4 weights.")
    if has_npu_blocks(scheme) and (scheme.weights != "s4" or not scheme.per_channel):
        raise InputError("with integer activations, blocks need s4 weights and `per_channel`.")
    if has_npu_blocks(scheme) and (scheme.block_size or 0) > _LARGEST_NPU_BLOCK:
        raise InputError(f"with integer activations, block_size is at most {_LARGEST_NPU_BLOCK}.")
    if scheme.bias_correction and (scheme.rounding == GPTQ or scheme.block_size):
        raise InputError("`bias_correction` is for weights rounded to the nearest, with no blocks.")
