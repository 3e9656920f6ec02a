"""A CPU mode: how many threads, and on which cores."""

import re

from npubench.errors import InputError, choose, whole_number
from npubench.hardware import cores, machine

_EXAMPLES = ("single", "all", "threads_4", *cores.CLUSTERS, "cores_0-3", "mask_0xf0")
_HIGHEST_CORE = 4095


def validate(mode: str) -> str:
    """Raises InputError."""
    place, threads = _parts(mode.strip().lower())
    if threads is not None:
        threads = f"threads_{whole_number('a thread count', threads)}"
    if place.startswith(("cores_", "mask_")):
        numbers = _numbers(place)
        place = f"cores_{cores.spelled(iter(numbers))}" if place.startswith("cores_") else place
    elif place or not threads:
        place = choose("mode", place, _EXAMPLES)
    if threads and place in ("single", "all"):
        raise InputError(f"'{mode}' gives two thread counts. Write {threads} alone.")
    return "_".join(filter(None, (place, threads)))


def resolve(mode: str) -> tuple[int, list[cores.Core]]:
    """The thread count, and the cores if the mode names any. Raises CellError."""
    place, threads = _parts(mode)
    if place in ("", "single", "all"):
        return int(threads or (1 if place == "single" else machine.usable_cores())), []
    if place in cores.CLUSTERS:
        chosen = cores.cluster(place, cores.usable())
    else:
        chosen = cores.numbered(_numbers(place), cores.usable())
    return int(threads or len({core.physical for core in chosen})), chosen


def enter(mode: str) -> int:
    """Pin this process and its later threads to the mode's cores. Returns the thread count."""
    threads, chosen = resolve(mode)
    if chosen:
        cores.pin(chosen)
    return threads


def _parts(mode: str) -> tuple[str, str | None]:
    if mode.lstrip("-").isdecimal():
        return "", mode
    place, separator, threads = mode.partition("threads_")
    return place.rstrip("_"), threads if separator else None


def _numbers(place: str) -> set[int]:
    kind, _, text = place.partition("_")
    numbers: set[int] = set()
    if kind == "mask" and re.fullmatch(r"(0x)?[0-9a-f]{1,1024}", text):
        mask = int(text, 16)
        numbers = {bit for bit in range(mask.bit_length()) if mask >> bit & 1}
    elif kind == "cores" and re.fullmatch(r"\d{1,4}(-\d{1,4})?([+,]\d{1,4}(-\d{1,4})?)*", text):
        spans = [sorted(map(int, span.split("-"))) for span in re.split("[+,]", text)]
        numbers = {number for span in spans for number in range(span[0], span[-1] + 1)}
    if not numbers or max(numbers) > _HIGHEST_CORE:
        raise InputError(f"'{place}' names no cores. Write them as cores_0-3+6, or as mask_0x4f.")
    return numbers
