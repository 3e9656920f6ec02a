"""The report's essentials as plain text."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from npubench.analysis import gate
from npubench.analysis.columns import CELL
from npubench.analysis.headlines import headlines
from npubench.analysis.view import View
from npubench.analysis.words import counted
from npubench.report.blocks import Table, table
from npubench.report.plain import grid, paragraphs, printable
from npubench.report.tables import STEP, operator_times

_MOST_ROWS, _MOST_REASONS = 30, 8


def closing(view: View, folder: Path) -> str:
    cells = view.swept
    rows = cells if len(cells) <= _MOST_ROWS else view.in_focus(cells)
    labels = rows["label"].unique()
    one = labels[0] if len(labels) == 1 else ""
    columns = [*(CELL[1:] if one else CELL), "status", "evidence"]
    if rows["unchecked"].any():
        columns.append("precision")
    columns.append("latency_ms")
    if not view.scenarios.empty:
        columns.append("runs_per_s")
    columns += ["gops", "peak_pct", "ceiling_pct", "estimate_ms", "snr_db"]
    if (rows["part_snr_db"] < view.study.gate.min_snr_db).any():
        columns.append("part_snr_db")
    # A generated workload's seeded weights give these no meaning.
    if any(result.cell.workload.file for result in rows["result"]):
        columns += ["cosine", "top1_agreement", "exact_agreement", "score"]
    columns = list(dict.fromkeys([*columns, *gate.limits(view.study.gate)]))
    tables = table(one, rows, columns, most=2 * _MOST_ROWS)
    tables += table("The ladder", view.ladder, STEP)

    cells = view.all_cells
    # The reasons below say these in full.
    left_out = ("repairs", "missing")
    answers = [f"{h.question} {h.answer}" for t, h in headlines(view).items() if t not in left_out]
    problems = cells[cells["status"] != "ok"]
    reasons = [_reason(alike) for _, alike in problems.groupby("reason", sort=False)]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"The report has {len(reasons) - _MOST_REASONS} more reasons."]
    counts = {"failed": 0} | cells["status"].value_counts().to_dict()
    tally = ", ".join(f"{n} {status}" for status, n in sorted(counts.items(), key=lambda p: -p[1]))
    ending = [
        f"{counted(len(cells), 'cell')}: {tally}.",
        f"Report: {(folder / 'report.html').as_posix()}",
    ]
    parts = [render(tables), paragraphs(answers), paragraphs(reasons), "\n".join(ending)]
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"


def _reason(alike: pd.DataFrame) -> str:
    first = alike.iloc[0]
    others = f" and {counted(len(alike) - 1, 'more cell')}" if len(alike) > 1 else ""
    return f"{first['model']} on {first['series']}{others}: {first['status']}. {first['reason']}"


def operators(view: View) -> str:
    models = operator_times(view, 6, per_model=True)
    several = len(view.measured_profiles.drop_duplicates(["label", "scheme"])) > 1
    text = render([*models, *(operator_times(view, 6) if several else ())])
    return text and f"\n{text}\n"


def render(tables: Iterable[Table]) -> str:
    def one(table: Table) -> str:
        right = [index for index, column in enumerate(table.columns) if column.numeric]
        body = grid([column.title for column in table.columns], table.rows, right)
        return f"{printable(table.title)}\n{body}" if table.title else body

    return "\n\n".join(map(one, tables))
