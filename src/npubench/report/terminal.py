"""What a run ends with: a short table, the lessons, and the next steps."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from npubench.analysis.columns import CELL, PREDICTED, TEXT, Column, titled
from npubench.analysis.llm import rates
from npubench.analysis.names import chip_title
from npubench.analysis.prose import advice, correctness, estimates, llm, outlook, scope, speed
from npubench.analysis.prose.lessons import lessons
from npubench.analysis.prose.point import Point
from npubench.analysis.status import other_precision
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import band, counted, missing, predicted
from npubench.config.scenarios import PHASES
from npubench.report.blocks import Table, table
from npubench.report.plain import grid, paragraphs, printable
from npubench.report.tables import PART, STEP, operator_times

_MOST_ROWS, _MOST_MODELS = 16, 3


def closing(view: View, folder: Path) -> str:
    tables = [*_cells(view), *_llm_rates(view), *_parts(view)]
    # Every chip gets a row only where predictions are all that the study gives.
    if never_ran := view.all_cells["snr_db"].isna().all():
        tables += [*_chips(view), *_llm_predictions(view)]
    learned = [" ".join(scope.measured(view)), *(f"- {point.lead}" for point in lessons(view))]
    steps = [*advice.repairs(view), *advice.improvements(view)]
    if not steps or never_ran:
        steps += itertools.islice(advice.further_runs(view), 1)
    notes = (f"Note: {note}" for note in _notes(view))
    scores = [
        *correctness.task_scores(view, _MOST_MODELS + 1),
        " ".join(correctness.preparation(view)),
        *_llm_answers(view),
    ]
    return closing_text(view, folder, tables, [*filter(None, scores), *learned, *notes], steps)


def closing_text(
    view: View, folder: Path, tables: Iterable[Table], said: Iterable[str], steps: Iterable[Point]
) -> str:
    counts = {"failed": 0} | view.all_cells["status"].value_counts().to_dict()
    tally = ", ".join(f"{n} {status}" for status, n in sorted(counts.items(), key=lambda p: -p[1]))
    ending = [
        f"{counted(len(view.all_cells), 'cell')}: {tally}.",
        f"Report: {(folder / 'report.html').as_posix()}",
    ]
    blocks = [
        render(tables),
        paragraphs(said),
        paragraphs(f"Next: {step.lead} {step.text}" for step in steps),
        "\n".join(ending),
    ]
    return "\n" + "\n\n".join(filter(None, blocks)) + "\n"


def _notes(view: View) -> Iterator[str]:
    """Why a number may mislead, or why one that the user would look for is missing."""
    yield from itertools.islice(speed.timing_warnings(view, view.timing_warnings), 1)
    yield from llm.notes(view)
    changed = (result.workload.changes for result in view.study.results if result.workload.changes)
    yield from map(wording.details, itertools.islice(changed, 1))
    if view.all_cells["energy_j"].isna().all():
        yield from speed.energy(view)
    if view.swept.dropna(subset="estimate_ms")["backend"].nunique() > 1:
        yield "Each vendor's compiler estimates in its own way, so don't compare their estimates."
    yield from view.findings.loc[view.findings["kind"] == "whole_table", "detail"][:1]
    # The lessons have the notes of the predictions that they quote.
    said = " ".join(point.lead for point in lessons(view))
    yield from (n for n in view.swept["prediction_note"].dropna().unique()[:2] if n not in said)
    if view.all_cells["status"].eq("fallback").any():
        return
    if view.all_cells["estimate_ms"].isna().all():
        yield from itertools.islice(estimates.no_estimate(view), 1)
    elif view.all_cells["predicted_ms"].isna().all() and _has_files(view.all_cells):
        yield from itertools.islice(outlook.no_prediction(view), 1)


def _cells(view: View) -> list[Table]:
    if len(view.study.ladder_only) == len(view.all_cells):
        return table("The ladder", view.ladder, STEP)
    cells = view.swept[~view.swept["has_token_rates"]]
    rows, title = _few(view, cells), []
    one_label = rows["label"].nunique() == 1
    columns = [*(CELL[1:] if one_label else CELL), "status", "evidence"]
    if rows["unchecked"].any() or any(map(other_precision, rows["result"])):
        columns.append("precision")
    columns.append("latency_ms")
    if not view.scenarios.empty:
        columns.append("runs_per_s")
    columns += ["peak_pct", "ceiling_pct", "energy_j", "predicted_ms", "estimate_ms", "snr_db"]
    if (rows["part_snr_db"] < view.study.gate.min_snr_db).any():
        columns.append("part_snr_db")
    # A generated workload's seeded weights give these no meaning.
    if rows["score_samples"].notna().any():
        columns += ["score_name", "score", "score_evidence"]
    elif _has_files(rows):
        columns += ["cosine", "exact_agreement", "score"]
    if one_label:
        title.append(rows["label"].iloc[0])
    if len(rows) < len(cells):
        title.append(f"{len(rows)} of the {len(view.all_cells):,} cells; summary.csv has all")
    rows = rows.assign(label=rows["label"].map(view.names.tag))
    return table(": ".join(title), rows, dict.fromkeys([*columns, *view.study.gate.limits()]))


def _few(view: View, cells: pd.DataFrame) -> pd.DataFrame:
    """Every cell, or else the best of ever larger groups, until the table is short."""
    if len(cells) <= _MOST_ROWS:
        return cells
    rows = view.in_focus(cells)
    for group in (["label", "scheme", "device", "scenario"], ["label", "device"]):
        if len(rows) > _MOST_ROWS:
            groups = rows.groupby(group, dropna=False)
            rows = rows.loc[sorted(view.best(own).name for _, own in groups)]
    return rows.head(_MOST_ROWS)


def _has_files(cells: pd.DataFrame) -> bool:
    return any(result.cell.workload.file for result in cells["result"])


def _chips(view: View) -> list[Table]:
    """A row for each chip, and a column for each of the first few models."""
    rows = view.in_focus(view.predictions).drop_duplicates(["model", "chip"])
    if rows.empty:
        return []
    texts = [
        "" if missing(ms) else f"{predicted(ms)} ({band(low, high)})"
        for ms, low, high in rows[list(PREDICTED)].to_numpy()
    ]
    across = "scheme" if rows["label"].nunique() == 1 else "model"
    wide = rows.assign(text=texts).pivot_table("text", "chip", across, "first", sort=False)
    shown = wide.iloc[:, :_MOST_MODELS]
    title = "Predicted ms, not measured: {case}, in {mode}, and its 90% band"
    title = title.format_map(view.predicted_by)
    if len(wide.columns) > _MOST_MODELS:
        title += f" (first {_MOST_MODELS} of {len(wide.columns)} models)"
    columns = [Column(name, TEXT, printable(name), "") for name in ("Chip", *shown.columns)]
    body = [(chip_title(chip), *cells) for chip, *cells in shown.itertuples() if any(cells)]
    return [Table(title, columns, body)]


def _llm_rates(view: View) -> list[Table]:
    """Narrower than in the report."""
    built = view.llm[view.llm["layers_built"].notna()]
    shown: list[str | Column] = [*_varied(built, "label"), "scheme", "device"]
    shown += [*_varied(built, "mode"), "status", "evidence"]
    for kind, phase in itertools.product(("", "extrapolated_"), reversed(PHASES)):
        title = f"{kind}{phase} tokens/s".replace("_", " ").capitalize()
        shown.append(titled(f"{kind}{phase}_tokens_per_s", title))
    # Seeded tokens give these no meaning.
    if any(result.cell.workload.tokenizer for result in built["result"]):
        shown += [
            "top1_agreement",
            titled("kl_divergence", "KL"),
            "perplexity",
            "reference_perplexity",
        ]
        shown.append("wider_share")
    return table("", built, shown, most=2 * _MOST_ROWS)


def _llm_answers(view: View) -> Iterator[str]:
    """To the first question. The report has the others."""
    for (_, question), rows in list(
        rates.answers(view.llm).groupby(["label", "question"], sort=False)
    )[:1]:
        yield f'Asked "{question}", it begins like this, in each scheme on the CPU:'
        yield from (f"- {row.scheme}: {' '.join(row.answer.split())}" for row in rows.itertuples())


def _llm_predictions(view: View) -> list[Table]:
    """For the study's own chips, or for all if it only predicts."""
    rows = rates.across_chips(view.llm)
    if view.llm["layers_built"].notna().any():
        rows = rows[rows["chip"].isin(rates.chips_of(view.llm))]
    shown: list[str | Column] = [*_varied(rows, "model", "context"), titled("chip", "Chip")]
    for phase in reversed(PHASES):
        stem = f"predicted_{phase}"
        shown += [titled(f"{stem}_tokens_per_s", phase.capitalize()), f"{stem}_lo_tokens_per_s"]
    shown += ["prompt_tokens", titled("predicted_first_token_ms", "First token ms"), "memory_bytes"]
    rows = rows.dropna(subset="predicted_decode_tokens_per_s")
    runtime = view.predicted_by["runtime"]
    title = f"Predicted tokens/s, not measured: on the NPU in 4 bits, with {runtime}"
    return table(title, rows.assign(chip=rows["chip"].map(chip_title)), shown, most=2 * _MOST_ROWS)


def _varied(rows: pd.DataFrame, *names: str) -> list[str]:
    return [name for name in names if rows[name].nunique() > 1]


def _parts(view: View) -> list[Table]:
    groups = view.in_focus(view.parts).groupby(["label", "scheme", "device"], sort=False)
    title = "{} {} on {}, by part: estimated, not measured"
    shown = [name for name in PART if name != "last_op"]
    return [
        t for key, own in list(groups)[:_MOST_MODELS] for t in table(title.format(*key), own, shown)
    ]


def operators(view: View) -> str:
    models = operator_times(view, 6, per_model=True)
    several = len(view.measured_profiles.drop_duplicates(["label", "scheme"])) > 1
    text = render([*models, *(operator_times(view, 6) if several else ())])
    return text and f"\n{text}\n"


def render(tables: Iterable[Table]) -> str:
    return "\n\n".join(map(_text, tables))


def _text(shown: Table) -> str:
    right = [index for index, column in enumerate(shown.columns) if column.numeric]
    body = grid([column.title for column in shown.columns], shown.rows, right)
    return f"{printable(shown.title)}\n{body}" if shown.title else body
