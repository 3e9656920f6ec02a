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

# From a cache's name, shape and type to the memory that holds it.
Allocate = Callable[[str, tuple[int, ...], str], Array]

EMBEDDING_FILE, START_FILE = "embedding.npy", "start.npz"
_LOCAL = "local_"


def reach(decoder: Decoder, index: int) -> str:
    """What starts the names of a layer's rotary tables and mask. It is empty without a window."""
    return _LOCAL if index in decoder.local_layers else ""


def reaches(decoder: Decoder) -> list[str]:
    return sorted({reach(decoder, index) for index in range(decoder.layers)})


def visible(queries: Array, keys: Array, window: int | None) -> Array:
    """For the positions of some queries and keys, whether each query attends to each key."""
    distance = queries[:, None] - keys
    return np.asarray((distance >= 0) & (distance < (window or np.inf)))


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

    @property
    def channel_ranges(self) -> Array:
        """Likewise, what the static form divides each channel by, to even out its keys."""
        scales = self.cache_scales
        if self.decoder.qk_norm:
            # The heads share the gain that takes these factors.
            scales = np.broadcast_to(scales.max(axis=1, keepdims=True), scales.shape)
        usual = np.median(scales, axis=(1, 2), keepdims=True)
        # A channel that calibration found quiet may not stay so.
        ranges = np.maximum(scales / usual, 0.25)
        ranges[1::2] = 1
        return np.asarray(ranges)

    @property
    def static_entries(self) -> Array:
        """The first token's keys and values, as the static form computes them."""
        return np.asarray(self.first_entries / self.channel_ranges)

    def rotary_tables(self) -> dict[str, Array]:
        """The static form's inputs by position. The last chunk may reach beyond the context."""
        tables, positions = {}, self.window.context + self.window.chunk
        for own in reaches(self.decoder):
            turns = angles(self.decoder, positions, local=bool(own))[:, None]
            tables[f"{own}cos"] = np.cos(np.concatenate([turns, turns], axis=2))
            tables[f"{own}sin"] = np.sin(np.concatenate([-turns, turns], axis=2))
        return tables

    @staticmethod
    def read(decoder: Decoder, window: Window, folder: Path) -> "Start":
        table = np.asarray(np.load(folder / EMBEDDING_FILE, mmap_mode="r"))
        with np.load(folder / START_FILE) as saved:
            return Start(decoder, window, table, **saved)


def own_memory(_: str, shape: tuple[int, ...], dtype: str) -> Array:
    return np.empty(shape, dtype)


class Generation(ABC):
    """`encodings` are those of the graphs' inputs and outputs, by name."""

    def __init__(
        self,
        start: Start,
        encodings: Mapping[str, Encoding],
        prefill: Step,
        decode: Step,
        allocate: Allocate = own_memory,
    ) -> None:
        self._start, self._encodings = start, encodings
        self._prefill, self._decode = prefill, decode
        # How many tokens the cache holds. Lowering it forgets the rest.
        self.length = 1
        decoder = start.decoder
        shape = 1, decoder.kv_heads, start.window.context, decoder.head_size
        names = cache_names(decoder, "past")
        self._cache = {name: allocate(name, shape, self._encoding(name).dtype) for name in names}
        self._begin()

    def prefill(self, tokens: Array) -> Array:
        """Read a prompt, and give the logits that follow it as the graph stores them."""
        chunk = self._start.window.chunk
        for first in range(0, len(tokens), chunk):
            logits = self._run(self._prefill, tokens[first : first + chunk], chunk, every=False)
        return np.asarray(logits[-1])

    def read(self, tokens: Array, step: Step | None = None) -> Array:
        """Read up to one chunk, and give the logits that follow each of its tokens.

        `step` runs the prefill graph somewhere else.
        """
        return self._run(step or self._prefill, tokens, self._start.window.chunk, every=True)

    def decode(self, token: int) -> Array:
        return np.asarray(self._run(self._decode, np.array([token]), 1, every=False)[0])

    def feed(self) -> Feed:
        """The inputs of one step of decoding."""
        return self._feed(np.zeros(1, int), 1, every=False) | self._cache

    def real(self, logits: Array) -> Array:
        return self._encoding("logits").decode(logits)

    def _encoding(self, name: str) -> Encoding:
        return self._encodings.get(name, FLOAT)

    @abstractmethod
    def _begin(self) -> None:
        """Fill the cache with the first token's entries. So no page is first touched in a run."""

    def _run(self, step: Step, tokens: Array, slots: int, *, every: bool) -> Array:
        """Add tokens to the cache. Without `every`, only the last one's logits are needed."""
        logits, *new = step(self._feed(tokens, slots, every=every) | self._cache)
        self._keep(new, len(tokens))
        self.length += len(tokens)
        return np.asarray(logits[0, : len(tokens)])

    @abstractmethod
    def _feed(self, tokens: Array, slots: int, *, every: bool) -> dict[str, Array]:
        """A graph's inputs, but for the cache."""

    @abstractmethod
    def _keep(self, new: Sequence[Array], count: int) -> None:
        """`new` is what the graph gave after its logits, for so many tokens."""


class Static(Generation):
    def _begin(self) -> None:
        start, encoding = self._start, self._encoding
        self._tables = {n: encoding(n).encode(t)[None] for n, t in start.rotary_tables().items()}
        # What each mask adds to a hidden score, and to any other.
        added = np.array([start.hidden_score, 0])
        self._added = {own: encoding(f"{own}mask").encode(added) for own in reaches(start.decoder)}
        entries = [
            _Entry(encoding(past), encoding(new), position, by_token(past, self._cache[past]))
            for position, (past, new) in enumerate(
                zip(self._cache, cache_names(start.decoder, "new"), strict=True)
            )
        ]
        for entry, first in zip(entries, start.static_entries, strict=True):
            entry.cache[:] = entry.past.encode(first)
        self._banks = list(map(_Bank, grouped(entries, lambda entry: entry.past.dtype)))

    def _feed(self, tokens: Array, slots: int, *, every: bool) -> dict[str, Array]:
        decoder, context, first = self._start.decoder, self._start.window.context, self.length
        embedded = self._start.embedding[np.resize(tokens, slots)]
        feed = {"embedded": self._encoding("embedded").encode(embedded[None])}
        feed |= {name: table[:, first : first + slots] for name, table in self._tables.items()}
        # An empty slot of the cache gets a position that lies in every query's future.
        queries, keys = np.arange(first, first + slots), np.arange(context)
        keys = np.concatenate([np.where(keys < first, keys, first + slots), queries])
        for own, (hidden, seen) in self._added.items():
            mask = np.where(visible(queries, keys, decoder.window if own else None), seen, hidden)
            feed[f"{own}mask"] = np.tile(mask, (1, 1, decoder.heads // decoder.kv_heads, 1))
        return feed

    def _keep(self, new: Sequence[Array], count: int) -> None:
        for bank in self._banks:
            bank.write(new, self.length, count)


def by_token(name: str, cache: Array) -> Array:
    """A view of a static cache by token, head and channel. Keys lie with their tokens last."""
    _, heads, context, size = cache.shape
    if name.startswith("past_key"):
        return np.moveaxis(cache.reshape(heads, size, context), 2, 0)
    return np.moveaxis(cache.reshape(heads, context, size), 1, 0)


class _Entry(NamedTuple):
    """One layer's keys, or its values."""

    # A graph gives its new entries on another scale than it takes the old ones on.
    past: Encoding
    new: Encoding
    position: int
    cache: Array


def rescaling(new: Encoding, past: Encoding) -> tuple[float, float]:
    """The factor and the offset that turn a new entry into what the cache holds."""
    factor = (new.scale or 1) / (past.scale or 1)
    return factor, past.zero - new.zero * factor


class _Bank:
    """Entries of one type, so that a few calls convert all layers'."""

    def __init__(self, entries: Sequence[_Entry]) -> None:
        self._entries = entries
        by_layer = np.array([rescaling(entry.new, entry.past) for entry in entries], np.float32)
        self._factors, self._offsets = by_layer.T[..., None, None, None]

    def write(self, outputs: Sequence[Array], first: int, count: int) -> None:
        new = np.concatenate([outputs[entry.position] for entry in self._entries])[:, :count]
        new, past = new * self._factors + self._offsets, self._entries[0].past
        if not past.is_float:
            limits = np.iinfo(past.dtype)
            new = np.rint(new).clip(limits.min, limits.max)
        for entry, own in zip(self._entries, new.astype(past.dtype), strict=True):
            entry.cache[first : first + count] = own


class Fused(Generation):
    def _begin(self) -> None:
        start = self._start
        for cache, first, scales in zip(
            self._cache.values(), start.first_entries, start.cache_scales, strict=True
        ):
            cache[0] = (np.rint(first / scales) if cache.dtype == np.int8 else first)[:, None]

    def _feed(self, tokens: Array, slots: int, *, every: bool) -> dict[str, Array]:
        length = self.length + len(tokens)
        return {
            "embedded": self._start.embedding[tokens][None],
            "last_position": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
            "wanted": np.arange(0 if every else len(tokens) - 1, len(tokens)),
        }

    def _keep(self, new: Sequence[Array], count: int) -> None:
        # A step that writes in place gives only the logits.
        self._cache.update(zip(self._cache, new, strict=False))
