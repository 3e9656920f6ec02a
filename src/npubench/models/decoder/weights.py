"""A decoder's weights, a layer at a time: from safetensors files, or from a seed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that most checkpoints hold.
import numpy as np
from safetensors import SafetensorError, safe_open

from npubench.errors import CellError
from npubench.models.decoder import sizes
from npubench.models.runtime import Array
from npubench.specs import Decoder

# From a tensor's name in the checkpoint, and its shape there, to its values in float32.
Source = Callable[[str, tuple[int, ...]], Array]
# The matrices of `sizes.products`, with their inputs first; any biases, as in `q_bias`; and the
# gains of the norms.
Layer = Mapping[str, Array]

_FLOATS = ("F64", "F32", "F16", "BF16")


@dataclass(frozen=True)
class Weights:
    decoder: Decoder
    layer: Callable[[int], Layer]
    embedding: Callable[[], Array]
    # The last norm's gain, and the matrix after it.
    head: Callable[[], tuple[Array, Array]]


def seeded(decoder: Decoder, seed: int) -> Weights:
    """Each tensor has its own random stream, so it can be drawn at any time."""

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        values = np.random.default_rng([seed, *name.encode()]).standard_normal(shape, np.float32)
        if len(shape) == 1:
            return values / 10 + np.float32(name.endswith("norm.weight"))
        # All layers together add about as much as the embedding holds, so errors don't snowball.
        if "embed" not in name:
            adds = name.endswith(("o_proj.weight", "down_proj.weight"))
            values /= math.sqrt(shape[1] * (decoder.layers if adds else 1))
        return values

    # With a tied head, every token would simply predict itself.
    return _weights(replace(decoder, tied=False), draw)


def stored(decoder: Decoder, paths: Sequence[Path]) -> Weights:
    """Raises CellError, here or when a tensor is read."""
    holder: dict[str, Path] = {}
    for path in paths:
        try:
            with safe_open(path, "numpy") as file:
                holder |= dict.fromkeys(file.keys(), path)
        except SafetensorError as error:
            raise CellError(
                "failed", f"{path.name} is truncated or corrupt ({error}). Download it again."
            ) from error

    def read(name: str, shape: tuple[int, ...]) -> Array:
        if name not in holder:
            raise CellError(
                "failed",
                f"The safetensors files have no '{name}'. Give every file of the float model.",
            )
        with safe_open(holder[name], "numpy") as file:
            view = file.get_slice(name)
            if view.get_dtype() not in _FLOATS:
                raise CellError(
                    "unsupported",
                    f"'{name}' is {view.get_dtype()}, so the model is already quantized. "
                    "Give the float model.",
                )
            if tuple(view.get_shape()) != shape:
                raise CellError(
                    "failed",
                    f"'{name}' has the shape {view.get_shape()}, but config.json implies "
                    f"{list(shape)}. Give the config of these weights.",
                )
            return np.asarray(file.get_tensor(name), np.float32)

    return _weights(decoder, read)


def _weights(decoder: Decoder, source: Source) -> Weights:
    width, table = (decoder.width,), (decoder.vocabulary, decoder.width)

    def layer(index: int) -> Layer:
        def read(name: str, shape: tuple[int, ...]) -> Array:
            return source(f"model.layers.{index}.{name}", shape)

        found = {
            "attention_norm": read("input_layernorm.weight", width),
            "mlp_norm": read("post_attention_layernorm.weight", width),
        }
        for name, (rows, columns) in sizes.products(decoder).items():
            stem = f"{'self_attn' if len(name) == 1 else 'mlp'}.{name}_proj"
            found[name] = read(f"{stem}.weight", (columns, rows)).T
            if name in decoder.biased:
                found[f"{name}_bias"] = read(f"{stem}.bias", (columns,))
        for name in ("q_norm", "k_norm") if decoder.qk_norm else ():
            found[name] = read(f"self_attn.{name}.weight", (decoder.head_size,))
        return found

    def embedding() -> Array:
        return source("model.embed_tokens.weight", table)

    def head() -> tuple[Array, Array]:
        matrix = embedding() if decoder.tied else source("lm_head.weight", table)
        return source("model.norm.weight", width), matrix.T

    return Weights(decoder, layer, embedding, head)
