"""A page's table to sort and search, and the details that each row opens."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from npubench.analysis.columns import CELL, LATENCY, PREDICTED, Column
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import missing, text
from npubench.report.blocks import Table, table
from npubench.store.results import Result
from npubench.store.samples import thinned

# Beyond these a page would be slow to open, and tables/ has everything.
_ALL_SAMPLES, _ALL_OPERATORS, _MOST_OPERATORS = 400_000, 60_000, 1000
_NUMBERS = (*LATENCY, "gops", "peak_pct", *PREDICTED, "estimate_ms", "snr_db")
_COLUMNS = (*CELL, "status", "evidence", "precision", *_NUMBERS)
# What tells two checks apart. In a gallery the `label` doesn't.
_CHECK = ["model", "device", "compile_mode", "evidence"]


def every_cell(view: View) -> dict[str, Any]:
    return explorer(view, "Every cell", view.all_cells, _COLUMNS)


def explorer(
    view: View,
    heading: str,
    cells: pd.DataFrame,
    columns: Sequence[str | Column],
    choose: Column | None = None,
) -> dict[str, Any]:
    """The variables of the template. The column `choose` gets a menu of its values."""
    checks = cells.drop_duplicates(_CHECK)
    (shown,) = table("", cells, columns, most=len(cells)) or [Table("", (), ())]
    sort_keys = [[_sort_key(row, column) for column in shown.columns] for row in cells.itertuples()]
    most_operators = min(max(_ALL_OPERATORS // max(len(checks), 1), 5), _MOST_OPERATORS)
    rounds = sum(len(result.rounds) for result in view.study.results)
    most_samples = max(_ALL_SAMPLES // max(rounds, 1), 5)
    findings = defaultdict(list)
    for row in view.findings.itertuples():
        findings[row.Index].append(wording.with_cost(row.finding, row.next_step))
    cells = cells.assign(check=cells.groupby(_CHECK, sort=False, dropna=False).ngroup())
    opened = {
        "checks": [_operators(result, most_operators) for result in checks["result"]],
        "cells": [
            {
                "check": row.check,
                "notes": list(filter(None, map(text, (row.reason, row.warnings)))),
                "findings": findings.get(row.Index, []),
                "rounds": [
                    _round(r.samples_ns, most_samples) for r in row.result.rounds if r.samples_ns
                ],
            }
            for row in cells.itertuples()
        ],
    }
    menu = None
    if choose and choose in shown.columns:
        menu = {"column": shown.columns.index(choose), "values": cells[choose.name].unique()}
    controls = {"heading": heading, "menu": menu, "sort_keys": sort_keys}
    return controls | {"cells": shown, "opened": opened}


def _sort_key(row: Any, column: Column) -> float | None:
    """None where a cell sorts by its text."""
    value = getattr(row, column.name)
    return float(value) if column.numeric and not missing(value) else None


def _round(samples_ns: tuple[int, ...], most: int) -> dict[str, Any]:
    kept = thinned(list(samples_ns), most)
    return {"count": len(samples_ns), "ms": [float(f"{ns / 1e6:.4g}") for ns in kept]}


def _operators(result: Result, most: int) -> dict[str, Any]:
    profile = result.check.profile
    # An emulator's profile times its host, not the chip.
    costs = profile.operators if profile and profile.evidence != "emulated" else ()
    total = sum(cost.cost for cost in costs)
    shares = {cost.name: f"{100 * cost.cost / total:.1f}" for cost in costs if total}
    operators = sorted(
        result.check.operators, key=lambda op: (not op.refusal, -float(shares.get(op.name, 0)))
    )
    share = "Share %" if profile and profile.evidence == "measured" else "Estimated share %"
    header = ["Operator", "Name", "Shapes", "Placed on", share, "Why"]
    rows = []
    for op in operators[:most]:
        place = "CPU" if op.on_cpu else result.cell.device.accelerator
        why = wording.detail(op.refusal) if op.refusal else ""
        rows.append([op.op_type, op.name, op.shapes, place, shares.get(op.name, ""), why])
    return {"count": len(operators), "header": header, "rows": rows}
