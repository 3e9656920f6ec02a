"""Choose the rail to measure energy on."""

import sys
from collections.abc import Iterable, Iterator

from npubench.errors import CellError, unknown
from npubench.hardware import rails_linux, rails_windows, sysfs
from npubench.hardware.rail import Rail, Reach


def present() -> Iterator[Rail]:
    if sys.platform == "win32":
        return rails_windows.rails(rails_windows.open_counters())
    return rails_linux.rails(sysfs.ROOT)


def choose(rails: Iterable[Rail], name: str | None) -> list[Rail]:
    """The rail of that name, or else the widest that can be read. Raises CellError.

    Several are returned only if they don't overlap, as with two sockets or two batteries.
    """
    named: dict[str, Rail] = {}
    for rail in rails:
        named.setdefault(rail.name.lower(), rail)
    if not named:
        raise CellError("unavailable", "This machine shows no energy sensor.")
    if name and name.lower() not in named:
        raise CellError("unavailable", f"energy.rail names an {unknown('rail', name, named)}")
    candidates = [named[name.lower()]] if name else list(named.values())
    candidates.sort(key=lambda rail: -rail.reach)
    # What an unknown rail feeds is anyone's guess, so one is taken only if there is no other.
    known = [rail for rail in candidates if rail.reach != Reach.UNKNOWN]
    if not known and len(candidates) > 1:
        names = ", ".join(rail.name for rail in candidates)
        raise CellError("unavailable", f"Set energy.rail to the one that feeds the chip: {names}.")
    candidates = known or candidates
    problems = {rail.name: _problem(rail) for rail in candidates}
    readable = [rail for rail in candidates if not problems[rail.name]]
    if not readable:
        raise CellError("unavailable", problems[candidates[0].name])
    best = readable[0]
    if best.reach < Reach.PROCESSOR:
        return [best]
    return [rail for rail in readable if (rail.reach, rail.is_gauge) == (best.reach, best.is_gauge)]


def unreadable(name: str, error: Exception) -> str:
    cause = (isinstance(error, OSError) and error.strerror) or str(error)
    cure = ""
    if isinstance(error, PermissionError):
        cure = f" Make {error.filename} readable, and run again with retry_failed=true."
    return f"The rail {name} can't be read: {cause[:1].lower()}{cause[1:]}.{cure}"


def _problem(rail: Rail) -> str:
    try:
        rail.read()
    except (OSError, ValueError) as error:
        return unreadable(rail.name, error)
    return ""
