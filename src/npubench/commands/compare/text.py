"""A comparison for the terminal."""

from collections import Counter

from npubench.analysis.words import counted, listing, text, times
from npubench.commands.compare.changes import Change, Comparison
from npubench.report.plain import grid, paragraphs

_MOST_UNCHANGED = 20


def render(comparison: Comparison) -> str:
    speeds = comparison.speeds
    others = [change for change in comparison.changes if change.aspect != "speed"]
    decided = [change for change in speeds if change.verdict in ("faster", "slower")]
    listed = speeds if len(speeds) <= _MOST_UNCHANGED else decided
    blocks = []
    if listed:
        header: tuple[str, ...] = ("Measured speed", "A", "B", "B's speed", "Interval")
        header += ("Detects", "Verdict", "Remarks")
        blocks.append(grid(header, map(_speed_row, listed), (1, 2, 3, 4, 5)))
    if others:
        rows = [(c.cell, c.aspect, c.before, c.after, c.verdict) for c in others]
        blocks.append(grid(("Other changes", "In", "A", "B", "Verdict"), rows))
    if comparison.environment:
        differences = [(key, *map(text, both)) for key, both in comparison.environment.items()]
        blocks.append(grid(("Environment", "A", "B"), differences))
    lines = [f"{counted(comparison.cells, 'cell')} in common."]
    for side, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if names:
            lines.append(f"Only in {side}: {listing(names)}.")
    if speeds:
        tally = [f"{n} {verdict}" for verdict, n in Counter(c.verdict for c in speeds).items()]
        lines.append(f"Speed: {listing(tally)}. The intervals hold all at once, 95 times in 100.")
    lines.append(_power(comparison))
    if not others:
        lines.append("No change in status, accuracy, placement or estimates.")
    if not comparison.environment:
        lines.append("The environments are the same.")
    lines.append(f"{counted(comparison.regressions, 'regression')}.")
    if stale := comparison.not_timed_again:
        lines.append(
            f"A and B hold the same rounds of {counted(len(stale), 'cell')}, so no slowdown could "
            f"show there: {listing(stale, 3)}. Run B again with --forcerun time."
        )
    return "\n\n".join([*blocks, paragraphs(lines)])


def _power(comparison: Comparison) -> str:
    """What a slowdown would have had to be, to show."""
    speeds, noisy = comparison.speeds, comparison.too_noisy
    if not speeds:
        return "No cell was timed on both sides, so no slowdown could have been detected."
    if not noisy:
        most = max(change.detectable or 0 for change in speeds)
        return f"A slowdown of {times(most)}x in any cell would be detected 9 times in 10."
    aim, known = f"{comparison.aim:g}x", [c.detectable for c in noisy if c.detectable]
    sentences = [
        f"A slowdown of {aim} could be missed in {len(noisy)} of {len(speeds)} timed cells."
    ]
    if len(known) == len(noisy):
        sentences.append(f"To be detected 9 times in 10, it must be up to {times(max(known))}x.")
    needed = [change.rounds_needed for change in noisy]
    if not all(change.ratio_lo for change in noisy):
        sentences.append("Time each side anew (--forcerun time), in three rounds or more.")
    elif all(needed):
        sentences.append(f"For {aim}, set timing.rounds to about {max(filter(None, needed))}.")
    else:
        sentences.append("More rounds will not do: use a quieter machine, or fewer cells.")
    return " ".join(sentences)


def _speed_row(change: Change) -> tuple[str, ...]:
    bounds = f"{times(change.ratio_lo)} to {times(change.ratio_hi)}" if change.ratio_lo else ""
    numbers = change.before, change.after, f"{times(change.ratio)}x", bounds
    detects = f"{times(change.detectable)}x" if change.detectable else ""
    return change.cell, *numbers, detects, change.verdict, change.note
