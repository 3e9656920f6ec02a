"""The pieces that networks are made of. Weights are scaled to keep activations near 1."""

import math

from npubench.models.workloads.network import Network, Ref

_BIAS = 0.05


def conv(
    g: Network,
    x: Ref,
    filters: int,
    kernel: int | tuple[int, int] = 1,
    stride: int = 1,
    *,
    groups: int = 1,
    act: str | None = "Relu",
    padded: bool = True,
    gain: float = 1.0,
) -> Ref:
    """A convolution with its bias (a folded BatchNorm) and its activation."""
    window = (kernel, kernel) if isinstance(kernel, int) else kernel
    depth = x.channels // groups
    # An activation passes about half of the signal's power (He et al., 2015).
    deviation = gain * math.sqrt((2 if act else 1) / (depth * math.prod(window)))
    margins = [size - 1 if padded else 0 for size in window]
    y = g.op(
        "Conv",
        x,
        g.weight(filters, depth, *window, deviation=deviation),
        g.weight(filters, deviation=_BIAS),
        kernel_shape=window,
        strides=(stride, stride),
        pads=[margin // 2 for margin in margins] + [(margin + 1) // 2 for margin in margins],
        group=groups,
    )
    if act == "PRelu":
        return g.op(act, y, g.weight(filters, 1, 1, mean=0.2, deviation=0.02))
    if act == "LeakyRelu":
        return g.op(act, y, alpha=0.1)
    return g.op(act, y) if act else y


def depthwise(
    g: Network, x: Ref, kernel: int = 3, stride: int = 1, act: str | None = "Relu"
) -> Ref:
    return conv(g, x, x.channels, kernel, stride, groups=x.channels, act=act)


def halve(g: Network, x: Ref, kernel: int = 3) -> Ref:
    """Max pooling with stride 2. A last, partial window is kept, as Caffe keeps it."""
    extra = [(size - kernel) % 2 for size in x.shape[2:]]
    return g.op("MaxPool", x, kernel_shape=(kernel, kernel), strides=(2, 2), pads=[0, 0, *extra])


def smooth(g: Network, x: Ref, op_type: str) -> Ref:
    """3x3 pooling that keeps the size."""
    return g.op(op_type, x, kernel_shape=(3, 3), pads=(1, 1, 1, 1))


def concat(g: Network, *branches: Ref) -> Ref:
    return g.op("Concat", *branches, axis=1)


def fully_connected(g: Network, x: Ref, units: int, act: str | None = None) -> Ref:
    x = g.op("Flatten", x) if len(x.shape) > 2 else x
    weights = g.weight(units, x.channels, deviation=math.sqrt((2 if act else 1) / x.channels))
    y = g.op("Gemm", x, weights, g.weight(units, deviation=_BIAS), transB=1)
    return g.op(act, y) if act else y


def dense(g: Network, x: Ref, units: int) -> Ref:
    """A linear layer on the last axis, as transformers are exported: MatMul, then Add."""
    weights = g.weight(x.shape[-1], units, deviation=x.shape[-1] ** -0.5)
    return g.op("Add", g.op("MatMul", x, weights), g.weight(units, deviation=_BIAS))
