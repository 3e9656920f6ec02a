"""Turn one text, image or sound into a model's inputs, by its processor or a user's function."""

import json
import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from npubench import tasks
from npubench.errors import CellError
from npubench.models import runtime, user_code
from npubench.models.runtime import Array
from npubench.specs import Processor
from npubench.worker import pulse
from npubench.worker.raw import media
from npubench.worker.raw.items import IMAGE, PAIR, SOUND, TEXT, Item
from npubench.worker.raw.libraries import SAFELY, transformers

Shapes = Mapping[str, tuple[int, ...]]

# Without data, and at most. A length is rounded up to the NPU's tile.
_USUAL_TOKENS, _MOST_TOKENS, _TILE = 128, 512, 32
_USUAL_S, _MOST_S = 3, 30
# So many samples decide the size where the processor's own depends on the sample.
_FOR_SIZES = 16


@dataclass
class Prepared:
    # Each has a batch of one, or none.
    arrays: dict[str, Array]
    # What scoring or showing it needs beside the model's answer, as JSON values.
    notes: dict[str, Any] = field(default_factory=dict)


class Preparer(ABC):
    def __init__(self, processor: Processor) -> None:
        self.processor = processor

    @abstractmethod
    def __call__(self, item: Item, shapes: Shapes) -> Prepared:
        """In its natural size if there are no `shapes`. Raises UnreadableError."""

    def shapes(self, items: Sequence[Item]) -> Shapes:
        """The median for each input, with a batch of one."""
        spread = items[:: math.ceil(len(items) / _FOR_SIZES)]
        seen = [prepared.arrays for _, prepared in self.readable(spread, {})]
        if not seen:
            raise CellError("failed", "None of the files can be decoded.")
        return {
            name: tuple(
                map(statistics.median_low, zip(*(s[name].shape for s in seen), strict=True))
            )
            for name in seen[0]
        }

    def readable(self, items: Sequence[Item], shapes: Shapes) -> Iterator[tuple[Item, Prepared]]:
        for item in pulse.each(items):
            try:
                yield item, self(item, shapes)
            except media.UnreadableError:
                continue

    def key(self) -> dict[str, Any]:
        """What the model's outputs mean, for worker/accuracy/tasks.py."""
        if (folder := self.processor.model) is None or not self.processor.task:
            return {}
        config, modes = _load("AutoConfig", folder), _settings(folder / "1_Pooling/config.json")
        chosen = (name for name, is_on in modes.items() if "pooling_mode" in name and is_on)
        usual = "cls" if self.processor.medium == IMAGE else "mean"
        return {
            "labels": config.id2label or {},
            "multi_label": config.problem_type == "multi_label_classification",
            "pooling": modes.get("pooling_mode") or next(chosen, usual),
        }


def preparer(processor: Processor) -> Preparer:
    if processor.function:
        return _Function(processor)
    kinds: dict[str, Callable[[Processor], Preparer]] = {
        TEXT: _Texts,
        PAIR: _Texts,
        IMAGE: _Images,
        SOUND: _Sounds,
    }
    return kinds[processor.medium](processor)


class _Function(Preparer):
    def __init__(self, processor: Processor) -> None:
        assert processor.function
        super().__init__(processor)
        self._function, self._call = processor.function, user_code.load(processor.function)

    def __call__(self, item: Item, shapes: Shapes) -> Prepared:
        given: Sequence[object] = item.text, item.pair
        notes = {}
        if item.file and self.processor.medium == IMAGE:
            given = [picture := media.image(item.file)]
            notes["picture"] = media.thumbnail(picture)
        elif item.file:
            given = media.sound(item.file)
        with user_code.blaming(self._function, is_private=True):
            made = self._call(*given[: self.processor.arguments])
            named = made if isinstance(made, Mapping) else {"": made}
            return Prepared({name: np.asarray(array) for name, array in named.items()}, notes)


def _load(kind: str, folder: Path | None) -> Any:
    with runtime.failing_as("unsupported", "The model's processor can't be loaded: {cause}."):
        return getattr(transformers(), kind).from_pretrained(folder, **SAFELY)


def _settings(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}


class _Texts(Preparer):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._tokenizer = tokenizer = _load("AutoTokenizer", self.processor.folder)
        # With none of its files there, transformers makes a tokenizer that knows no word.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise CellError("unsupported", "The repository has no tokenizer.")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def __call__(self, item: Item, shapes: Shapes) -> Prepared:
        needed = self._length(item)
        length = next((shape[-1] for shape in shapes.values()), needed)
        encoded = self._tokenizer(
            [item.text],
            [item.pair] if item.pair else None,
            padding="max_length",
            truncation=True,
            max_length=length,
            return_token_type_ids="token_type_ids" in shapes or None,
        )
        arrays = {name: np.array(values, np.int64) for name, values in encoded.items()}
        if "position_ids" in shapes:
            arrays["position_ids"] = np.arange(length)[np.newaxis]
        notes: dict[str, Any] = {"cut": needed > length}
        if self.processor.task in (tasks.ENTITIES, tasks.SPANS):
            # Each token of the last text: its position, its word, and where it is in that text.
            places = zip(
                encoded.sequence_ids(), encoded.word_ids(), encoded[0].offsets, strict=True
            )
            notes["tokens"] = [
                (position, word, *offsets)
                for position, (sequence, word, offsets) in enumerate(places)
                if sequence == bool(item.pair)
            ]
        return Prepared(arrays, notes)

    def shapes(self, items: Sequence[Item]) -> Shapes:
        longest = max(map(self._length, pulse.each(items)), default=_USUAL_TOKENS)
        folder = self.processor.folder
        assert folder
        limits = (
            self._tokenizer.model_max_length,
            _settings(folder / "config.json").get("max_position_embeddings"),
            _settings(folder / "sentence_bert_config.json").get("max_seq_length"),
        )
        most = min([_MOST_TOKENS, *(int(limit) for limit in limits if limit and limit > 0)])
        length = min(_TILE * math.ceil(longest / _TILE), most)
        return dict.fromkeys(self._tokenizer(["a"]), (1, length))

    def _length(self, item: Item) -> int:
        return len(self._tokenizer(item.text, item.pair or None)["input_ids"])


class _Images(Preparer):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._processor = _load("AutoImageProcessor", self.processor.folder)

    def __call__(self, item: Item, shapes: Shapes) -> Prepared:
        picture = media.image(item.file) if item.file else Image.new("RGB", (640, 480))
        pixels = np.asarray(self._processor([picture])["pixel_values"][0])
        shape = next((shape for shape in shapes.values() if len(shape) == 4), (1, *pixels.shape))
        channels_last = shape[1] != len(pixels) == shape[3]
        height, width = shape[1:3] if channels_last else shape[2:]
        if resized := pixels.shape[1:] != (height, width):
            # This commutes with the processor's normalisation, so it suits any processor.
            planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
            pixels = np.stack(
                [np.asarray(p.resize((width, height), Image.Resampling.BILINEAR)) for p in planes]
            )
        arrays = {"pixel_values": np.moveaxis(pixels, 0, -1) if channels_last else pixels}
        if "pixel_mask" in shapes:
            arrays["pixel_mask"] = np.ones(shapes["pixel_mask"][1:], np.int64)
        notes = {"picture": media.thumbnail(picture), "resized": resized}
        return Prepared({name: array[np.newaxis] for name, array in arrays.items()}, notes)

    def shapes(self, items: Sequence[Item]) -> Shapes:
        return super().shapes(items or [Item("")])


class _Sounds(Preparer):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._extractor = _load("AutoFeatureExtractor", self.processor.folder)
        self._rate = int(self._extractor.sampling_rate)

    def __call__(self, item: Item, shapes: Shapes) -> Prepared:
        assert item.file
        wave, _ = media.sound(item.file, self._rate)
        shape = shapes.get(self._extractor.model_input_names[0], ())
        if len(shape) != 2:
            return Prepared(self._extracted(wave))
        # A model of the waveform itself. The normalisation must not count the padding.
        how = {"padding": "max_length", "truncation": True, "return_attention_mask": True}
        arrays = self._extracted(wave, max_length=shape[1], **how)
        return Prepared(arrays, {"cut": len(wave) > shape[1]})

    def shapes(self, items: Sequence[Item]) -> Shapes:
        seconds = []
        for file in pulse.each(item.file for item in items if item.file):
            try:
                wave, rate = media.sound(file)
            except media.UnreadableError:
                continue
            seconds.append(math.ceil(len(wave) / rate))
        silence = np.zeros(self._rate * min(max(seconds, default=_USUAL_S), _MOST_S), np.float32)
        return {name: array.shape for name, array in self._extracted(silence).items()}

    def key(self) -> dict[str, Any]:
        if self.processor.task != tasks.SPEECH:
            return super().key()
        tokenizer = _load("AutoTokenizer", self.processor.folder)
        space, silent = (
            getattr(tokenizer, "word_delimiter_token", " "),
            tokenizer.all_special_tokens,
        )
        spelled = {
            number: " "
            if token == space
            else ""
            if token in silent
            else token.replace("\u2581", " ")
            for token, number in tokenizer.get_vocab().items()
        }
        return {"labels": spelled}

    def _extracted(self, wave: Array, **how: object) -> dict[str, Array]:
        made = self._extractor([wave], sampling_rate=self._rate, return_tensors="np", **how)
        return dict(made)
