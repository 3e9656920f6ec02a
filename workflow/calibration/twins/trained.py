"""Trained networks with the inputs and first output that Qualcomm gives them, and real samples."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps
from torch import Tensor

from calibration.twins import hugging_face
from calibration.twins.twin import Twin, corners, normalized

Samples = list[dict[str, Tensor]]


def from_timm(data: Path, repository: str) -> tuple[Twin, Samples]:
    net = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    return Twin([net], lambda x: net(normalized(x))), _photos(data, 224)


def classifier(data: Path, repository: str) -> tuple[Twin, Samples]:
    net = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return Twin([net], lambda x: net(x * 2 - 1)[0]), _photos(data, 224)


def detr(data: Path, repository: str, size: int) -> tuple[Twin, Samples]:
    net = transformers.DetrForObjectDetection.from_pretrained(repository)
    return Twin([net], lambda x: corners(net(normalized(x))[1]) * size), _photos(data, size)


def sentence(data: Path, repository: str) -> tuple[Twin, Samples]:
    net = transformers.AutoModel.from_pretrained(repository)
    return hugging_face.pooled(net), _texts(data, _tokenizer(repository), 128)


def masked_word(data: Path, repository: str) -> tuple[Twin, Samples]:
    net = transformers.AutoModelForMaskedLM.from_pretrained(repository)
    tokenizer, index = _tokenizer(repository), torch.tensor([3], dtype=torch.int32)
    samples = [sample | {"index": index} for sample in _texts(data, tokenizer, 32)]
    for sample in samples:
        sample["tokens"][0, index] = tokenizer.mask_token_id
    return hugging_face.best_word(net), samples


def _photos(data: Path, size: int) -> Samples:
    files = sorted((data / "photos").iterdir())
    photos = (ImageOps.fit(Image.open(file).convert("RGB"), (size, size)) for file in files)
    return [{"image": torch.tensor(np.array(p)).permute(2, 0, 1)[None] / 255} for p in photos]


def _tokenizer(repository: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(repository)


def _texts(data: Path, tokenizer: Any, length: int) -> Samples:
    lines = (data / "sentences.txt").read_text(encoding="utf-8").splitlines()
    every = tokenizer(
        lines, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
    )
    pairs = zip(every["input_ids"].int(), every["attention_mask"].float(), strict=True)
    return [{"tokens": tokens[None], "mask": mask[None]} for tokens, mask in pairs]
