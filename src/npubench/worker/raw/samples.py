"""Divide raw data into calibration, search and final test, and prepare one batch at a time."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from npubench import tasks
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.models.runtime import Array
from npubench.models.workloads.arrays import Sample, Wanted, taken
from npubench.specs import WorkloadSpec
from npubench.worker.raw import items
from npubench.worker.raw.items import Item
from npubench.worker.raw.processors import Prepared, preparer

# A quarter of the samples calibrate. More than this many hardly move a range.
_FOR_CALIBRATION, _MOST_FOR_CALIBRATION = 4, 64


class RawData:
    """A workload's raw files, and what came of preparing them."""

    def __init__(self, spec: WorkloadSpec, wanted: Mapping[str, Wanted]) -> None:
        assert spec.processor
        self._spec, self._processor = spec, spec.processor
        self.preparer = preparer(spec.processor)
        self._shapes = {name: own.tensor.shape or () for name, own in wanted.items()}
        name, first = next(iter(self._shapes.items()))
        # A user's function may be for a model with no batch axis.
        has_batch = len(first) > 1 and (0 in wanted[name].open_axes or not spec.processor.function)
        self.batch = first[0] if has_batch else 1
        self._rows = {name: self._row(own) for name, own in wanted.items()}
        self._counts: Counter[str] = Counter()

    def read(self, paths: Sequence[Path]) -> list[Item]:
        """Shuffled, so that any first few stand for a folder that is sorted by class."""
        listed = items.read(paths, self._processor.medium)
        return random.Random(self._spec.seed).sample(listed, len(listed))

    def samples(self, chosen: Sequence[Item]) -> Iterator[Sample]:
        readable, count = self.preparer.readable(chosen, self._shapes), 0
        while batch := list(itertools.islice(readable, self.batch)):
            count += len(batch)
            yield self._sample(batch)
        self._counts["unreadable"] += len(chosen) - count

    def findings(self) -> Iterator[Finding]:
        """Of the samples that have been prepared."""
        for kind in ("raw.unreadable", "raw.cut", "raw.resized"):
            if count := self._counts[kind.removeprefix("raw.")]:
                yield Finding.of(kind, count=count)
        if self._processor.task in (tasks.SPANS, tasks.RERANKING) and not self._counts["pair"]:
            yield Finding("raw.no_pairs")

    def _row(self, wanted: Wanted) -> Wanted:
        shape = wanted.tensor.shape or ()
        # Spectrograms differ in length, and an export has no open axis left.
        is_features = self._processor.medium == items.SOUND and not self._processor.function
        axes = {1} if is_features else {*wanted.open_axes} - {0}
        tensor = replace(wanted.tensor, shape=(1, *shape[1:]) if self.batch > 1 else shape)
        return replace(wanted, tensor=tensor, open_axes=axes)

    def _sample(self, batch: Sequence[tuple[Item, Prepared]]) -> Sample:
        feeds, notes = [self._feed(prepared.arrays) for _, prepared in batch], []
        for (item, prepared), feed in zip(batch, feeds, strict=True):
            own = {key: value for key, value in vars(item).items() if key != "file"}
            if "attention_mask" in feed:
                own["shown"] = np.flatnonzero(feed["attention_mask"]).tolist()
            given = sum(array.size for array in prepared.arrays.values())
            is_cut = len(feed) == len(prepared.arrays) and given > sum(
                a.size for a in feed.values()
            )
            notes.append(own | prepared.notes | ({"cut": True} if is_cut else {}))
            self._counts.update(kind for kind in ("cut", "resized", "pair") if notes[-1].get(kind))
        # The last batch is filled with copies. They have no notes, so they are not scored.
        feeds += feeds[-1:] * (self.batch - len(feeds))
        joined = {n: np.concatenate([f[n] for f in feeds]) for n in feeds[0] if self.batch > 1}
        labels = [item.label for item, _ in batch]
        named = {"label": np.array(labels)} if any(labels) else {}
        return Sample(joined or feeds[0], named, notes=tuple(notes))

    def _feed(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        if len(self._rows) == 1 and not self._rows.keys() <= arrays.keys():
            arrays = dict(zip(self._rows, arrays.values(), strict=False))
        feed = {}
        for name, row in self._rows.items():
            if name not in arrays:
                gives = ", ".join(map(repr, filter(None, arrays))) or "one array"
                raise CellError(
                    "failed",
                    f"The model takes '{name}', and the processor gives {gives}. Pin that input "
                    "(--pin), or name a function that gives it (--processor FILE.py:NAME).",
                )
            array = taken(f"The processor's array for '{name}'", arrays[name], row, False)
            if array.size != row.tensor.elements:
                raise CellError("failed", f"The processor gives several samples of '{name}'.")
            feed[name] = np.array(array.reshape(row.tensor.shape or ()), order="C")
        return feed


@dataclass(frozen=True)
class Split:
    tested: list[Item]
    held_out: list[Item]
    for_calibration: list[Item]


def split(shuffled: Sequence[Item], *, calibrates: bool, holds_out: bool) -> Split:
    """Copies of a sample stay together, since one on another side would give the answer away."""
    copies: dict[object, list[Item]] = {}
    for item in shuffled:
        copies.setdefault(items.content(item), []).append(item)
    groups = list(copies.values())
    count = min(len(groups) // _FOR_CALIBRATION, _MOST_FOR_CALIBRATION) if calibrates else 0
    rest = len(groups) - count
    tested = rest - rest // 2 if holds_out else rest
    sides = groups[:tested], groups[tested:rest], groups[rest:]
    return Split(*([item for group in side for item in group] for side in sides))
