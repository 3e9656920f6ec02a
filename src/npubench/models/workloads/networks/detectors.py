"""Detectors, up to their heads. Decoding the boxes has no ONNX form."""

import numpy as np

from npubench.models.workloads.blocks import concat, conv, halve
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network, Ref
from npubench.models.workloads.networks.mobile import mobilenet_stages


def mobilenet_ssd(g: Network, batch: int) -> Draft:
    maps = mobilenet_stages(g, g.input("image", batch, 3, 300, 300))[1:]
    for filters in (512, 256, 256, 128):
        maps.append(conv(g, conv(g, maps[-1], filters // 2), filters, 3, 2))

    def head(values: int) -> Ref:
        levels = []
        for index, x in enumerate(maps):
            y = conv(g, x, (6 if index else 3) * values, act=None)
            levels.append(g.op("Flatten", g.op("Transpose", y, perm=(0, 2, 3, 1))))
        return concat(g, *levels)

    return g.finish(head(4), g.op("Softmax", g.reshape(head(21), batch, -1, 21), axis=2))


def retinaface(g: Network, batch: int) -> Draft:
    *finer, coarsest = mobilenet_stages(g, g.input("image", batch, 3, 320, 240), thinning=4)
    levels = [conv(g, coarsest, 64)]
    for x in reversed(finer):
        y = _upsample(g, levels[-1])
        if y.shape[3] > x.shape[3]:
            y = g.op("Slice", y, *(g.constant([value]) for value in (0, x.shape[3], 3)))
        levels.append(conv(g, g.op("Add", conv(g, x, 64), y), 64, 3, gain=0.7))
    outputs = []
    for x in levels:
        near = conv(g, x, 16, 3)
        branches = ((x, 32), (near, 16), (conv(g, near, 16, 3), 16))
        y = g.op("Relu", concat(g, *(conv(g, p, filters, 3, act=None) for p, filters in branches)))
        scores = conv(g, y, 4, act=None)
        faces = g.op("Softmax", g.reshape(scores, batch, 2, -1, scores.shape[3]), axis=1)
        outputs.append(g.reshape(faces, *scores.shape))
        outputs += [conv(g, y, values, act=None) for values in (8, 20)]
    return g.finish(*outputs)


def yolov3_tiny(g: Network, batch: int) -> Draft:
    def leaky(x: Ref, filters: int, kernel: int = 3) -> Ref:
        return conv(g, x, filters, kernel, act="LeakyRelu", gain=0.9)

    x = g.input("image", batch, 3, 416, 416)
    for filters in (16, 32, 64, 128):
        x = halve(g, leaky(x, filters), 2)
    fine = leaky(x, 256)
    x = g.op("MaxPool", leaky(halve(g, fine, 2), 512), kernel_shape=(2, 2), pads=(0, 0, 1, 1))
    coarse = leaky(leaky(x, 1024), 256, 1)
    fine = concat(g, _upsample(g, leaky(coarse, 128, 1)), fine)
    return g.finish(*(conv(g, y, 255, act=None) for y in (leaky(coarse, 512), leaky(fine, 256))))


def _upsample(g: Network, x: Ref) -> Ref:
    return g.op(
        "Resize",
        x,
        None,
        g.constant([1, 1, 2, 2], np.float32),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
