"""The decoder in plain numpy, with no cache. It gives the right answers."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npubench.models.decoder import sizes
from npubench.models.decoder.generation import visible
from npubench.models.decoder.rotary import angles
from npubench.models.decoder.weights import Layer, Weights
from npubench.models.runtime import Array
from npubench.specs import Decoder

# From the names of the matrices that share an input, and that input, to their joined outputs.
Product = Callable[[tuple[str, ...], Array], Array]
# Attention takes this many queries at a time, so that its memory grows only with the context.
_QUERIES = 256
_GELU_SLOPE = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class Extremes:
    # Each layer's keys and values for the first token, by head.
    first_entries: Array
    # The largest magnitude that each of those channels has, or has at any other position.
    peaks: Array
    # The most that two of a layer's attention scores differ.
    score_span: float


@dataclass(frozen=True)
class LayerPass:
    # By passage, and then by token.
    output: Array
    # By passage, head and token.
    keys: Array
    values: Array
    score_span: float


def forward(weights: Weights, tokens: Array, wanted: Array | slice = slice(None)) -> Array:
    """The logits that follow each of the `wanted` tokens."""
    return _logits(weights, _last(_passes(weights, tokens[None]))[0, wanted])


def last_logits(weights: Weights, texts: Sequence[Array]) -> Array:
    """Those that follow each of several texts, for one reading of the weights."""
    lengths = np.array([len(tokens) for tokens in texts])
    x = _last(_passes(weights, np.stack([np.resize(tokens, lengths.max()) for tokens in texts])))
    return _logits(weights, x[np.arange(len(texts)), lengths - 1])


def extremes(weights: Weights, passages: Array) -> Extremes:
    """Each passage starts with the model's first token."""
    entries, peaks, span = [], [], 0.0
    for done in _passes(weights, passages):
        k, v, span = done.keys, done.values, max(span, done.score_span)
        entries += [k[0, :, 0].copy(), v[0, :, 0].copy()]
        turning = np.hypot(*np.split(k, 2, axis=-1)).max(axis=(0, 2))
        peaks += [np.tile(turning, 2), abs(v).max(axis=(0, 2))]
    return Extremes(np.stack(entries), np.stack(peaks), span)


def _passes(weights: Weights, passages: Array) -> Iterator[LayerPass]:
    x = weights.embedding()[passages]
    for index in range(weights.decoder.layers):
        yield (done := through_layer(weights.decoder, index, weights.layer(index), x))
        x = done.output


def _last(passes: Iterator[LayerPass]) -> Array:
    return collections.deque(passes, maxlen=1)[0].output


def _logits(weights: Weights, x: Array) -> Array:
    gain, matrix = weights.head()
    return _capped(norm(weights.decoder, x, gain) @ matrix, weights.decoder.logit_cap)


def through_layer(
    decoder: Decoder, index: int, layer: Layer, x: Array, product: Product | None = None
) -> LayerPass:
    """`x` is by passage and token. `product` takes the place of the layer's own matrices."""
    multiply = product or functools.partial(exact_product, layer)

    def linear(x: Array, *names: str) -> list[Array]:
        ends = np.cumsum([sizes.products(decoder)[name][1] for name in names])
        parts = zip(names, np.split(multiply(names, x), ends[:-1], axis=-1), strict=True)
        return [y + layer[f"{n}_bias"] if n in decoder.biased else y for n, y in parts]

    def added(name: str, inputs: Array) -> Array:
        (y,) = linear(inputs, name)
        return norm(decoder, y, layer[f"{name}_norm"]) if decoder.post_norms else y

    is_local = index in decoder.local_layers
    turns = angles(decoder, x.shape[1], local=is_local)
    cos, sin = np.cos(turns).astype(np.float32), np.sin(turns).astype(np.float32)
    qkv = zip("qkv", linear(norm(decoder, x, layer["attention_norm"]), *"qkv"), strict=True)
    q, k, v = (_heads(decoder, layer, name, y) for name, y in qkv)
    q, k = _rotated(q, cos, sin), _rotated(k, cos, sin)
    mixed, span = _attention(decoder, q, k, v, decoder.window if is_local else None)
    x = x + added("o", mixed)
    gate, up = linear(norm(decoder, x, layer["mlp_norm"]), "gate", "up")
    return LayerPass(x + added("down", _gated(decoder, gate, up)), k, v, span)


def exact_product(layer: Layer, names: tuple[str, ...], x: Array) -> Array:
    # As one product, where numpy would make one for each passage.
    rows = x.reshape(-1, x.shape[-1])
    return np.hstack([rows @ layer[name] for name in names]).reshape(*x.shape[:-1], -1)


def norm(decoder: Decoder, x: Array, gain: Array) -> Array:
    mean_square = np.mean(x * x, axis=-1, keepdims=True)
    return np.asarray(x / np.sqrt(mean_square + decoder.norm_eps) * gain)


def _attention(
    decoder: Decoder, q: Array, k: Array, v: Array, window: int | None
) -> tuple[Array, float]:
    """The mixed values by passage and token, and the most that two scores differ."""
    passages, heads, length, size = q.shape
    mixed, span = np.empty((passages, length, heads, size), np.float32), 0.0
    q = q / np.float32(math.sqrt(size))
    for first in range(0, length, _QUERIES):
        end = min(first + _QUERIES, length)
        is_seen = visible(np.arange(first, end), np.arange(end), window)
        mask = np.where(is_seen, np.float32(0), np.float32(-np.inf))
        for passage, head in np.ndindex(passages, heads):
            shared = head * decoder.kv_heads // heads
            scores = q[passage, head, first:end] @ k[passage, shared, :end].T
            scores = _capped(scores, decoder.score_cap)
            span = max(span, float(np.ptp(scores)))
            scores += mask
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            total = shares.sum(axis=1, keepdims=True)
            mixed[passage, first:end, head] = shares @ v[passage, shared, :end] / total
    return mixed.reshape(passages, length, -1), span


def _gated(decoder: Decoder, gate: Array, up: Array) -> Array:
    """Either activation is the gate times (1 + tanh) / 2. In place, as these arrays are large."""
    y = gate * (_GELU_SLOPE * (1 + 0.044715 * gate * gate) if decoder.gelu else 0.5)
    np.tanh(y, out=y)
    y += 1
    for factor in (gate, up, np.float32(0.5)):
        y *= factor
    return y


def _capped(x: Array, cap: float | None) -> Array:
    return np.tanh(x / cap) * cap if cap else x


def _heads(decoder: Decoder, layer: Layer, name: str, y: Array) -> Array:
    heads = y.reshape(*y.shape[:2], -1, decoder.head_size).swapaxes(1, 2)
    return norm(decoder, heads, layer[f"{name}_norm"]) if f"{name}_norm" in layer else heads


def _rotated(x: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
