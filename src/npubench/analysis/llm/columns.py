"""The names of the columns of tables/llm.csv and its relatives. New ones go at the end."""

RATES = ("prefill_tokens_per_s", "decode_tokens_per_s", "first_token_ms")
# The ends of each one's interval or band.
BANDS = (
    ("prefill_lo_tokens_per_s", "prefill_hi_tokens_per_s"),
    ("decode_lo_tokens_per_s", "decode_hi_tokens_per_s"),
    ("first_token_lo_ms", "first_token_hi_ms"),
)
_ENDS = tuple(name for ends in BANDS for name in ends)


def _as(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{name}" for name in names)


TABLE = (
    *("model", "scheme", "device", "context", *RATES, *_as("predicted", RATES)),
    *("mode", "status", "evidence", "chunk", "prompt_tokens", *_ENDS, *_as("predicted", _ENDS)),
    *("predicted_for", "prediction_reason", "prefill_ratio", "prefill_verdict", "decode_ratio"),
    *("decode_verdict", "top1_agreement", "kl_divergence", "tokens_compared", "parameters"),
    *("memory_bytes", "prefill_ceiling", "decode_ceiling", "ceiling_source", "decode_gb_per_s"),
    "estimate_ms",
    *("layers_built", *_as("extrapolated", RATES), *_as("extrapolated", _ENDS), "reason", "label"),
    *("predicted_runtime", "prediction_note", "late_top1_agreement", "perplexity"),
    *("reference_perplexity", "wider_share"),
)
OF_CHIPS = (
    *("model", "scheme", "chip", "context", *_as("predicted", RATES), *_as("predicted", _ENDS)),
    *("prompt_tokens", "memory_bytes", "prediction_reason", "predicted_runtime", "prediction_note"),
)
ANSWERS = ("label", "question", "scheme", "answer")
IMPORTED = (
    *("model", "architecture", "parameters", "chip", "runtime", "unit", "precision", "context"),
    *(*_as("imported", RATES[:2]), "evidence", "source"),
)
