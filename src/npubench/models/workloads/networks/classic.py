"""The large ImageNet classifiers."""

from collections.abc import Callable

from npubench.models.workloads.blocks import concat, conv, fully_connected, halve, smooth
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network, Ref


def vgg16(g: Network, batch: int) -> Draft:
    x = g.input("image", batch, 3, 224, 224)
    for filters, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            x = conv(g, x, filters, 3)
        x = halve(g, x, 2)
    x = fully_connected(g, fully_connected(g, x, 4096, "Relu"), 4096, "Relu")
    return g.finish(fully_connected(g, x, 1000))


def resnet18(g: Network, batch: int) -> Draft:
    """As in Tengine, the first block has a projection too."""

    def branch(x: Ref, width: int, stride: int) -> Ref:
        return conv(g, conv(g, x, width, 3, stride), width, 3, act=None, gain=0.7)

    return _resnet(g, batch, (2, 2, 2, 2), branch)


def resnet50(g: Network, batch: int) -> Draft:
    """Version 1, which strides in the first convolution of a block."""

    def branch(x: Ref, width: int, stride: int) -> Ref:
        return conv(
            g, conv(g, conv(g, x, width, 1, stride), width, 3), 4 * width, act=None, gain=0.7
        )

    return _resnet(g, batch, (3, 4, 6, 3), branch)


def googlenet(g: Network, batch: int) -> Draft:
    x = halve(g, conv(g, g.input("image", batch, 3, 224, 224), 64, 7, 2))
    x = g.op("LRN", conv(g, conv(g, g.op("LRN", x, size=5), 64), 192, 3), size=5)
    stages = (
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    )
    for stage in stages:
        x = halve(g, x)
        for ones, to_threes, threes, to_fives, fives, pooled in stage:
            x = concat(
                g,
                conv(g, x, ones),
                conv(g, conv(g, x, to_threes), threes, 3),
                conv(g, conv(g, x, to_fives), fives, 5),
                conv(g, smooth(g, x, "MaxPool"), pooled, gain=0.6),
            )
    return _classify(g, x)


def inception_v3(g: Network, batch: int) -> Draft:
    def tower(x: Ref, *layers: tuple[int, int | tuple[int, int]]) -> Ref:
        for filters, kernel in layers:
            x = conv(g, x, filters, kernel)
        return x

    def shrink(x: Ref, filters: int) -> Ref:
        return conv(g, x, filters, 3, 2, padded=False)

    def pooled(x: Ref, filters: int, op_type: str = "AveragePool") -> Ref:
        return conv(g, smooth(g, x, op_type), filters)

    x = conv(g, shrink(g.input("image", batch, 3, 299, 299), 32), 32, 3, padded=False)
    x = halve(g, conv(g, conv(g, halve(g, conv(g, x, 64, 3)), 80), 192, 3, padded=False))
    for width in (32, 64, 64):
        fives, threes = tower(x, (48, 1), (64, 5)), tower(x, (64, 1), (96, 3), (96, 3))
        x = concat(g, conv(g, x, 64), fives, threes, pooled(x, width))
    x = concat(g, shrink(x, 384), shrink(tower(x, (64, 1), (96, 3)), 96), halve(g, x))
    row, column = (1, 7), (7, 1)
    for width in (128, 160, 160, 192):
        once = tower(x, (width, 1), (width, row), (192, column))
        twice = tower(x, (width, 1), (width, column), (width, row), (width, column), (192, row))
        x = concat(g, conv(g, x, 192), once, twice, pooled(x, 192))
    sevens = tower(x, (192, 1), (192, row), (192, column))
    x = concat(g, shrink(conv(g, x, 192), 320), shrink(sevens, 192), halve(g, x))
    for op_type in ("AveragePool", "MaxPool"):
        stems = (conv(g, x, 384), tower(x, (448, 1), (384, 3)))
        forks = [conv(g, stem, 384, kernel) for stem in stems for kernel in ((1, 3), (3, 1))]
        x = concat(g, conv(g, x, 320), *forks, pooled(x, 192, op_type))
    return _classify(g, x)


def _resnet(
    g: Network, batch: int, counts: tuple[int, ...], branch: Callable[[Ref, int, int], Ref]
) -> Draft:
    x = halve(g, conv(g, g.input("image", batch, 3, 224, 224), 64, 7, 2))
    for width, stride, count in zip((64, 128, 256, 512), (1, 2, 2, 2), counts, strict=True):
        for index in range(count):
            y = branch(x, width, 1 if index else stride)
            shortcut = x if index else conv(g, x, y.channels, 1, stride, act=None)
            x = g.op("Relu", g.op("Add", shortcut, y))
    return _classify(g, x)


def _classify(g: Network, x: Ref) -> Draft:
    return g.finish(fully_connected(g, g.op("GlobalAveragePool", x), 1000))
