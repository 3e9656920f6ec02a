"""Export three trained classifiers for default_gate.py, with samples to calibrate and to test on.

python benchmarks/classifier_files.py FOLDER

It downloads 0.8 GB, and needs `pip install torch transformers onnx scikit-image`.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import skimage
import torch
import transformers

CALIBRATION, TEST, TOKENS = 32, 128, 32
# Those that ship inside scikit-image.
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry")
# Model-written. Each sentence joins a subject to an opinion.
SUBJECTS = (
    *("The new film by Greta Gerwig", "Our hotel in Lisbon", "The keynote from Microsoft"),
    *("This biography of Marie Curie", "The night train to Vienna", "The second album by Coldplay"),
    *("Dinner at the Savoy in London", "The museum in Nairobi", "Sunday's match against Arsenal"),
    *("The report from the United Nations", "A week in Japan", "The French translation"),
    *("The latest phone from Samsung", "Hamlet at the Globe", "The ferry from Dover", "The sequel"),
)
OPINIONS = (
    *("was a delight from start to finish.", "was dull, and far too long.", "was fine, I suppose."),
    *("is not as bad as people say.", "left me cold.", "had good moments, but never came to life."),
    *("was worth the wait.", "costs more than it did last year.", "deserves every prize."),
    "started badly and ended well.",
)


def crops(rng: np.random.Generator) -> dict[str, np.ndarray]:
    images = []
    for name in rng.choice(PHOTOS, CALIBRATION + TEST):
        photo = getattr(skimage.data, name)()
        side = int(min(photo.shape[:2]) * rng.uniform(0.5, 1))
        top, left = (rng.integers(size - side + 1) for size in photo.shape[:2])
        images.append(skimage.transform.resize(photo[top:, left:][:side, :side], (224, 224)))
    normalized = (np.array(images) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"pixel_values": normalized.transpose(0, 3, 1, 2).astype(np.float32)}


def sentences(rng: np.random.Generator, repo: str) -> dict[str, np.ndarray]:
    texts = rng.permutation(list(map(" ".join, itertools.product(SUBJECTS, OPINIONS)))).tolist()
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    found = tokenizer(texts, padding="max_length", max_length=TOKENS, return_tensors="np")
    return {name: found[name] for name in ("input_ids", "attention_mask")}


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).logits


def export(folder: Path, task: str, repo: str) -> None:
    rng, name = np.random.default_rng(0), repo.split("/")[1]
    arrays = crops(rng) if task == "ImageClassification" else sentences(rng, repo)
    np.savez(folder / f"{name}-calibration.npz", **{k: a[:CALIBRATION] for k, a in arrays.items()})
    np.savez(folder / f"{name}-test.npz", **{k: a[CALIBRATION:] for k, a in arrays.items()})
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(repo)
    torch.onnx.export(
        Logits(model).eval(),
        tuple(torch.from_numpy(array[:1]) for array in arrays.values()),
        folder / f"{name}.onnx",
        input_names=list(arrays),
        output_names=["logits"],
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    export(target, "ImageClassification", "microsoft/resnet-50")
    export(target, "TokenClassification", "dslim/bert-base-NER")
    sentiment = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    export(target, "SequenceClassification", sentiment)
