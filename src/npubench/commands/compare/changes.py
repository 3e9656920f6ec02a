"""What differs between two studies' cells, and between the places where they ran."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npubench.analysis import ratios
from npubench.analysis.words import decibels, estimate, number, times
from npubench.commands.compare.folder import Folder, Identity, Published, flattened
from npubench.errors import InputError

_STATUS_RANKS = {"ok": 0, "unchecked": 1, "fallback": 2, "inaccurate": 3}
_NO_RESULT = 4
# Above this, a change is float rounding in another order.
_EXACT_DB = 80.0
USUAL_AIM = 1.5


@dataclass(frozen=True)
class Change:
    cell: str
    # status, cure, evidence, speed, estimate, accuracy, placement or precision
    aspect: str
    before: str
    after: str
    verdict: str
    regression: bool = False
    # A's time over B's.
    ratio: float | None = None
    ratio_lo: float | None = None
    ratio_hi: float | None = None
    note: str = ""
    # The least slowdown that would have been caught 9 times in 10. None if not even a large one.
    detectable: float | None = None
    # The rounds on each side that would catch the comparison's `aim` as often.
    rounds_needed: int | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    cells: int
    # The slowdown that it ought to catch.
    aim: float
    # Every speed that was compared, and each other aspect that changed.
    changes: list[Change]
    only_in_a: list[str]
    only_in_b: list[str]
    # The cells in which A and B hold some of the very same rounds.
    not_timed_again: list[str]
    environment: dict[str, tuple[Any, Any]]

    @property
    def regressions(self) -> int:
        return sum(change.regression for change in self.changes)

    @property
    def speeds(self) -> list[Change]:
        return [change for change in self.changes if change.aspect == "speed"]

    @property
    def too_noisy(self) -> list[Change]:
        """The speeds in which the aim might have been missed."""
        return [change for change in self.speeds if (change.detectable or math.inf) > self.aim]

    @property
    def meets_aim(self) -> bool:
        return bool(self.speeds) and not self.too_noisy


def compare(
    a: Folder, b: Folder, tolerance_pct: float, tolerance_db: float, aim: float = USUAL_AIM
) -> Comparison:
    """Raises InputError if there is nothing to compare, since a gate must not pass on that."""
    keys = list(_matches(a, b))
    pairs = [(a.cells[old], b.cells[new]) for old, new in keys]
    if not pairs:
        raise InputError(
            "the two have no cell in common. Cells are matched by workload, parameters, scheme, "
            "device name, mode and scenario."
        )
    environment = _differences(a, b)
    timed = sum(bool(old.rounds and new.rounds) for old, new in pairs)
    same_machine = "machine.processor" not in environment
    changes: list[Change] = []
    for old, new in pairs:
        changes += _standing(old, new)
        changes += _cure(old, new)
        changes += _speed(old, new, tolerance_pct, aim, timed, same_machine)
        changes += _estimate(old, new, tolerance_pct)
        changes += _accuracy(old, new, tolerance_db)
        changes += _placement(old, new)
    matched = [set(side) for side in zip(*keys, strict=True)]
    return Comparison(
        cells=len(pairs),
        aim=aim,
        changes=changes,
        only_in_a=[cell.name for key, cell in a.cells.items() if key not in matched[0]],
        only_in_b=[cell.name for key, cell in b.cells.items() if key not in matched[1]],
        not_timed_again=[new.name for old, new in pairs if _share_rounds(old, new)],
        environment=environment,
    )


def _matches(a: Folder, b: Folder) -> Iterator[tuple[Identity, Identity]]:
    """A device that is gone, or only emulated, has one row for all of its modes and scenarios."""
    for key in a.cells:
        if match := next((k for k in (key, key.untimed) if k in b.cells), None):
            yield key, match
    yield from (
        (key.untimed, key) for key in b.cells if key not in a.cells and key.untimed in a.cells
    )


def _change(new: Published, aspect: str, before: str, after: str, worse: bool | None) -> Change:
    verdict = {True: "worse", False: "better", None: "changed"}[worse]
    return Change(new.name, aspect, before, after, verdict, regression=bool(worse))


def _standing(old: Published, new: Published) -> Iterator[Change]:
    before, after = (_STATUS_RANKS.get(cell.row["status"], _NO_RESULT) for cell in (old, new))
    if old.row["status"] != new.row["status"]:
        # A wrong answer has not become better by going unchecked.
        hidden = (old.row["status"], new.row["status"]) == ("inaccurate", "unchecked")
        worse = None if before == after or hidden else after > before
        yield _change(new, "status", old.row["status"], new.row["status"], worse)
    for aspect in ("evidence", "precision"):
        was, now = old.row.get(aspect), new.row.get(aspect)
        if was and now and was != now:
            lost = aspect == "evidence" and was == "measured"
            yield _change(new, aspect, was, now, lost or None)


def _cure(old: Published, new: Published) -> Iterator[Change]:
    """A cell that is ok on either side needed no cure there, and its status tells the change."""
    if old.cured_by != new.cured_by and "ok" not in (old.row["status"], new.row["status"]):
        worse = None if old.cured_by and new.cured_by else bool(old.cured_by)
        yield _change(new, "cure", old.cured_by or "none", new.cured_by or "none", worse)


def _share_rounds(old: Published, new: Published) -> bool:
    def same(a: float | None, b: float | None) -> bool:
        # The files hold seven digits.
        return bool(a and b and math.isclose(a, b, rel_tol=1e-6))

    if not old.rounds or not new.rounds:
        return all(same(old.number(c), new.number(c)) for c in ("latency_ms", "min_ms", "mean_ms"))
    if all(timed.batch for timed in (*old.rounds, *new.rounds)):
        # A coarse clock can give two rounds one time, but not one batch as well.
        before = {timed.batch: timed.ms for timed in old.rounds}
        return any(same(before.get(timed.batch), timed.ms) for timed in new.rounds)
    return all(same(a.ms, b.ms) for a, b in zip(old.rounds, new.rounds, strict=False))


def _speed(
    old: Published, new: Published, tolerance_pct: float, aim: float, tests: int, same_machine: bool
) -> Iterator[Change]:
    before, after = old.number("latency_ms"), new.number("latency_ms")
    if not before or not after:
        return
    shown = f"{number(before)} ms", f"{number(after)} ms"
    known: dict[str, Any] = {"verdict": "inconclusive", "ratio": before / after}
    if _share_rounds(old, new):
        known["note"] = "The same stored rounds: it was not timed again."
    elif not old.rounds or not new.rounds:
        known["note"] = "A folder lacks its tables/, which hold the rounds."
    else:
        # On another processor, the machine's own speed is what is being compared.
        alike = old.processor == new.processor if old.processor and new.processor else same_machine
        ratio = ratios.unpaired(old.rounds, new.rounds, same_machine=alike)
        # Bonferroni: all of the intervals hold at once, 95 times in 100.
        low, high = ratio.bounds((tests, tests)) or (None, None)
        known |= {"ratio": ratio.value, "ratio_lo": low, "ratio_hi": high}
        known["verdict"] = ratio.verdict(tolerance_pct, (tests, tests))
        known["detectable"] = ratio.detectable(tolerance_pct, tests)
        known["rounds_needed"] = ratio.rounds_to_detect(aim, tolerance_pct, tests)
        sides = {"A": old, "B": new}.items()
        notes = [f"{side} had warnings." for side, cell in sides if cell.row.get("warnings")]
        if abs(ratio.machine - 1) > tolerance_pct / 100:
            notes.insert(0, f"The machine itself ran at {times(ratio.machine)}x.")
        if new.too_fast and known["verdict"] == "faster":
            known["verdict"] = "inconclusive"
        # A slowdown from such a time still fails, since a gate must not pass on a doubt.
        notes += [f"The time of {side} is too fast to be true." for side, c in sides if c.too_fast]
        known["note"] = " ".join(notes)
    slower = known["verdict"] == "slower"
    yield Change(new.name, "speed", *shown, regression=slower, **known)


def _estimate(old: Published, new: Published, tolerance_pct: float) -> Iterator[Change]:
    before, after = old.number("estimate_ms"), new.number("estimate_ms")
    same_chip = old.row.get("estimate_for") == new.row.get("estimate_for")
    if before and after and max(before / after, after / before) > 1 + tolerance_pct / 100:
        was, now = (f"{estimate(ms)} ms" for ms in (before, after))
        yield _change(new, "estimate", was, now, after > before if same_chip else None)


def _accuracy(old: Published, new: Published, tolerance_db: float) -> Iterator[Change]:
    before, after = old.number("snr_db"), new.number("snr_db")
    if before is None or after is None:
        return
    if abs(min(after, _EXACT_DB) - min(before, _EXACT_DB)) > tolerance_db:
        was, now = (f"{decibels(snr_db)} dB" for snr_db in (before, after))
        yield _change(new, "accuracy", was, now, after < before)


def _placement(old: Published, new: Published) -> Iterator[Change]:
    counts = [(cell.number("cpu_ops"), cell.number("device_ops")) for cell in (old, new)]
    (cpu_was, device_was), (cpu_now, device_now) = counts
    accelerated = device_was or device_now
    if cpu_was is None or cpu_now is None or counts[0] == counts[1] or not accelerated:
        return
    was, now = (f"{cpu or 0:g} of {(cpu or 0) + (rest or 0):g} on the CPU" for cpu, rest in counts)
    yield _change(new, "placement", was, now, None if cpu_now == cpu_was else cpu_now > cpu_was)


def _environment(folder: Folder) -> dict[str, Any]:
    config = folder.manifest.get("config")
    settings = config if isinstance(config, dict) else {}
    facts = {key: folder.manifest.get(key) for key in ("machine", "versions")}
    facts |= {key: settings.get(key) for key in ("timing", "accuracy")}
    rows = [cell.row for cell in folder.cells.values()]
    for key, column in {"options": "options", "chip": "chip", "machine of": "machine"}.items():
        facts[key] = {row["device"]: row.get(column, "") for row in rows}
    return dict(flattened(facts))


def _differences(a: Folder, b: Folder) -> dict[str, tuple[Any, Any]]:
    old, new = _environment(a), _environment(b)
    return {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}
