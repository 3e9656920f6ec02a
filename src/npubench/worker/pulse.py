"""Restart a job's time limit with each sample, so that the limit holds for any number of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# A worker adds the function that tells its launcher.
listeners: list[Callable[[], None]] = []


def each(samples: Iterable[T]) -> Iterator[T]:
    for sample in samples:
        for tell in listeners:
            tell()
        yield sample
