"""Find the lines that a study's workloads form, for figures with a size on the x axis."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from npubench.specs import WorkloadSpec

_MOST_SWEEPS = 6
# If no more workloads of a grid than this lie off its lines, each is shown separately.
_FEW = 8


@dataclass(frozen=True)
class SizeSweep:
    """Workloads that differ in one size."""

    name: str
    # The label without this size: the workload, and the values of its other parameters.
    held: str
    # The size of each workload, by its label.
    sizes: dict[str, int]
    # The workloads that need no figure of their own, and the one that is shown in detail.
    covers: frozenset[str]
    middle: str


def sweeps(workloads: Mapping[str, WorkloadSpec]) -> list[SizeSweep]:
    """The longest first. Workloads that differ only in sizes are a grid, with a line per size."""
    grids: dict[str, dict[str, dict[str, int]]] = defaultdict(dict)
    for label, spec in workloads.items():
        sizes = {n: v for n, v in spec.params.items() if isinstance(v, int) and n != "pad"}
        grids[_without(label, sizes)][label] = sizes
    found = [sweep for grid in grids.values() for sweep in _lines(grid)]
    return sorted(found, key=lambda sweep: -len(sweep.sizes))[:_MOST_SWEEPS]


def _lines(grid: Mapping[str, dict[str, int]]) -> Iterator[SizeSweep]:
    lines = {}
    for name in dict.fromkeys(name for sizes in grid.values() for name in sizes):
        parallel: dict[str, dict[str, int]] = defaultdict(dict)
        for label, sizes in grid.items():
            if name in sizes:
                parallel[_without(label, {name: sizes[name]})][label] = sizes[name]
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


def _without(label: str, sizes: Mapping[str, int]) -> str:
    words = {f"{name}={size}" for name, size in sizes.items()}
    return " ".join(word for word in label.split(" ") if word not in words)
