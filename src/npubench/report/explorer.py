"""The HTML report's table of every cell, and what each opens."""

from dataclasses import dataclass
from typing import Any

from npubench.analysis import details
from npubench.analysis.view import View
from npubench.analysis.words import missing, text
from npubench.report import columns as c
from npubench.report.blocks import Column, Table, table
from npubench.report.plain import cost_words
from npubench.store.samples import thinned

# Beyond these a page would be slow to open, and tables/ has everything.
_ALL_SAMPLES, _ALL_OPERATORS, _MOST_OPERATORS = 400_000, 60_000, 1000
# Each column, and the number that it sorts by.
_COLUMNS: tuple[tuple[Column, str | None], ...] = (
    *((column, None) for column in (*c.CELL, c.STATUS, c.EVIDENCE, c.PRECISION)),
    *((c.LATENCY, "latency_ms"), (c.INTERVAL, "latency_lo_ms"), (c.GOPS, "gops")),
    *((c.PEAK, "peak_pct"), (c.ESTIMATE, "estimate_ms"), (c.SNR, "snr_db")),
)


@dataclass(frozen=True)
class Explorer:
    table: Table
    # For each row, what its cells sort by: a number, or None to go by the text.
    keys: list[list[float | None]]
    opened: dict[str, Any]


def explorer(view: View) -> Explorer:
    cells, fields = view.all_cells, {column.title: field for column, field in _COLUMNS}
    (shown,) = table("", cells, [column for column, _ in _COLUMNS], most=len(cells))
    used = [fields[column.title] for column in shown.columns]
    keys = [
        [None if not field or missing(row[field]) else float(row[field]) for field in used]
        for row in cells[list(filter(None, used))].to_dict("records") or [{}] * len(cells)
    ]
    checks = {details.key_of(row): row.Index for row in view.all_checks.itertuples()}
    positions = {key: position for position, key in enumerate(checks)}
    most_operators = min(max(_ALL_OPERATORS // len(checks), 5), _MOST_OPERATORS)
    rounds = sum(len(result.rounds) for result in view.study.results)
    most_samples = max(_ALL_SAMPLES // max(rounds, 1), 5)
    found: dict[int, list[str]] = {}
    for row in view.findings.itertuples():
        found.setdefault(row.Index, []).append(f"{cost_words(row)}{row.detail} {row.next_step}")
    opened = {
        "checks": [_operators(view, index, most_operators) for index in checks.values()],
        "cells": [
            {
                "check": positions[details.key_of(row)],
                "notes": list(filter(None, map(text, (row.reason, row.warnings)))),
                "findings": found.get(row.Index, []),
                "rounds": [
                    {
                        "count": len(one.samples_ns),
                        "ms": [
                            float(f"{ns / 1e6:.4g}")
                            for ns in thinned(list(one.samples_ns), most_samples)
                        ],
                    }
                    for one in view.study.results[row.Index].rounds
                    if one.samples_ns
                ],
            }
            for row in cells.itertuples()
        ],
    }
    return Explorer(shown, keys, opened)


def _operators(view: View, index: int, most: int) -> dict[str, Any]:
    result = view.study.results[index]
    profile = result.check.profile
    # An emulator's shares are its host's.
    costs = profile.operators if profile and profile.evidence != "emulated" else ()
    total = sum(cost.cost for cost in costs)
    shares = {cost.name: f"{100 * cost.cost / total:.1f}" for cost in costs if total}
    operators = sorted(
        result.check.operators, key=lambda op: (not op.reason, -float(shares.get(op.name, 0)))
    )
    share = "Share %" if profile and profile.evidence == "measured" else "Estimated share %"
    return {
        "count": len(operators),
        "header": ["Operator", "Name", "Shapes", "Placed on", share, "Why"],
        "rows": [
            [
                op.op_type,
                op.name,
                op.shapes,
                "CPU" if op.on_cpu else result.cell.device.accelerator,
                shares.get(op.name, ""),
                op.reason,
            ]
            for op in operators[:most]
        ],
    }
