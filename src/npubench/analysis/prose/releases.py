"""Which models got faster, slower, refused or wrong from one release to the next."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis import releases
from npubench.analysis.prose.ladder import shown_ms
from npubench.analysis.prose.point import Point, point
from npubench.analysis.view import View
from npubench.analysis.words import counted, listing, out_of

_WORDS = {
    "wrong": "went wrong",
    "refused": "fell back or failed",
    "slower": "got slower",
    "faster": "got faster",
    "cured": "began to work",
}
_MOST_NAMED = 6


def compared(view: View) -> pd.DataFrame:
    """The cells whose set-up ran in two releases or more."""
    cells = releases.frame(view)
    cells = cells[cells["status"] != "unavailable"]
    return cells[cells.duplicated("set_up", keep=False)]


def claim(cells: pd.DataFrame) -> str:
    changed, total = cells.dropna(subset="outcome"), cells["model"].nunique()
    counts = changed.groupby("outcome")["model"].nunique()
    over = f"Over {counted(cells['release'].nunique(), 'release')} of {listing(cells['package'])}"
    if changed.empty:
        return f"{over}, no model clearly changed in its status or its time"
    timed = changed[changed["outcome"].isin(("slower", "faster"))]
    tally = listing((f"{counts[c]} {_WORDS[c]}" for c in releases.CHANGES if c in counts), 5)
    estimated, clock = timed["latency_ms"].isna(), ""
    if estimated.any():
        clock = f". {'The' if estimated.all() else 'Some'} times are the compiler's estimates"
    return f"{over}, {out_of(changed['model'].nunique(), total, 'model')} changed: {tally}{clock}"


def lesson(view: View) -> Iterator[Point]:
    if not (cells := compared(view)).empty:
        timed = cells.groupby("release", sort=False)["ms"].count()
        untimed = listing(timed.index[timed == 0], _MOST_NAMED)
        gap = (
            untimed
            and f"There is no time or estimate from {untimed}, so only statuses count there."
        )
        yield point(f"{claim(cells)}.", "Each release is compared with the one before it.", gap)


def steps(view: View) -> list[Point]:
    """One for each release after the first."""
    cells = compared(view)

    def named(row: Any) -> str:
        if row.outcome not in ("slower", "faster"):
            return view.names.model(row)
        span = f"{shown_ms(cells.loc[row.before])} to {shown_ms(row)} ms"
        kind = "estimated" if pd.isna(row.latency_ms) else "measured"
        return f"{view.names.model(row)} ({span} {kind})"

    def told(rows: pd.DataFrame) -> Iterator[str]:
        for change in releases.CHANGES:
            if not (own := rows[rows["outcome"] == change]).empty:
                names = listing(map(named, own.itertuples()), _MOST_NAMED)
                yield f"What {_WORDS[change]}: {names}."

    later = cells.dropna(subset="before").groupby(["package", "release"], sort=False)
    return [
        point(f"{package} {release}.", list(told(rows)) or "Nothing clearly changed.")
        for (package, release), rows in later
    ]
