"""Architectures that a study may name, with seeded weights. All but one have published rates."""

from typing import Any

from npubench.specs import Decoder

_COLUMNS = ("layers", "width", "hidden", "heads", "kv_heads", "head_size", "vocabulary", "tied")
_SIZES: dict[str, tuple[Any, ...]] = {
    "smollm2_135m": (30, 576, 1536, 9, 3, 64, 49_152, True),
    "llama3_1b": (16, 2048, 8192, 32, 8, 64, 128_256, True),
    "llama3_3b": (28, 3072, 8192, 24, 8, 128, 128_256, True),
    "llama3_8b": (32, 4096, 14_336, 32, 8, 128, 128_256, False),
    "qwen2_7b": (28, 3584, 18_944, 28, 4, 128, 152_064, False),
    "qwen3_0_6b": (28, 1024, 3072, 16, 8, 128, 151_936, True),
    "qwen3_1_7b": (28, 2048, 6144, 16, 8, 128, 151_936, True),
    "qwen3_4b": (36, 2560, 9728, 32, 8, 128, 151_936, True),
    "qwen3_8b": (36, 4096, 12_288, 32, 8, 128, 151_936, False),
}
ARCHITECTURES = {
    name: Decoder(
        **dict(zip(_COLUMNS, sizes, strict=True)),
        biased=("q", "k", "v") if name.startswith("qwen2") else (),
        qk_norm=name.startswith("qwen3"),
    )
    for name, sizes in _SIZES.items()
}
