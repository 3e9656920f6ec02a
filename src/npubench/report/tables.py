"""Every table. An entry of SHEETS gives three files under tables/. sections.py places it."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from npubench.analysis import details, gallery, imported_time, releases, timeline
from npubench.analysis.columns import (
    CELL,
    CELL_KEY,
    CHECK,
    CHECK_KEY,
    COLUMNS,
    LATENCY,
    MS,
    PREDICTED,
    TEXT,
    Column,
    titled,
)
from npubench.analysis.llm import rates
from npubench.analysis.llm.columns import ANSWERS
from npubench.analysis.operator_support import IN_BITS, OF_QUANTIZED, has_floats
from npubench.analysis.reasons import cause_of
from npubench.analysis.view import View
from npubench.analysis.words import text
from npubench.report.blocks import Table, table

Rows = Callable[[View], pd.DataFrame]
Shown = Sequence[str | Column]

STEP = ("step", "status", *LATENCY, "peak_pct", "estimate_ms", "snr_db")
OPERATOR = ("op_type", "name", "shapes", "ran_on", titled("reason", "Why"))
PART = ("part", "first_op", "last_op", "op_types", "macs_pct", "estimate_ms", "estimate_pct")
_RATES = (
    *("decode_tokens_per_s", "decode_lo_tokens_per_s", "prefill_tokens_per_s"),
    *("prefill_lo_tokens_per_s", "first_token_ms"),
)
_LLM: Shown = (
    *(
        "model",
        "context",
        "chunk",
        "prompt_tokens",
        "scheme",
        "device",
        "mode",
        "status",
        "evidence",
    ),
    *(kind + name for kind in ("", "extrapolated_", "predicted_") for name in _RATES),
    "predicted_runtime",
    *("decode_verdict", "prefill_verdict", "top1_agreement", "late_top1_agreement"),
    *("kl_divergence", "perplexity", "reference_perplexity", "wider_share", "memory_bytes"),
)
_LLM_CHIPS: Shown = (
    *("model", "context", "prompt_tokens", titled("chip", "Chip")),
    *(f"predicted_{name}" for name in _RATES),
    *("memory_bytes", "prediction_reason", "prediction_note"),
)
_PREDICTION = ("precision", *PREDICTED, "predicted_for", "prediction_reason", "prediction_note")
_TASK = (
    *("status", "task", "score_name", "score", "score_lo", "score_hi", "reference_score"),
    *("agreement", "answers", "same_answers", "near_ties", "score_evidence", "score_samples"),
    *("device_samples", "device_agreement"),
)
_RATIO = ("ratio", "ratio_lo", "verdict", "reason")
_COSTS = (
    "count",
    titled("time_ms", "Profiled ms"),
    "cycles",
    replace(COLUMNS["estimate_ms"], quantity=MS),
    "share_pct",
)
_ATTEMPT: Shown = (
    *("status", "evidence", "cpu_ops", "snr_db"),
    replace(COLUMNS["latency_ms"], row_format=None),
    "estimate_ms",
)
_CUTS = {"type": ["op_type"], "type and shape": ["op_type", "shapes"]}
_FOLD_ABOVE = 10


@dataclass(frozen=True)
class Sheet:
    # It may have the fields of `View.predicted_by`.
    title: str
    # The whole table, for its CSV file.
    rows: Rows
    # The columns in which people read it.
    shown: Shown
    # The rows that the report shows, if not all.
    report_rows: Rows | None = None
    # The columns that its CSV file has after `compile_mode`.
    newer: Sequence[str] = ()

    def tables(self, view: View, rows: pd.DataFrame, most: int = 300) -> list[Table]:
        title = self.title.format_map(view.predicted_by)
        if "share_pct" in rows and (rows["evidence"] == "emulated").any():
            title += "; an emulator's shares are its host's, and say nothing of a chip"
        return table(title, rows, self.shown, most=most, folded=len(rows) > _FOLD_ABOVE)


def _of_cells(
    title: str, rows: Rows, values: Shown, lead: Shown = CELL, *, causes_only: bool = False
) -> Sheet:
    """Some columns of the summary, after those that name a cell.

    With `causes_only`, the report leaves out the remarks in a `reason`, which most rows repeat.
    """
    names = [*CELL_KEY, "status", "evidence", *(getattr(v, "name", v) for v in values)]
    shown = dict.fromkeys([*lead, *values])

    def brief(view: View) -> pd.DataFrame:
        cells = rows(view)
        return cells.assign(reason=[cause_of(result, view.study) for result in cells["result"]])

    return Sheet(title, lambda view: rows(view)[names], list(shown), brief if causes_only else None)


def _of_checks(title: str, rows: Rows, values: Sequence[str], newer: Sequence[str]) -> Sheet:
    own = ["evidence", *values, *newer]
    return Sheet(title, lambda view: rows(view)[CHECK_KEY + own], [*CHECK, *own], newer=newer)


def _of_profiles(within: list[str], cut: str) -> Sheet:
    lead: Shown = CHECK if within == CHECK_KEY else within
    return Sheet(
        "Profiles by operator",
        lambda view: details.time_by(view.profiles, within, _CUTS[cut]),
        [*lead, "evidence", *_CUTS[cut], *_COSTS],
    )


def _set_up(title: str, *names: str) -> Column:
    def cell(row: Any) -> str:
        return ", ".join(filter(None, (text(getattr(row, name)) for name in names)))

    return Column(names[0], TEXT, title, "The fastest scheme and mode within the error gate", cell)


def _when_quantized(role: str) -> Column:
    def cell(row: Any) -> str:
        status, cure, used = (text(getattr(row, f"{name}_{role}")) for name in OF_QUANTIZED)
        if cure:
            return f"ok after {cure}"
        return f"ok in {used}" if status == "ok" and has_floats(used) else status

    return replace(COLUMNS[f"status_{role}"], row_format=cell)


def _other_cases(row: Any) -> str:
    cured = f", {row.cases_cured} cured" if row.cases_cured else ""
    return f"{row.cases_ok} of {row.cases} ok{cured}" if row.cases else ""


SHEETS = {
    "verdicts": Sheet(
        "Each device against the baseline; above 1 is faster",
        lambda view: view.verdicts.drop(columns="doubted"),
        [
            "label",
            "scenario",
            _set_up("Device's best", "device", "scheme", "mode"),
            _set_up("Baseline's best", "baseline", "baseline_scheme", "baseline_mode"),
            *_RATIO,
        ],
        lambda view: view.verdicts.dropna(subset="ratio"),
    ),
    "speed": _of_cells(
        "Measured times",
        lambda view: view.timed,
        ["precision", *LATENCY, "gops", "peak_pct", "ceiling_pct", "demands"],
        lead=[*CELL, "status"],
    ),
    "expected": _of_cells(
        "Measured times, beside the prediction: {case}, in {mode}",
        lambda view: view.timed.dropna(subset=["predicted_ms", "published_ms"], how="all"),
        [*LATENCY, *PREDICTED, "published_ms", "published_for"],
    ),
    # With no `evidence`, which for a real chip's row would say "measured".
    "predictions": Sheet(
        "Predicted times, which are not measurements: {case}, in {mode}",
        lambda view: view.checks[[*CHECK_KEY, *_PREDICTION]].dropna(
            subset=["predicted_ms", "prediction_reason"], how="all"
        ),
        [*CHECK, *_PREDICTION],
        # The text gives the reasons for the others.
        lambda view: view.checks.dropna(subset="predicted_ms"),
    ),
    "chips": Sheet(
        "Predicted times on each chip, which are not measurements: {case}, in {mode}",
        lambda view: view.predictions.drop(columns="model"),
        [
            *CHECK,
            titled("chip", "Chip"),
            *PREDICTED,
            "predicted_peak_pct",
            "published_ms",
            "published_for",
            "prediction_reason",
            titled("prediction_note", ""),
        ],
    ),
    "llm": Sheet(
        "Language models; only the columns that say so are measured",
        lambda view: view.llm.drop(columns="result"),
        _LLM,
    ),
    "llm_chips": Sheet(
        "Predicted rates on each chip, which are not measurements: with {runtime}",
        lambda view: rates.across_chips(view.llm),
        _LLM_CHIPS,
    ),
    "llm_answers": Sheet(
        "How answers begin, computed on the CPU in each scheme's own arithmetic",
        lambda view: rates.answers(view.llm),
        ANSWERS,
    ),
    "llm_imported": Sheet(
        "Rates that {publisher} published, which this study did not measure",
        lambda view: rates.imported(view.llm),
        [
            *("model", titled("chip", "Chip"), "runtime", "unit", "context"),
            *("imported_decode_tokens_per_s", "imported_prefill_tokens_per_s"),
        ],
    ),
    "estimates": _of_cells(
        "The compiler's estimates, which are not measurements",
        lambda view: view.checks.dropna(subset="estimate_ms"),
        ["precision", "estimate_ms", "estimate_lo_ms", "estimate_hi_ms", "estimate_for", "demands"],
        lead=[*CELL, "status"],
    ),
    "accuracy": _of_checks(
        "Error against the float reference",
        lambda view: view.checks.dropna(subset="snr_db"),
        [
            "precision",
            "mae",
            "max_error",
            "snr_db",
            "scheme_snr_db",
            "device_snr_db",
            "error_origin",
        ],
        ["part_snr_db", "cosine", "top1_agreement", "exact_agreement", "score"],
    ),
    "task": Sheet(
        "The task's own score",
        lambda view: view.checks.dropna(subset="score_samples")[[*CHECK_KEY, *_TASK]],
        [*CHECK, *_TASK],
    ),
    "outputs": Sheet(
        "Error of each output",
        lambda view: details.output_errors(view.all_checks),
        [*CHECK, "evidence", "output", *details.OUTPUT_MEASURES],
    ),
    "placement": _of_checks(
        "Operators on each side",
        lambda view: view.placed,
        ["device_ops", "cpu_ops", "partitions"],
        ["cpu_macs_pct"],
    ),
    "fallbacks": Sheet(
        "Why operators fall back, the most arithmetic first",
        lambda view: details.fallback_causes(view.all_checks, view.study),
        [*CHECK, "root", "count", "macs_pct", titled("reason", "Why"), "next_step"],
    ),
    "memory": Sheet(
        "Memory as the compiler plans it, not measured",
        lambda view: details.memory(view.all_checks),
        [*CHECK, "area", *details.MEMORY_USE],
    ),
    "modes": Sheet(
        "Each mode against the first that its device lists; above 1 is faster",
        lambda view: view.modes.drop(columns="doubted"),
        ["label", "scheme", "scenario", "device", "mode", "baseline_mode", *_RATIO],
    ),
    "scenarios": _of_cells(
        "Measured times by scenario",
        lambda view: view.scenarios,
        [*LATENCY, "p90_ms", "p99_ms", "runs_per_s", "peak_memory_bytes"],
    ),
    "energy": _of_cells(
        "Measured energy",
        lambda view: view.all_cells.dropna(subset="energy_j"),
        ["energy_j", "net_energy_j", "power_w", "idle_power_w", "energy_rail", "energy_reason"],
    ),
    "ladder": _of_cells(
        "Each step of the ladder",
        lambda view: view.ladder,
        ["step", *LATENCY, "peak_pct", "estimate_ms", "snr_db", "demands", "reason"],
        lead=STEP,
        causes_only=True,
    ),
    "imported": _of_cells(
        "Other people's results, which this study did not measure",
        lambda view: view.imported,
        ["imported_ms", "imported_gops", "estimate_ms", "mae", titled("reason", "Source")],
    ),
    "imported_time": Sheet(
        "Where other people's times went, by their profiles",
        lambda view: imported_time.frame(view.study),
        [
            "label",
            "scheme",
            "device",
            "spent_on",
            replace(COLUMNS["imported_ms"], quantity=MS),
            "share_pct",
        ],
    ),
    "releases": Sheet(
        "Each release against the one before it",
        releases.published,
        [*CELL, *(name for name in releases.VALUES if name not in ("release", "reason"))],
    ),
    "gallery": Sheet(
        "Each workload's best set-up on each chip",
        lambda view: gallery.frame(view)[list(gallery.VALUES)],
        [name for name in gallery.VALUES if name != "device_samples"],
    ),
    "parts": Sheet(
        "The compiler's estimate by part of the graph, which is not a measurement",
        lambda view: view.parts,
        [*CHECK, *PART],
    ),
    "units": Sheet(
        "The compiler's estimate by unit of the NPU, which is not a measurement",
        lambda view: view.units,
        [*CHECK, *timeline.OF_UNITS],
        lambda view: view.in_focus(view.units),
    ),
    "layers": Sheet(
        "The compiler's estimate by layer, which is not a measurement",
        lambda view: timeline.by_layer(view.all_checks),
        [*CHECK, *timeline.OF_LAYERS],
        lambda view: timeline.by_layer(view.in_focus(view.checks)).groupby(level=0).head(8),
    ),
    "findings": Sheet(
        "Findings for each model, the most costly first",
        lambda view: view.findings.drop(columns=["model", "series", "status", "finding"]),
        [*CELL, "cost_pct", "cost_of", "evidence", "detail", "next_step"],
        # A model's modes mostly share their findings, so the report shows those of one mode.
        lambda view: view.in_focus(view.findings[view.findings.index.isin(view.checks.index)]),
        newer=["remedies"],
    ),
    "problems": _of_cells(
        "Cells that are not ok",
        lambda view: view.all_cells[view.all_cells["status"] != "ok"],
        [titled("reason", "Why")],
        lead=[*CELL, "status"],
        causes_only=True,
    ),
    "advice": Sheet(
        "Each change that was tried on a faulty cell",
        lambda view: details.attempts(view.all_cells),
        [*CELL, "change", "cures", *_ATTEMPT, titled("reason", "What is still wrong")],
    ),
    "warnings": _of_cells(
        "Warnings about the times",
        lambda view: view.timing_warnings,
        ["kind", "text"],
    ),
    "operators": Sheet(
        "Where each operator ran",
        lambda view: details.operators(view.all_checks),
        [*CHECK, *OPERATOR],
        newer=("root", "macs"),
    ),
    "operator_support": Sheet(
        "Every operator",
        lambda view: view.operator_support,
        [
            *("operator", "device", "status", "cured_by"),
            *map(_when_quantized, IN_BITS.values()),
            replace(COLUMNS["cases"], quantity=TEXT, row_format=_other_cases),
        ],
    ),
    "operator_cases": Sheet(
        "Every case of each operator",
        lambda view: view.operator_cases.drop(columns=["role", "standard", "out_of_scope"]),
        ["operator", "case", "scheme", "device", "status", "cured_by", titled("reason", "Why")],
    ),
    "time_by_type": _of_profiles(CHECK_KEY, "type"),
    "time_by_shape": _of_profiles(CHECK_KEY, "type and shape"),
    "total_time_by_type": _of_profiles(["device"], "type"),
    "total_time_by_shape": _of_profiles(["device"], "type and shape"),
    "error_growth": Sheet(
        "Error after each operator; with no device, the scheme's own",
        lambda view: details.error_growth(view.all_checks),
        [*CHECK, "evidence", "op_type", "name", "snr_db"],
    ),
    "rounds": Sheet(
        "Each round",
        lambda view: details.rounds(view.all_cells),
        [*CELL, "round", "time_ms", "runs"],
    ),
    "samples": Sheet(
        "Each run",
        lambda view: details.samples(view.all_cells),
        [*CELL, "round", "phase", "time_ms"],
    ),
}


def operator_times(view: View, most: int, *, per_model: bool = False) -> list[Table]:
    """Measured time by operator, for each model or else over all models on each device."""
    within = CHECK_KEY if per_model else ["device"]
    title = "{0} {1} on {2}" if per_model else "All models on {0}"
    profiles, tables = view.measured_profiles, defaultdict[Any, list[Table]](list)
    for cut, by in _CUTS.items():
        for key, rows in details.time_by(profiles, within, by).groupby(within, sort=False):
            name = f"{title.format(*key)}, by {cut}"
            tables[key] += table(name, rows, [*by, *_COSTS], most=most, folded=True)
    return list(itertools.chain(*tables.values()))
