"""Find the shapes that hold a user's raw data, before there is a model to give it to."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from npubench.specs import Processor
from npubench.store.records import Sizes
from npubench.worker.raw import items
from npubench.worker.raw.processors import preparer


def find_sizes(job: tuple[Processor, Sequence[Path]]) -> Iterator[Sizes]:
    processor, paths = job
    yield Sizes(shapes=dict(preparer(processor).shapes(items.read(paths, processor.medium))))
