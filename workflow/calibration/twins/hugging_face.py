"""Networks from the transformers package, built from their configurations with no download."""

from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from calibration.twins.images import SCALINGS
from calibration.twins.twin import Twin, corners, normalized


def network(model: str, settings: dict[str, Any]) -> Any:
    kind = getattr(transformers, model)
    return kind(kind.config_class(**settings))


def image(model: str, size: int = 224, scaling: str = "per_channel", **settings: Any) -> Twin:
    net = network(model, settings)
    return Twin([net], lambda x: net(SCALINGS[scaling](x))[0], image=torch.rand(1, 3, size, size))


def _text_inputs(length: int) -> dict[str, Tensor]:
    mask = (torch.arange(length) < length // 2).float().unsqueeze(0)
    return {"tokens": torch.randint(1000, (1, length), dtype=torch.int32), "mask": mask}


def _additive(mask: Tensor) -> Tensor:
    return ((1 - mask) * -10)[:, None, None]


def text(model: str, **settings: Any) -> Twin:
    """Scores for each of 384 tokens."""
    net = network(model, settings)
    return Twin([net], lambda tokens, mask: net(tokens, _additive(mask))[0], **_text_inputs(384))


def masked_word(model: str, **settings: Any) -> Twin:
    return best_word(network(model, {"tie_word_embeddings": False, **settings}))


def best_word(net: Any) -> Twin:
    """Scores the whole vocabulary at each of 384 tokens, and then picks one token's best word."""

    def forward(tokens: Tensor, mask: Tensor, index: Tensor) -> Tensor:
        return net(tokens, _additive(mask))[0][0].index_select(0, index).argmax(-1).int()

    return Twin([net], forward, **_text_inputs(384), index=torch.ones(1, dtype=torch.int32))


def sentence(**settings: Any) -> Twin:
    return pooled(network("BertModel", settings))


def pooled(net: Any) -> Twin:
    def forward(tokens: Tensor, mask: Tensor) -> Tensor:
        counted = mask.unsqueeze(-1)
        total = (net(tokens, _additive(mask))[0] * counted).sum(1)
        return functional.normalize(total / counted.sum(1))

    return Twin([net], forward, **_text_inputs(128))


def siglip_image() -> Twin:
    net = network("SiglipVisionModel", {})
    return Twin(
        [net], lambda x: functional.normalize(net(x * 2 - 1)[1]), image=torch.rand(1, 3, 224, 224)
    )


def siglip_text() -> Twin:
    """The real vocabulary is eight times as large, but a run reads only 64 of its rows."""
    net, mask = network("SiglipTextModel", {}), torch.zeros(1, 1, 64, 64)
    tokens = _text_inputs(64)["tokens"]
    return Twin([net], lambda given: functional.normalize(net(given, mask)[1]), tokens=tokens)


def trocr_encoder() -> Twin:
    """A small DeiT, and the keys and values for six layers of the decoder."""
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
    net = network("DeiTModel", {"image_size": 384, **sizes})
    caches = [torch.nn.Linear(384, 256) for _ in range(12)]

    def forward(x: Tensor) -> list[Tensor]:
        hidden = net(x * 2 - 1)[0]
        return [cache(hidden).reshape(1, -1, 8, 32).transpose(1, 2) for cache in caches]

    return Twin([net, *caches], forward, image=torch.rand(1, 3, 384, 384))


def detr(model: str, depths: list[int], **settings: Any) -> Twin:
    backbone = transformers.ResNetConfig(depths=depths, out_features=["stage4"])
    net = network(model, {"backbone_config": backbone, "num_labels": 91, **settings})

    def forward(x: Tensor) -> list[Tensor]:
        logits, boxes = net(normalized(x))[:2]
        best, labels = logits.softmax(-1)[..., :-1].max(-1)
        return [corners(boxes) * 640, best, labels.int()]

    return Twin([net], forward, image=torch.rand(1, 3, 640, 640))


def video_mae() -> Twin:
    net = network("VideoMAEForVideoClassification", {"num_labels": 400})
    return Twin(
        [net],
        lambda clip: net(normalized(clip).transpose(1, 2))[0].softmax(1),
        video=torch.rand(1, 3, 16, 224, 224),
    )
