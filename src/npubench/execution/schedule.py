"""The order in which cells are timed, chosen so that drift reaches all of them alike."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from npubench.config import scenarios
from npubench.grouping import grouped
from npubench.specs import Sampling
from npubench.store.index import Entry


def batches(entries: Iterable[Entry], how: Sampling, seed: int) -> Iterator[list[list[Entry]]]:
    """One round of each cell, as batches of cells to interleave, each grouped by model.

    A workload's cells, which verdicts compare, stay together. Each round's seed gives a new order,
    so that no cell always follows the same, hot, neighbour.
    """
    order = random.Random(seed)

    def shuffled(items: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
        groups = grouped(items, key)
        return [order.sample(group, len(group)) for group in order.sample(groups, len(groups))]

    def batch_key(entry: Entry) -> Hashable:
        cell = entry.cell
        # Never an accelerator: a paused session would keep its vote on the chip's clocks.
        if cell.device.on_cpu and how.turns and scenarios.parse(str(cell.scenario)).can_interleave:
            return replace(cell.device.host, python=None)
        return entry.rounds

    for cells in shuffled(entries, lambda entry: (entry.workload, entry.cell.scenario)):
        for batch in shuffled(cells, batch_key):
            yield shuffled(batch, lambda entry: entry.model)
