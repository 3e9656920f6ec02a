"""The report's essentials as plain text."""

import io
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from npubench.analysis.headlines import NO_RESULT, headlines
from npubench.analysis.view import View
from npubench.analysis.words import counted
from npubench.report import columns as c
from npubench.report import operator_times
from npubench.report.blocks import Table, table

_WIDTH = 110
_MOST_ROWS, _MOST_REASONS = 30, 8


def closing(view: View, folder: Path) -> str:
    cells = view.cells
    rows = cells if len(cells) <= _MOST_ROWS else view.in_focus(cells)
    labels = rows["label"].unique()
    one = labels[0] if len(labels) == 1 else ""
    columns = [
        c.SCHEME,
        c.SERIES,
        c.STATUS,
        c.EVIDENCE,
        c.LATENCY,
        c.GOPS,
        c.PEAK,
        c.ESTIMATE,
        c.SNR,
    ]
    tables = table(one, rows, columns if one else [c.WORKLOAD, *columns], most=2 * _MOST_ROWS)

    answers = [f"{h.question} {h.answer}" for h in headlines(view, with_missing=False)]
    problems = cells[cells["status"].isin([*NO_RESULT, "inaccurate"])].drop_duplicates("reason")
    reasons = [f"{r.model} on {r.series}: {r.status}. {r.reason}" for r in problems.itertuples()]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"The report has {len(reasons) - _MOST_REASONS} more reasons."]
    counts = {"failed": 0} | cells["status"].value_counts().to_dict()
    tally = ", ".join(f"{n} {status}" for status, n in sorted(counts.items(), key=lambda p: -p[1]))
    ending = [
        f"{counted(len(cells), 'cell')}: {tally}.",
        f"Report: {(folder / 'report.html').as_posix()}",
    ]
    parts = [render(tables), _paragraphs(answers), _paragraphs(reasons), "\n".join(ending)]
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"


def operators(view: View) -> str:
    models = operator_times.per_model(view, 6)
    several = len(view.measured_profiles.drop_duplicates(["label", "scheme"])) > 1
    return render([*models, *(operator_times.totals(view, 6) if several else ())]) + "\n"


def render(tables: Iterable[Table]) -> str:
    console = Console(file=(buffer := io.StringIO()), width=160, color_system=None)
    for one in tables:
        # ASCII lines, since a Windows pipe may take nothing else.
        grid = Grid(
            box=box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n"),
            show_edge=False,
            padding=(0, 1, 0, 0),
        )
        for column in one.columns:
            grid.add_column(
                Text(column.title), justify="right" if column.numeric else "left", overflow="fold"
            )
        for row in one.rows:
            grid.add_row(*(Text(_printable(cell)) for cell in row))
        console.print(*([Text(_printable(one.title))] if one.title else []), grid, "")
    return "\n".join(line.rstrip() for line in buffer.getvalue().strip("\n").splitlines())


def _paragraphs(texts: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    return "\n".join(wrapper.fill(_printable(text)) for text in texts)


def _printable(text: str) -> str:
    """A name from a model must not be able to send the terminal escape codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
