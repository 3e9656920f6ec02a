"""The columns that the report's and the terminal's tables share."""

from collections.abc import Callable
from typing import Any

from npubench.analysis.words import decibels, estimate, latency_words, number, rate_words, text
from npubench.config.scenarios import BACK_TO_BACK
from npubench.report.blocks import Column
from npubench.store.labels import place_label


def words(title: str, field: str) -> Column:
    return Column(title, lambda row: text(getattr(row, field)))


def figures(title: str, field: str, form: Callable[[Any], str] = number) -> Column:
    return Column(title, lambda row: form(getattr(row, field)), numeric=True)


def megabytes(title: str, field: str) -> Column:
    return figures(title, field, lambda value: number(value / 1e6))


def _place(*fields: str) -> Column:
    def cell(row: Any) -> str:
        return place_label(text(row.device), *(text(getattr(row, field)) for field in fields))

    return Column("Device", cell)


WORKLOAD = words("Workload", "label")
SCHEME = words("Scheme", "scheme")
SCENARIO = Column("Scenario", lambda row: text(row.scenario).removeprefix(BACK_TO_BACK))
# What names a cell, and what names a check, which a device's modes share.
CELL = (WORKLOAD, SCHEME, _place("mode", "scenario"))
CHECK = (WORKLOAD, SCHEME, _place("compile_mode"))
STATUS = words("Status", "status")
EVIDENCE = words("Evidence", "evidence")
PRECISION = words("Computed in", "precision")
LATENCY = Column("Measured ms", lambda row: latency_words(row)[0], numeric=True)
INTERVAL = Column("95% interval", lambda row: latency_words(row)[1], numeric=True)
GOPS = Column("GOPS", rate_words, numeric=True)
RATE = figures("Runs per s", "runs_per_s")
PEAK = figures("% of peak", "peak_pct", lambda value: number(value, 2))
CEILING = figures("% of ceiling", "ceiling_pct", lambda value: number(value, 2))
DEMANDS = words("Asks the caller for", "demands")
ESTIMATE = figures("Estimated ms", "estimate_ms", estimate)
SNR = figures("SNR dB", "snr_db", decibels)
ROUND = figures("Round", "round", text)
STEP = (words("Step", "step"), STATUS, LATENCY, INTERVAL, PEAK, ESTIMATE, SNR)
OPERATOR = words("Operator", "op_type")
SHAPES = words("Shapes", "shapes")
OPERATOR_PLACE = (
    OPERATOR,
    words("Name", "name"),
    SHAPES,
    words("Placed on", "ran_on"),
    words("Why", "reason"),
)
COSTS = (
    # A row is a named tuple, whose own `count` method the column's name replaces.
    figures("Count", "count", text),
    figures("Profiled ms", "time_ms"),
    figures("Cycles", "cycles"),
    figures("Estimated ms", "estimate_ms"),
    figures("Share %", "share_pct", decibels),
)
