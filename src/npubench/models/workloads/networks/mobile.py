"""Classifiers made for phones."""

import numpy as np

from npubench.models.workloads.blocks import concat, conv, depthwise, fully_connected, halve
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network, Ref

# MobileNetV1's filters and strides. Its stages end at 1/8, 1/16 and 1/32 of the input's size.
_MOBILENET_STAGES = (
    [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1)],
    [(512, 2), *[(512, 1)] * 5],
    [(1024, 2), (1024, 1)],
)


def squeezenet_v1_1(g: Network, batch: int) -> Draft:
    x = conv(g, g.input("image", batch, 3, 227, 227), 64, 3, 2, padded=False)
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = halve(g, x)
        for width in stage:
            x = conv(g, x, width)
            x = concat(g, conv(g, x, 4 * width), conv(g, x, 4 * width, 3))
    return g.finish(g.op("GlobalAveragePool", conv(g, x, 1000)))


def mobilenet_v1(g: Network, batch: int) -> Draft:
    return _classify(g, mobilenet_stages(g, g.input("image", batch, 3, 224, 224))[-1])


def mobilenet_stages(g: Network, image: Ref, thinning: int = 1) -> list[Ref]:
    """The output of each of MobileNetV1's stages, with 1/`thinning` of its channels."""
    x, outputs = conv(g, image, 32 // thinning, 3, 2), []
    for stage in _MOBILENET_STAGES:
        for filters, stride in stage:
            x = conv(g, depthwise(g, x, stride=stride), filters // thinning)
        outputs.append(x)
    return outputs


def mobilenet_v2(g: Network, batch: int) -> Draft:
    """The Caffe port, which strides later than the paper's network and so does more work."""
    x = conv(g, g.input("image", batch, 3, 224, 224), 32, 3, 2)
    x = _bottleneck(g, x, 32, 16, 1, "Relu")
    stages = ((24, 2, 2), (32, 2, 3), (64, 1, 4), (96, 2, 3), (160, 2, 3), (320, 1, 1))
    for filters, stride, count in stages:
        for index in range(count):
            x = _bottleneck(g, x, 6 * x.channels, filters, 1 if index else stride, "Relu")
    return _classify(g, conv(g, x, 1280))


def mobilenet_v3(g: Network, batch: int) -> Draft:
    x = conv(g, g.input("image", batch, 3, 224, 224), 16, 3, 2, act="HardSwish")
    x = _project(g, x, depthwise(g, x), 16)
    # Kernel, inner width, filters, stride, and the width of the squeeze-and-excite gate.
    early = [(3, 64, 24, 2, 0), (3, 72, 24, 1, 0), (5, 72, 40, 2, 24), *[(5, 120, 40, 1, 32)] * 2]
    late = [(3, 240, 80, 2, 0), (3, 200, 80, 1, 0), *[(3, 184, 80, 1, 0)] * 2]
    late += [(3, 480, 112, 1, 120), (3, 672, 112, 1, 168), (5, 672, 160, 2, 168)]
    late += [(5, 960, 160, 1, 240)] * 2
    # HardSwish and the gate each halve a small signal.
    for act, gain, layers in (("Relu", 1.0, early), ("HardSwish", 1.2, late)):
        for kernel, inner, filters, stride, gate in layers:
            y = depthwise(g, conv(g, x, inner, act=act, gain=gain), kernel, stride, act)
            if gate:
                z = conv(g, conv(g, g.op("GlobalAveragePool", y), gate), inner, act=None)
                y = g.op("Mul", y, g.op("HardSigmoid", z, alpha=1 / 6))
            x = _project(g, x, y, filters, gain * (1.5 if gate else 1))
    x = g.op("GlobalAveragePool", conv(g, x, 960, act="HardSwish"))
    return g.finish(g.op("Flatten", conv(g, conv(g, x, 1280, act="HardSwish"), 1000, act=None)))


def shufflenet_v2(g: Network, batch: int) -> Draft:
    x = halve(g, conv(g, g.input("image", batch, 3, 224, 224), 24, 3, 2))
    for half, count in ((58, 4), (116, 8), (232, 4)):
        for index in range(count):
            if index:
                kept, y = g.results("Split", x, outputs=2, axis=1, num_outputs=2)
            else:
                kept, y = conv(g, depthwise(g, x, stride=2, act=None), half), x
            y = depthwise(g, conv(g, y, half), stride=1 if index else 2, act=None)
            x = concat(g, kept, conv(g, y, half))
            pairs = g.reshape(x, batch, 2, half, *x.shape[2:])
            x = g.reshape(g.op("Transpose", pairs, perm=(0, 2, 1, 3, 4)), *x.shape)
    return _classify(g, conv(g, x, 1024))


def mobilefacenet(g: Network, batch: int) -> Draft:
    x = g.op("Sub", g.input("image", batch, 3, 112, 112), g.constant(0.5, np.float32))
    x = conv(g, g.op("Mul", x, g.constant(0.9, np.float32)), 64, 3, 2, act="PRelu")
    x = depthwise(g, x, act="PRelu")
    for first, filters, count in ((128, 64, 4), (256, 128, 6), (512, 128, 2)):
        x = _bottleneck(g, x, first, filters, 2, "PRelu")
        for _ in range(count):
            x = _bottleneck(g, x, 2 * filters, filters, 1, "PRelu")
    x = conv(g, conv(g, x, 512, act="PRelu"), 512, 7, groups=512, act=None, padded=False)
    return g.finish(fully_connected(g, x, 128))


def _bottleneck(g: Network, x: Ref, inner: int, filters: int, stride: int, act: str) -> Ref:
    return _project(g, x, depthwise(g, conv(g, x, inner, act=act), 3, stride, act), filters)


def _project(g: Network, x: Ref, y: Ref, filters: int, gain: float = 1.0) -> Ref:
    """End a block that took `x` to `y`, with a shortcut where the shapes allow one."""
    if (filters, *y.shape[2:]) != x.shape[1:]:
        return conv(g, y, filters, act=None, gain=gain)
    # A full-strength branch would double the signal's power at every shortcut.
    return g.op("Add", x, conv(g, y, filters, act=None, gain=gain / 2))


def _classify(g: Network, x: Ref) -> Draft:
    return g.finish(conv(g, g.op("GlobalAveragePool", x), 1000, act=None))
