"""Networks that denoise an image, or enlarge it four times.

SRGAN's predictions are 2 to 3 times off, perhaps because its twin differs from Qualcomm's graph.
"""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from calibration.twins.twin import Twin


def _conv(given: int, made: int, kernel: int = 3) -> nn.Module:
    return nn.Conv2d(given, made, kernel, padding=kernel // 2)


def _chain(widths: Sequence[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    """Convolutions with an activation between each two."""
    pairs = ((_conv(given, made), activation()) for given, made in itertools.pairwise(widths))
    return nn.Sequential(*itertools.chain(*pairs))[:-1]


def _enlarging(layers: list[nn.Module], forward: Callable[[Tensor], Tensor]) -> Twin:
    return Twin(layers, forward, image=torch.rand(1, 3, 128, 128))


def dncnn() -> Twin:
    noise = _chain([1, *[64] * 16, 1], nn.ReLU)
    return Twin([noise], lambda x: (x - noise(x)).clamp(0, 1), image=torch.rand(1, 1, 256, 256))


def quicksrnet(width: int, layers: int, anchored: bool = False) -> Twin:
    body, anchor = _chain([3, *[width] * layers, 48], lambda: nn.Hardtanh(0, 1)), _conv(3, 48, 1)

    def forward(x: Tensor) -> Tensor:
        return functional.pixel_shuffle(
            (body(x) + anchor(x) if anchored else body(x)).clamp(0, 1), 4
        )

    return _enlarging([body, anchor], forward)


def compact_esrgan() -> Twin:
    body = _chain([3, *[64] * 33, 48], lambda: nn.PReLU(64))
    return _enlarging(
        [body], lambda x: functional.pixel_shuffle(body(x), 4) + functional.interpolate(x, None, 4)
    )


def srgan() -> Twin:
    first, middle = nn.Sequential(_conv(3, 64, 9), nn.PReLU()), _conv(64, 64)
    blocks = [_chain([64, 64, 64], nn.PReLU) for _ in range(16)]
    larger = (nn.Sequential(_conv(64, 256), nn.PixelShuffle(2), nn.PReLU()) for _ in range(2))
    last = nn.Sequential(*larger, _conv(64, 3, 9))

    def forward(image: Tensor) -> Tensor:
        x = start = first(image)
        for block in blocks:
            x = x + block(x)
        return last(start + middle(x)).clamp(0, 1)

    return _enlarging([first, middle, last, *blocks], forward)


def esrgan() -> Twin:
    def dense_block() -> nn.ModuleList:
        return nn.ModuleList([*(_conv(64 + 32 * n, 32) for n in range(4)), _conv(192, 64)])

    first, middle, last = _conv(3, 64), _conv(64, 64), _chain([64, 64, 3], nn.LeakyReLU)
    groups = [nn.ModuleList(dense_block() for _ in range(3)) for _ in range(23)]
    larger = [_conv(64, 64), _conv(64, 64)]

    def forward(image: Tensor) -> Tensor:
        x = start = first(image)
        for group in groups:
            before = x
            for block in group:
                seen = [x]
                for conv in block[:-1]:
                    seen.append(functional.leaky_relu(conv(torch.cat(seen, 1)), 0.2))
                x = x + 0.2 * block[-1](torch.cat(seen, 1))
            x = before + 0.2 * x
        x = start + middle(x)
        for conv in larger:
            x = functional.leaky_relu(conv(functional.interpolate(x, None, 2)), 0.2)
        return last(x).clamp(0, 1)

    return _enlarging([first, middle, last, *groups, *larger], forward)
