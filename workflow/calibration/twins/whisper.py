"""Whisper in Qualcomm's form: attention one head at a time, and 1x1 convolutions as its layers."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from calibration.twins.twin import Twin

_HEAD, _FRAMES, _CONTEXT, _VOCABULARY = 64, 1500, 200, 51865


class _Heads(nn.Module):
    """A projection for each head. Its input is 1 x width x 1 x tokens."""

    def __init__(self, width: int, *, keys: bool = False) -> None:
        super().__init__()
        heads = range(width // _HEAD)
        self.convs = nn.ModuleList(nn.Conv2d(width, _HEAD, 1, bias=not keys) for _ in heads)
        self._order = (0, 2, 1, 3) if keys else (0, 2, 3, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [conv(x).permute(self._order) for conv in self.convs]


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Conv2d(width, width, 1)
        self.queries, self.keys, self.values = (
            _Heads(width),
            _Heads(width, keys=True),
            _Heads(width),
        )

    def start(self, x: Tensor) -> Tensor:
        return self.norm(x).permute(0, 3, 1, 2)

    def forward(
        self,
        x: Tensor,
        keys: Iterable[Tensor],
        values: Iterable[Tensor],
        mask: Tensor | None = None,
    ) -> Tensor:
        scores = [query @ key for query, key in zip(self.queries(x), keys, strict=True)]
        shares = [(one if mask is None else one + mask).softmax(-1) for one in scores]
        heads = [share @ value for share, value in zip(shares, values, strict=True)]
        return self.out(torch.cat(heads, -1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide, narrow = nn.Conv2d(width, 4 * width, 1), nn.Conv2d(4 * width, width, 1)
        self.norm, self.body = nn.LayerNorm(width), nn.Sequential(wide, nn.GELU(), narrow)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(self.norm(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def encoder(width: int, layers: int) -> Twin:
    """Its outputs are the keys and values for each layer of the decoder."""
    first, second = (nn.Conv2d(n, width, (1, 3), step, (0, 1)) for n, step in ((80, 1), (width, 2)))
    blocks = [nn.ModuleList([_Attention(width), _FeedForward(width)]) for _ in range(layers)]
    caches = [_Heads(width, keys=keys) for _ in range(layers) for keys in (True, False)]
    norm, positions = nn.LayerNorm(width), torch.randn(_FRAMES, width)

    def forward(features: Tensor) -> list[Tensor]:
        x = functional.gelu(second(functional.gelu(first(features.unsqueeze(2)))))
        x = x.permute(0, 2, 3, 1) + positions
        for attention, feed_forward in blocks:
            start = attention.start(x)
            x = feed_forward(x + attention(start, attention.keys(start), attention.values(start)))
        x = norm(x).permute(0, 3, 1, 2)
        return [torch.cat(heads(x)) for heads in caches]

    features = torch.randn(1, 80, 2 * _FRAMES)
    return Twin([first, second, norm, *blocks, *caches], forward, features=features)


def decoder(width: int, layers: int) -> Twin:
    """One step, which takes its caches and gives them back one token on."""
    tokens, positions = nn.Embedding(_VOCABULARY, width), nn.Embedding(448, width)
    norm, head = nn.LayerNorm(width), nn.Conv2d(width, _VOCABULARY, 1, bias=False)
    blocks = [
        nn.ModuleList([_Attention(width), _Attention(width), _FeedForward(width)])
        for _ in range(layers)
    ]

    def forward(token: Tensor, position: Tensor, mask: Tensor, *caches: Tensor) -> list[Tensor]:
        x, kept = tokens(token).unsqueeze(0) + positions(position), []
        split = (cache.split(1) for cache in caches)
        for own, across, feed_forward in blocks:
            start = own.start(x)
            keys = [torch.cat(pair, 3) for pair in zip(next(split), own.keys(start), strict=True)]
            values = [torch.cat(p, 2) for p in zip(next(split), own.values(start), strict=True)]
            kept += [torch.cat(keys)[..., 1:], torch.cat(values)[:, :, 1:]]
            x = x + own(start, keys, values, mask)
            x = feed_forward(x + across(across.start(x), next(split), next(split)))
        return [head(norm(x).permute(0, 3, 1, 2)), *kept]

    shapes = [shape for n in (_CONTEXT - 1, _FRAMES) for shape in ((_HEAD, n), (n, _HEAD))]
    caches = {
        f"cache_{index}": torch.randn(width // _HEAD, 1, *shape)
        for index, shape in enumerate(shapes * layers)
    }
    return Twin(
        [tokens, positions, norm, head, *blocks],
        forward,
        token=torch.ones(1, 1, dtype=torch.int32),
        position=torch.ones(1, dtype=torch.int32),
        mask=-torch.rand(1, 1, 1, _CONTEXT),
        **caches,
    )
