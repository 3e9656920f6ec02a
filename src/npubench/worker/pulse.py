"""Restart a job's time limit with each sample, so that the limit holds for any number of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# A worker adds the function that tells its launcher, in words if there are any.
listeners: list[Callable[..., None]] = []


def beat(*words: object) -> None:
    for tell in listeners:
        tell(*words)


def each(samples: Iterable[T]) -> Iterator[T]:
    for sample in samples:
        beat()
        yield sample


def counted(noun: str, first: int, total: int) -> Iterator[int]:
    """The numbers from `first`. The line of progress shows each, as in `layer 3 of 30`."""
    for number in range(first, total):
        beat(noun, number + 1, "of", total)
        yield number
