"""Classifiers and segmenters from torchvision and timm."""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from calibration.twins.twin import Twin, normalized

SCALINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "per_channel": normalized,
    "symmetric": lambda image: image * 2 - 1,
    "none": lambda image: image,
}


def _classifier(net: nn.Module, size: int, scaling: str) -> Twin:
    return Twin([net], lambda x: net(SCALINGS[scaling](x)), image=torch.rand(1, 3, size, size))


def from_torchvision(
    model: str, size: int = 224, scaling: str = "per_channel", **settings: Any
) -> Twin:
    return _classifier(torchvision.models.get_model(model, **settings), size, scaling)


def from_timm(model: str, size: int = 224, scaling: str = "per_channel", **settings: Any) -> Twin:
    return _classifier(timm.create_model(model, **settings), size, scaling)


def nasnet() -> Twin:
    """Qualcomm's form slices and rolls where timm's pools a single pixel and crops."""
    net = timm.create_model("nasnetalarge")
    for layer in net.modules():
        if isinstance(layer, nn.AvgPool2d) and layer.kernel_size == 1:
            layer.forward = lambda x: x[:, :, ::2, ::2]
        elif isinstance(layer, nn.ZeroPad2d):
            layer.forward = lambda x: x.roll((-1, -1), (2, 3))
    return _classifier(net, 331, "symmetric")


def half_resnet() -> Twin:
    """ResNet-18 at half of its width, but for the last block."""
    block = torchvision.models.resnet.BasicBlock
    widths = (32, 32, 32, 64, 64, 128, 128, 256, 512)
    blocks = [
        block(given, made, step, None if given == made else nn.Conv2d(given, made, 1, step))
        for (given, made), step in zip(pairwise(widths), (1, 1, 2, 1, 2, 1, 2, 1), strict=True)
    ]
    stem = nn.Conv2d(3, 32, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    net = nn.Sequential(*stem, *blocks, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(512, 265))
    return Twin([net], lambda x: net(x * 255), image=torch.rand(1, 3, 128, 128))


def yamnet() -> Twin:
    net = timm.create_model("mobilenetv1_100", in_chans=1, num_classes=521, act_layer="relu")
    return Twin([net], net, audio=torch.rand(1, 1, 96, 64))


def video(model: str) -> Twin:
    net = torchvision.models.get_model(model)

    def forward(clip: Tensor) -> Tensor:
        x = net.layer4(net.layer3(net.layer2(net.layer1(net.stem(normalized(clip))))))
        return net.fc(x.flatten(2).mean(2)).softmax(1)

    return Twin([net], forward, video=torch.rand(1, 3, 16, 112, 112))


def fcn() -> Twin:
    net = torchvision.models.get_model("fcn_resnet50", weights_backbone=None)
    return Twin(
        [net],
        lambda x: net(normalized(x))["out"].argmax(1).byte(),
        image=torch.rand(1, 3, 520, 520),
    )


def unet() -> Twin:
    def pair(given: int, width: int) -> nn.Module:
        first, second = nn.Conv2d(given, width, 3, 1, 1), nn.Conv2d(width, width, 3, 1, 1)
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    widths = (64, 128, 256, 512)
    down = [pair(given, width) for given, width in zip((3, *widths), (*widths, 1024), strict=True)]
    grow = [nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1]]
    up, head = [pair(2 * width, width) for width in widths[::-1]], nn.Conv2d(64, 2, 1)

    def forward(x: Tensor) -> Tensor:
        skips = []
        for stage in down[:-1]:
            skips.append(stage(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = down[-1](x)
        for larger, stage in zip(grow, up, strict=True):
            x = stage(torch.cat([skips.pop(), larger(x)], 1))
        return head(x)

    return Twin([*down, *grow, *up, head], forward, image=torch.rand(1, 3, 640, 1280))


def swin(model: str) -> Twin:
    net = torchvision.models.get_model(model)
    for layer in net.modules():
        if hasattr(layer, "shift_size"):
            layer.forward = functools.partial(_window_attention, layer)
    return _classifier(net, 224, "per_channel")


def _window_attention(layer: Any, x: Tensor) -> Tensor:
    """In four dimensions, as Qualcomm's form has it. torchvision's has six, which the NPU lacks."""
    side, width, heads = int(x.shape[1]), int(x.shape[3]), layer.num_heads
    window = layer.window_size[0]
    across, tokens = side // window, window * window
    shift = layer.shift_size[0] if across > 1 else 0
    if shift:
        x = x.roll((-shift, -shift), (1, 2))
    x = x.reshape(across, window, across, -1).transpose(1, 2).reshape(-1, tokens, width)
    query, key, value = (
        _in_pieces(x, weight, bias).reshape(-1, tokens, heads, width // heads).transpose(1, 2)
        for weight, bias in zip(layer.qkv.weight.chunk(3), layer.qkv.bias.chunk(3), strict=True)
    )
    scores = (query * (width // heads) ** -0.5) @ key.transpose(2, 3)
    scores = scores + layer.get_relative_position_bias()
    if shift:
        mask = -100.0 * (torch.arange(across**2 * tokens**2) % 11 == 0).reshape(1, -1, 1, tokens**2)
        scores = (scores.reshape(1, -1, heads, tokens**2) + mask).reshape(-1, heads, tokens, tokens)
    x = layer.proj((scores.softmax(-1) @ value).transpose(1, 2).reshape(-1, tokens, width))
    x = x.reshape(across, across, window, -1).transpose(1, 2).reshape(1, side, side, width)
    return x.roll((shift, shift), (1, 2)) if shift else x


def _in_pieces(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer. Qualcomm's form splits one of over 512 channels along both of its axes."""
    if weight.shape[0] <= 512:
        return functional.linear(x, weight, bias)
    left, right = x.chunk(2, -1)
    halves = [
        left @ rows.chunk(2, 1)[0].T + right @ rows.chunk(2, 1)[1].T + offset
        for rows, offset in zip(weight.chunk(2), bias.chunk(2), strict=True)
    ]
    return torch.cat(halves, -1)
