"""A decoder's weights, a layer at a time: from safetensors files, or from a seed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that most checkpoints hold.
import numpy as np
from safetensors import SafetensorError, safe_open

from npubench.errors import CellError
from npubench.models.decoder import sizes
from npubench.models.decoder.config import FLOAT_TYPES
from npubench.models.formats import read_head
from npubench.models.runtime import Array
from npubench.specs import Decoder

# From a tensor's name in the checkpoint, and its shape there, to its values in float32.
Source = Callable[[str, tuple[int, ...]], Array]
# The matrices of `sizes.products`, with their inputs first; any biases, as in `q_bias`; and the
# gains of the norms. For writing a graph, a matrix may be a `Rounded` one.
Layer = Mapping[str, Any]

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
# Older checkpoints store this table, which follows from the config.
_DERIVED = "rotary_emb.inv_freq"
# From our names to the checkpoint's.
_TWO_NORMS = {"attention_norm": "input", "mlp_norm": "post_attention"}
_FOUR_NORMS = {
    "attention_norm": "input",
    "o_norm": "post_attention",
    "mlp_norm": "pre_feedforward",
    "down_norm": "post_feedforward",
}
# From the checkpoint's names to the matrices that each holds.
_MATRICES: dict[str, tuple[str, ...]] = {f"self_attn.{name}": (name,) for name in "qkvo"}
_MATRICES |= {f"mlp.{name}": (name,) for name in ("gate", "up", "down")}
_PHI_MATRICES = {
    "self_attn.qkv": ("q", "k", "v"),
    "self_attn.o": ("o",),
    "mlp.gate_up": ("gate", "up"),
    "mlp.down": ("down",),
}


@dataclass(frozen=True)
class Weights:
    decoder: Decoder
    source: Source

    def layer(self, index: int) -> Layer:
        """What sets a family apart is folded into the weights, where that is possible."""
        decoder, stem = self.decoder, f"model.layers.{index}"
        tensors = {
            name: self._gain(f"{stem}.{own}_layernorm", decoder.width)
            for name, own in (_FOUR_NORMS if decoder.post_norms else _TWO_NORMS).items()
        }
        shapes = sizes.products(decoder)
        for own, names in (_PHI_MATRICES if decoder.family == "phi3" else _MATRICES).items():
            ends = np.cumsum([shapes[name][1] for name in names]).tolist()
            matrix = self.source(f"{stem}.{own}_proj.weight", (ends[-1], shapes[names[0]][0]))
            tensors |= zip(names, np.split(matrix.T, ends[:-1], axis=1), strict=True)
            if names[0] in decoder.biased:
                tensors[f"{names[0]}_bias"] = self.source(f"{stem}.{own}_proj.bias", (ends[-1],))
        for name in ("q_norm", "k_norm") if decoder.qk_norm else ():
            tensors[name] = self._gain(f"{stem}.self_attn.{name}", decoder.head_size)
        return _with_plain_attention(decoder, tensors)

    def embedding(self) -> Array:
        table = self._table(_EMBEDDING)
        if self.decoder.family.startswith("gemma"):
            table *= math.sqrt(self.decoder.width)
        return table

    def head(self) -> tuple[Array, Array]:
        """The last norm's gain, and the matrix after it."""
        matrix = self._table(_EMBEDDING if self.decoder.tied else _HEAD)
        return self._gain("model.norm", self.decoder.width), matrix.T

    def _gain(self, name: str, size: int) -> Array:
        # Gemma stores the difference from one.
        return self.source(f"{name}.weight", (size,)) + self.decoder.family.startswith("gemma")

    def _table(self, name: str) -> Array:
        return self.source(name, (self.decoder.vocabulary, self.decoder.width))


def scaled_heads(layer: Layer, name: str, factors: Array) -> Layer:
    """The layer with its queries, keys or values multiplied, by head and channel.

    After a norm, all heads must have the same factors.
    """
    if (norm := f"{name}_norm") in layer:
        return {**layer, norm: layer[norm] * factors[0]}
    own = (key for key in (name, f"{name}_bias") if key in layer)
    return {**layer, **{key: layer[key] * factors.ravel() for key in own}}


def _with_plain_attention(decoder: Decoder, layer: Layer) -> Layer:
    """Each value is then paired with the one half a head away, and scores have the usual scale."""
    size, rotated = decoder.head_size, decoder.rotary_size or decoder.head_size
    if (rotated, decoder.rope_gain, decoder.query_scalar or size) == (size, 1, size):
        return layer
    gains = np.where(np.arange(size) < rotated, decoder.rope_gain, 1).astype(np.float32)
    order = np.hstack([half.reshape(2, -1) for half in np.split(np.arange(size), [rotated])])
    for name, heads, factor in (
        ("q", decoder.heads, math.sqrt(size / (decoder.query_scalar or size))),
        ("k", decoder.kv_heads, 1),
    ):
        layer = scaled_heads(layer, name, np.tile(gains * factor, (heads, 1)))
        # Only Phi rotates a part, and it has neither biases nor norms here.
        columns = (size * np.arange(heads)[:, None] + order.ravel()).ravel()
        layer = {**layer, name: layer[name][:, columns]}
    return layer


def seeded(decoder: Decoder, seed: int) -> Weights:
    """Each tensor has its own random stream, so it can be drawn at any time."""

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        values = np.random.default_rng([seed, *name.encode()]).standard_normal(shape, np.float32)
        if len(shape) == 1:
            is_gain = name.endswith("norm.weight") and not decoder.family.startswith("gemma")
            return values / 10 + np.float32(is_gain)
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
        # With no rows, a matrix costs nothing to scale or to reorder.
        return np.zeros((shape[0], 0) if shape[1:] else shape, np.float32)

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
    if header.dtype not in FLOAT_TYPES:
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
