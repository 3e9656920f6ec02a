"""Find the lines that a study's workloads form, for figures with a size on the x axis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from npubench.specs import Cell
from npubench.store.labels import Labels, spelled

_MOST_SWEEPS = 6
# If no more workloads of a grid than this lie off its lines, each is shown separately.
_FEW = 8


@dataclass(frozen=True)
class SizeSweep:
    """Workloads that differ in one size."""

    name: str
    # The label's other settings.
    held: str
    # The size of each workload, by its label.
    sizes: dict[str, int]
    # The workloads that need no figure of their own, and the one that is shown in detail.
    covers: frozenset[str]
    middle: str


def sweeps(cells: Iterable[Cell], labels: Labels) -> list[SizeSweep]:
    """The longest first. Workloads that differ only in sizes are a grid, with a line per size."""
    grids: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        grids[labels.workload(cell, without=_sizes(cell))][labels.workload(cell)] = cell
    lines = [sweep for grid in grids.values() for sweep in _lines(grid, labels)]
    return sorted(lines, key=lambda sweep: -len(sweep.sizes))[:_MOST_SWEEPS]


def _lines(grid: Mapping[str, Cell], labels: Labels) -> Iterator[SizeSweep]:
    lines = {}
    for name in dict.fromkeys(name for cell in grid.values() for name in _sizes(cell)):
        parallel: dict[str, dict[str, int]] = defaultdict(dict)
        for label, cell in grid.items():
            if name in (sizes := _sizes(cell)):
                parallel[" ".join(spelled(labels.settings(cell, [name])))][label] = sizes[name]
        length = max(map(len, parallel.values()))
        longest = [held for held, line in parallel.items() if len(line) == length]
        if length > 1:
            lines[name] = (held := longest[len(longest) // 2]), parallel[held]
    if not lines:
        return
    drawn = {label for _, line in lines.values() for label in line}
    covers = frozenset(drawn if len(grid) - len(drawn) <= _FEW else grid)
    main = max((line for _, line in lines.values()), key=len)
    middle = sorted(main, key=main.__getitem__)[len(main) // 2]
    yield from (SizeSweep(name, held, line, covers, middle) for name, (held, line) in lines.items())


def _sizes(cell: Cell) -> dict[str, int]:
    return {n: v for n, v in cell.workload.params.items() if isinstance(v, int) and n != "pad"}
