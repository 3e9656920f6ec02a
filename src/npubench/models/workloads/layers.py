"""Single layers and transformer blocks, with their sizes as parameters."""

import numpy as np

from npubench.models.workloads import blocks
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network, Ref


def linear(g: Network, batch: int, m: int, n: int, k: int) -> Draft:
    return g.finish(blocks.dense(g, g.input("x", batch, m, k), n))


def conv(
    g: Network,
    batch: int,
    height: int,
    width: int,
    channels: int,
    filters: int,
    kernel: int,
    stride: int,
    groups: int,
) -> Draft:
    x = g.input("x", batch, channels, height, width)
    # A height of 1 makes it the one-dimensional convolution of audio models.
    window = (1 if height == 1 else kernel, kernel)
    return g.finish(blocks.conv(g, x, filters, window, stride, groups=groups, act=None))


def attention(g: Network, batch: int, tokens: int, width: int, heads: int) -> Draft:
    return g.finish(_self_attention(g, g.input("x", batch, tokens, width), heads))


def transformer_block(
    g: Network, batch: int, tokens: int, width: int, heads: int, hidden: int
) -> Draft:
    x = g.input("x", batch, tokens, width)
    x = g.op("Add", x, _self_attention(g, _normalize(g, x), heads))
    y = g.op("Gelu", blocks.dense(g, _normalize(g, x), hidden))
    return g.finish(g.op("Add", x, blocks.dense(g, y, width)))


def _self_attention(g: Network, x: Ref, heads: int) -> Ref:
    batch, tokens, width = x.shape

    def split(y: Ref, *order: int) -> Ref:
        return g.op("Transpose", g.reshape(y, batch, tokens, heads, width // heads), perm=order)

    scale = g.constant((width // heads) ** -0.5, np.float32)
    query = split(g.op("Mul", blocks.dense(g, x, width), scale), 0, 2, 1, 3)
    key = split(blocks.dense(g, x, width), 0, 2, 3, 1)
    value = split(blocks.dense(g, x, width), 0, 2, 1, 3)
    mixed = g.op("MatMul", g.op("Softmax", g.op("MatMul", query, key), axis=-1), value)
    joined = g.reshape(g.op("Transpose", mixed, perm=(0, 2, 1, 3)), *x.shape)
    return blocks.dense(g, joined, width)


def _normalize(g: Network, x: Ref) -> Ref:
    scale = g.weight(x.shape[-1], mean=1.0, deviation=0.1)
    return g.op("LayerNormalization", x, scale, g.weight(x.shape[-1], deviation=0.05))
