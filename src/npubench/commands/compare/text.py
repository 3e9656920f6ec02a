"""A comparison for the terminal."""

from collections import Counter

from npubench.analysis.words import counted, listing, text, times
from npubench.commands.compare.changes import Change, Comparison
from npubench.report.plain import grid, paragraphs

_MOST_UNCHANGED = 20


def render(comparison: Comparison) -> str:
    speeds = [change for change in comparison.changes if change.aspect == "speed"]
    others = [change for change in comparison.changes if change.aspect != "speed"]
    decided = [change for change in speeds if change.verdict in ("faster", "slower")]
    listed = speeds if len(speeds) <= _MOST_UNCHANGED else decided
    parts = []
    if listed:
        header = ("Measured speed", "A", "B", "B's speed", "Interval", "Verdict", "Remarks")
        parts.append(grid(header, map(_speed_row, listed), (1, 2, 3, 4)))
    if others:
        rows = [(c.cell, c.aspect, c.before, c.after, c.verdict) for c in others]
        parts.append(grid(("Other changes", "In", "A", "B", "Verdict"), rows))
    if comparison.environment:
        differences = [(key, *map(text, both)) for key, both in comparison.environment.items()]
        parts.append(grid(("Environment", "A", "B"), differences))
    lines = [f"{counted(comparison.cells, 'cell')} in common."]
    for side, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if names:
            lines.append(f"Only in {side}: {listing(names)}.")
    if speeds:
        tally = [f"{n} {verdict}" for verdict, n in Counter(c.verdict for c in speeds).items()]
        lines.append(f"Speed: {listing(tally)}. The intervals hold all at once, 95 times in 100.")
    if any(change.verdict == "inconclusive" for change in speeds):
        lines.append(
            "An inconclusive cell may hide a change: more rounds or fewer cells narrow it."
        )
    if not others:
        lines.append("No change in status, accuracy, placement or estimates.")
    if not comparison.environment:
        lines.append("The environments are the same.")
    lines.append(f"{counted(comparison.regressions, 'regression')}.")
    return "\n\n".join([*parts, paragraphs(lines)])


def _speed_row(change: Change) -> tuple[str, ...]:
    bounds = f"{times(change.ratio_lo)} to {times(change.ratio_hi)}" if change.ratio_lo else ""
    numbers = change.before, change.after, f"{times(change.ratio)}x", bounds
    return change.cell, *numbers, change.verdict, change.note
