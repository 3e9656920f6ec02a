"""The generation loop: it keeps the cache, and feeds a decoder's graphs. It needs no graph code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npubench.grouping import grouped
from npubench.models.decoder.rotary import angles
from npubench.models.decoder.sizes import Window
from npubench.models.runtime import Array, Feed
from npubench.models.tflite.encoding import FLOAT, Encoding
from npubench.specs import Decoder

# One run of a graph.
Step = Callable[[Feed], Sequence[Array]]

EMBEDDING_FILE, START_FILE = "embedding.npy", "start.npz"


def cache_names(decoder: Decoder, side: str) -> list[str]:
    """Each layer's keys and values. `side` is `past` or `new`."""
    return [f"{side}_{kind}.{i}" for i in range(decoder.layers) for kind in ("key", "value")]


@dataclass(frozen=True)
class Start:
    """What a generation starts from.

    Every text begins with the same token, whose keys and values are computed ahead in float. A
    first token's activations are a thousand times the others', and would spoil every scale.
    """

    decoder: Decoder
    window: Window
    embedding: Array
    # In the order of `cache_names`, and then by head.
    first_entries: Array
    # Likewise, each channel's scale in the fused form's 8-bit cache.
    cache_scales: Array
    # What the mask adds to the score of a hidden token. A lower value would waste bits.
    hidden_score: float

    @staticmethod
    def read(decoder: Decoder, window: Window, folder: Path) -> "Start":
        table = np.asarray(np.load(folder / EMBEDDING_FILE, mmap_mode="r"))
        with np.load(folder / START_FILE) as saved:
            return Start(decoder, window, table, **saved)


class Generation(ABC):
    """`encodings` are those of the graphs' inputs and outputs, by name."""

    def __init__(
        self, start: Start, encodings: Mapping[str, Encoding], prefill: Step, decode: Step
    ) -> None:
        self._start, self._encodings = start, encodings
        self._prefill, self._decode = prefill, decode
        # How many tokens the cache holds. Lowering it forgets the rest.
        self.length = 1

    def prefill(self, tokens: Array) -> Array:
        """Read a prompt, and give the logits that follow it as the graph stores them."""
        chunk = self._start.window.chunk
        for first in range(0, len(tokens), chunk):
            logits = self._run(self._prefill, tokens[first : first + chunk], chunk, every=False)
        return np.asarray(logits[-1])

    def read(self, tokens: Array) -> Array:
        """Read up to one chunk, and give the logits that follow each of its tokens."""
        return self._run(self._prefill, tokens, self._start.window.chunk, every=True)

    def decode(self, token: int) -> Array:
        return np.asarray(self._run(self._decode, np.array([token]), 1, every=False)[0])

    def real(self, logits: Array) -> Array:
        return self._encoding("logits").decode(logits)

    def _encoding(self, name: str) -> Encoding:
        return self._encodings.get(name, FLOAT)

    @abstractmethod
    def _run(self, step: Step, tokens: Array, slots: int, *, every: bool) -> Array:
        """Add tokens to the cache. Without `every`, only the last one's logits are needed."""


class Static(Generation):
    def __init__(
        self, start: Start, encodings: Mapping[str, Encoding], prefill: Step, decode: Step
    ) -> None:
        super().__init__(start, encodings, prefill, decode)
        decoder, context = start.decoder, start.window.context
        turns = angles(decoder, context + start.window.chunk)[:, None]
        self._cos = self._encoding("cos").encode(np.cos(np.concatenate([turns, turns], axis=2)))
        self._sin = self._encoding("sin").encode(np.sin(np.concatenate([-turns, turns], axis=2)))
        self._hidden, self._seen = self._encoding("mask").encode(np.array([start.hidden_score, 0]))
        pasts, news = (cache_names(decoder, side) for side in ("past", "new"))
        entries = [
            _Entry(past, position, self._encoding(past), self._encoding(new), first)
            for position, (past, new, first) in enumerate(
                zip(pasts, news, start.first_entries, strict=True)
            )
        ]
        alike = grouped(entries, lambda entry: (entry.is_key, entry.past.dtype))
        self._banks = [_Bank(own, context) for own in alike]
        self._cache = {name: array for bank in self._banks for name, array in bank.inputs.items()}

    def _run(self, step: Step, tokens: Array, slots: int, *, every: bool) -> Array:
        decoder, context = self._start.decoder, self._start.window.context
        first, count = self.length, len(tokens)
        mask = np.full((slots, context + slots), self._hidden)
        mask[:, :first] = self._seen
        mask[:, context:][np.tri(slots, dtype=bool)] = self._seen
        embedded = self._start.embedding[np.resize(tokens, slots)]
        logits, *new = step(
            {
                "embedded": self._encoding("embedded").encode(embedded[None]),
                "cos": self._cos[None, first : first + slots],
                "sin": self._sin[None, first : first + slots],
                "mask": np.tile(mask, (1, 1, decoder.heads // decoder.kv_heads, 1)),
                **self._cache,
            }
        )
        for bank in self._banks:
            bank.write(new, first, count)
        self.length += count
        return np.asarray(logits[0, :count])


class _Entry(NamedTuple):
    """One layer's keys, or its values."""

    name: str
    position: int
    # A graph gives its new entries on another scale than it takes the old ones on.
    past: Encoding
    new: Encoding
    first: Array

    @property
    def is_key(self) -> bool:
        return self.name.startswith("past_key")


class _Bank:
    """Entries of one kind and type in one array, so that a few calls convert all layers'."""

    def __init__(self, entries: Sequence[_Entry], context: int) -> None:
        self._entries, is_key = entries, entries[0].is_key
        firsts = np.stack([entry.past.encode(entry.first) for entry in entries])
        # Keys have their tokens last, as the product with the queries wants them.
        stored = np.stack([firsts] * context, axis=3 if is_key else 2)
        self.inputs = {entry.name: own[None] for entry, own in zip(entries, stored, strict=True)}
        self._by_token = np.moveaxis(stored, 3 if is_key else 2, 1)
        factors = [(entry.new.scale or 1) / (entry.past.scale or 1) for entry in entries]
        offsets = [
            entry.past.zero - entry.new.zero * f for entry, f in zip(entries, factors, strict=True)
        ]
        by_layer = np.array([factors, offsets], np.float32)
        self._factors, self._offsets = by_layer[..., None, None, None]

    def write(self, outputs: Sequence[Array], first: int, count: int) -> None:
        new = np.concatenate([outputs[entry.position] for entry in self._entries])[:, :count]
        new = new * self._factors + self._offsets
        if not self._entries[0].past.is_float:
            limits = np.iinfo(self._by_token.dtype)
            new = np.rint(new).clip(limits.min, limits.max)
        self._by_token[:, first : first + count] = new


class Fused(Generation):
    def __init__(
        self, start: Start, encodings: Mapping[str, Encoding], prefill: Step, decode: Step
    ) -> None:
        super().__init__(start, encodings, prefill, decode)
        names, firsts = cache_names(start.decoder, "past"), start.first_entries
        if self._encoding(names[0]).dtype == "int8":
            firsts = np.rint(firsts / start.cache_scales).astype(np.int8)
        # Filled, since the pages of np.zeros would first be touched in a timed run.
        stored = firsts[:, None, :, None].repeat(start.window.context, axis=3)
        self._cache = dict(zip(names, stored, strict=True))

    def _run(self, step: Step, tokens: Array, slots: int, *, every: bool) -> Array:
        self.length += len(tokens)
        logits, *new = step(
            {
                "embedded": self._start.embedding[tokens][None],
                "last_position": np.array([self.length - 1], np.int32),
                "length": np.array(self.length, np.int32),
                "wanted": np.arange(0 if every else len(tokens) - 1, len(tokens)),
                **self._cache,
            }
        )
        # A step that writes in place gives only the logits.
        self._cache.update(zip(self._cache, new, strict=False))
        return np.asarray(logits[0])
