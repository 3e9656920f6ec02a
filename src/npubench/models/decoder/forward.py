"""The decoder in plain numpy, with no cache. It gives the right answers."""

import math
from dataclasses import dataclass

import numpy as np

from npubench.models.decoder.rotary import angles
from npubench.models.decoder.weights import Layer, Weights
from npubench.models.runtime import Array
from npubench.specs import Decoder


@dataclass(frozen=True)
class Pass:
    # By token.
    logits: Array
    # Each layer's keys and values for the first token, by head.
    first_entries: Array
    # The largest magnitude that each of those channels has, or has at any other position.
    peaks: Array
    # The most that two of a layer's attention scores differ.
    score_span: float


def forward(weights: Weights, tokens: Array) -> Pass:
    decoder, x = weights.decoder, weights.embedding()[tokens]
    turns = angles(decoder, len(tokens))
    cos, sin = np.cos(turns).astype(np.float32), np.sin(turns).astype(np.float32)
    future = np.triu(np.full((len(tokens),) * 2, -np.inf, np.float32), 1)
    entries, peaks, span = [], [], 0.0
    for layer in map(weights.layer, range(decoder.layers)):
        normed = _norm(decoder, x, layer["attention_norm"])
        q, k, v = (_heads(decoder, layer, name, normed) for name in "qkv")
        q, k = _rotated(q, cos, sin), _rotated(k, cos, sin)
        entries += [k[:, 0], v[:, 0]]
        peaks += [np.tile(np.hypot(*np.split(k, 2, axis=-1)).max(axis=1), 2), abs(v).max(axis=1)]
        mixed = []
        for head, query in enumerate(q):
            shared = head * decoder.kv_heads // decoder.heads
            scores = query @ k[shared].T / np.float32(math.sqrt(decoder.head_size))
            span = max(span, float(np.ptp(scores)))
            scores += future
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            mixed.append(shares @ v[shared] / shares.sum(axis=1, keepdims=True))
        x = x + _linear(layer, "o", np.concatenate(mixed, axis=1))
        normed = _norm(decoder, x, layer["mlp_norm"])
        gate = _linear(layer, "gate", normed)
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        x = x + _linear(layer, "down", silu * _linear(layer, "up", normed))
    gain, head_matrix = weights.head()
    return Pass(_norm(decoder, x, gain) @ head_matrix, np.stack(entries), np.stack(peaks), span)


def _linear(layer: Layer, name: str, x: Array) -> Array:
    return np.asarray(x @ layer[name] + layer.get(f"{name}_bias", 0))


def _norm(decoder: Decoder, x: Array, gain: Array) -> Array:
    mean_square = np.mean(x * x, axis=-1, keepdims=True)
    return np.asarray(x / np.sqrt(mean_square + decoder.norm_eps) * gain)


def _heads(decoder: Decoder, layer: Layer, name: str, x: Array) -> Array:
    heads = _linear(layer, name, x).reshape(len(x), -1, decoder.head_size).swapaxes(0, 1)
    return _norm(decoder, heads, layer[f"{name}_norm"]) if f"{name}_norm" in layer else heads


def _rotated(x: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
