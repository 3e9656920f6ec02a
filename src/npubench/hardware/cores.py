"""The processor's cores, their clusters, and keeping a process on some of them."""

import contextlib
import ctypes
import struct
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from npubench.errors import CellError
from npubench.hardware import sysfs

CLUSTERS = ("big", "middle", "little")
# Cores of one design differ by a few percent in their top clock.
_ALIKE = 0.9


@dataclass(frozen=True)
class Core:
    """A logical processor."""

    number: int
    # The same for hardware threads of one core.
    physical: str
    # Larger is faster. Only ratios mean anything.
    strength: float


def usable() -> list[Core]:
    """The cores that this process may run on. Raises CellError."""
    if sys.platform == "win32":
        every = list(parse_cpu_sets(_cpu_sets()))
    elif sys.platform == "linux":
        every = list(of_sysfs(sysfs.ROOT))
    else:
        raise CellError("unavailable", "This system doesn't let a program choose its cores.")
    known = {core.number: core for core in every}
    return [known.get(n, Core(n, str(n), 1)) for n in psutil.Process().cpu_affinity()]


def cluster(name: str, cores: Sequence[Core]) -> list[Core]:
    """Raises CellError if the processor has no such cluster."""
    levels: list[list[Core]] = []
    for core in sorted(cores, key=lambda core: -core.strength):
        if not levels or core.strength < _ALIKE * levels[-1][0].strength:
            levels.append([])
        levels[-1].append(core)
    if len(levels) < 2:
        raise CellError(
            "unavailable",
            f"There is no {name} cluster: the system reports the usable cores "
            f"({spelled(core.number for core in cores)}) as all alike. Use the mode `all`.",
        )
    if name == "middle" and len(levels) < 3:
        raise CellError("unavailable", "There is no middle cluster, only a big and a little one.")
    chosen = {"big": levels[:1], "middle": levels[1:-1], "little": levels[-1:]}[name]
    return [core for level in chosen for core in level]


def numbered(numbers: Collection[int], cores: Sequence[Core]) -> list[Core]:
    """Raises CellError if one is not there."""
    if absent := set(numbers) - {core.number for core in cores}:
        raise CellError(
            "unavailable",
            f"There is no usable core {spelled(absent)}: this process may run on "
            f"{spelled(core.number for core in cores)}.",
        )
    return [core for core in cores if core.number in numbers]


def pin(cores: Sequence[Core]) -> None:
    """On Linux this holds for the calling thread and those that it starts later."""
    if sys.platform != "darwin":
        psutil.Process().cpu_affinity([core.number for core in cores])


def divide(processes: Sequence[psutil.Process]) -> None:
    """Give each process its own share of the cores that this one may use."""
    if sys.platform != "darwin":
        numbers, count = psutil.Process().cpu_affinity(), len(processes)
        for rank, process in enumerate(processes):
            share = numbers[len(numbers) * rank // count : len(numbers) * (rank + 1) // count]
            with contextlib.suppress(psutil.NoSuchProcess):
                # Linux sets affinity for each thread, and Windows for the whole process.
                threads = process.threads() if sys.platform == "linux" else ()
                for task in [psutil.Process(thread.id) for thread in threads] or [process]:
                    task.cpu_affinity(share or numbers)


def spelled(numbers: Iterable[int]) -> str:
    """Core numbers as `0-3+6`: a comma would end the item in a YAML list."""
    spans: list[list[int]] = []
    for number in sorted(set(numbers)):
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    return "+".join("-".join(map(str, span)) for span in spans)


def of_sysfs(root: Path) -> Iterator[Core]:
    folders = list((root / "devices/system/cpu").glob("cpu[0-9]*"))
    capacities = {folder: sysfs.number(folder / "cpu_capacity") for folder in folders}
    # x86 kernels often give every core the same capacity, and then only the clocks tell.
    by_capacity = len(set(capacities.values())) > 1
    for folder in folders:
        clock = sysfs.number(folder / "cpufreq/cpuinfo_max_freq")
        yield Core(
            int(folder.name.removeprefix("cpu")),
            sysfs.text(folder / "topology/thread_siblings_list") or folder.name,
            (capacities[folder] if by_capacity else clock) or 1,
        )


def parse_cpu_sets(data: bytes) -> Iterator[Core]:
    """Windows' SYSTEM_CPU_SET_INFORMATION. An affinity mask reaches the first group only."""
    offset = 0
    while offset < len(data):
        size, kind, _, group, number, physical, _, _, efficiency_class = struct.unpack_from(
            "<IIIHBBBBB", data, offset
        )
        if kind == 0 and group == 0:
            yield Core(number, str(physical), 2.0**efficiency_class)
        offset += size


if sys.platform == "win32":

    def _cpu_sets() -> bytes:
        ask, length = ctypes.windll.kernel32.GetSystemCpuSetInformation, ctypes.c_ulong()
        ask(None, 0, ctypes.byref(length), None, 0)
        buffer = ctypes.create_string_buffer(length.value)
        return buffer.raw if ask(buffer, length, ctypes.byref(length), None, 0) else b""
