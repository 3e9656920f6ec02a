"""A decoder's weights, a layer at a time: from safetensors files, or from a seed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that most checkpoints hold.
import numpy as np
from safetensors import SafetensorError, safe_open

from npubench.errors import CellError
from npubench.models.decoder import sizes
from npubench.models.formats import read_head
from npubench.models.runtime import Array
from npubench.specs import Decoder

# From a tensor's name in the checkpoint, and its shape there, to its values in float32.
Source = Callable[[str, tuple[int, ...]], Array]
# The matrices of `sizes.products`, with their inputs first; any biases, as in `q_bias`; and the
# gains of the norms.
Layer = Mapping[str, Array]

_FLOATS = ("F64", "F32", "F16", "BF16")
_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
# Older checkpoints store this table, which follows from the config.
_DERIVED = "rotary_emb.inv_freq"


@dataclass(frozen=True)
class Weights:
    decoder: Decoder
    source: Source

    def layer(self, index: int) -> Layer:
        def read(name: str, *shape: int) -> Array:
            return self.source(f"model.layers.{index}.{name}", shape)

        decoder = self.decoder
        tensors = {
            "attention_norm": read("input_layernorm.weight", decoder.width),
            "mlp_norm": read("post_attention_layernorm.weight", decoder.width),
        }
        for name, (rows, columns) in sizes.products(decoder).items():
            stem = f"{'self_attn' if len(name) == 1 else 'mlp'}.{name}_proj"
            tensors[name] = read(f"{stem}.weight", columns, rows).T
            if name in decoder.biased:
                tensors[f"{name}_bias"] = read(f"{stem}.bias", columns)
        for name in ("q_norm", "k_norm") if decoder.qk_norm else ():
            tensors[name] = read(f"self_attn.{name}.weight", decoder.head_size)
        return tensors

    def embedding(self) -> Array:
        return self._table(_EMBEDDING)

    def head(self) -> tuple[Array, Array]:
        """The last norm's gain, and the matrix after it."""
        matrix = self._table(_EMBEDDING if self.decoder.tied else _HEAD)
        return self.source("model.norm.weight", (self.decoder.width,)), matrix.T

    def _table(self, name: str) -> Array:
        return self.source(name, (self.decoder.vocabulary, self.decoder.width))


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
    return Weights(replace(decoder, tied=False), draw)


def stored(decoder: Decoder, paths: Sequence[Path]) -> Weights:
    """Raises CellError unless the files hold just the tensors that the architecture has."""
    headers, implied = _headers(paths), _shapes(decoder)

    def read(name: str, _: tuple[int, ...] = ()) -> Array:
        with safe_open(headers[name].path, "numpy") as file:
            return np.asarray(file.get_tensor(name), np.float32)

    # A tied head may be saved as a copy of the embedding table.
    has_copy = decoder.tied and _HEAD in headers
    if has_copy:
        implied[_HEAD] = implied[_EMBEDDING]
    for name, shape in implied.items():
        _require(name, shape, headers.get(name))
    if extra := sorted(n for n in headers.keys() - implied.keys() if not n.endswith(_DERIVED)):
        more = f" and {len(extra) - 1} more" if len(extra) > 1 else ""
        raise CellError(
            "failed",
            f"The safetensors files hold '{extra[0]}'{more}, which the model in config.json "
            "doesn't have. Give the config of these weights.",
        )
    if has_copy and not np.array_equal(read(_HEAD), read(_EMBEDDING), equal_nan=True):
        raise CellError(
            "failed",
            f"config.json ties the head to the embedding table, but '{_HEAD}' differs from that "
            "table. Set tie_word_embeddings to false.",
        )
    return Weights(decoder, read)


class _Header(NamedTuple):
    path: Path
    dtype: str
    shape: tuple[int, ...]


def _headers(paths: Sequence[Path]) -> dict[str, _Header]:
    headers: dict[str, _Header] = {}
    for path in paths:
        read_head(path)
        try:
            with safe_open(path, "numpy") as file:
                views = {name: file.get_slice(name) for name in list(file.keys())}
                own = {
                    name: _Header(path, view.get_dtype(), tuple(view.get_shape()))
                    for name, view in views.items()
                }
        except SafetensorError as error:
            raise CellError(
                "failed", f"{path.name} is truncated or corrupt ({error}). Download it again."
            ) from error
        for name in sorted(own.keys() & headers.keys()):
            raise CellError(
                "failed",
                f"Both {headers[name].path.name} and {path.name} hold '{name}'. "
                "Keep the files of only one model in the folder.",
            )
        headers |= own
    return headers


def _shapes(decoder: Decoder) -> dict[str, tuple[int, ...]]:
    """The shape of every tensor that the model reads, by name."""
    shapes = {}

    def note(name: str, shape: tuple[int, ...]) -> Array:
        shapes[name] = shape
        return np.empty(0)

    weights = Weights(decoder, note)
    weights.embedding()
    for index in range(decoder.layers):
        weights.layer(index)
    weights.head()
    return shapes


def _require(name: str, shape: tuple[int, ...], header: _Header | None) -> None:
    if header is None:
        raise CellError(
            "failed", f"The safetensors files have no '{name}'. Give every file of the float model."
        )
    if header.dtype not in _FLOATS:
        raise CellError(
            "unsupported",
            f"'{name}' is {header.dtype}, so the model is already quantized. Give the float model.",
        )
    if header.shape != shape:
        raise CellError(
            "failed",
            f"'{name}' has the shape {list(header.shape)}, but config.json implies "
            f"{list(shape)}. Give the config of these weights.",
        )
