"""The report's content: what was found, then the evidence, then how far to trust it."""

from collections.abc import Sequence

from npubench.analysis import details
from npubench.analysis.columns import CHECK_DEVICE
from npubench.analysis.headlines import headlines
from npubench.analysis.view import View
from npubench.analysis.words import listing
from npubench.report import method
from npubench.report.blocks import Block, Paragraph, Picture, Sections, table
from npubench.report.tables import OPERATOR, SHEETS, operator_times
from npubench.report.threats import threats

_MOST_FOLDS = 40
_LEADING = (
    *("tokens", "expected", "verdict", "placement", "accuracy", "quality", "speed", "normal"),
    *("predictions", "estimates", "repairs", "advice", "missing"),
)


def sections(view: View, pictures: Sequence[Picture]) -> Sections:
    answers = headlines(view)
    # With no time measured, the estimates are the study's answer about speed.
    leading = [topic for topic in _LEADING if topic != "estimates" or "speed" not in answers]

    def shown(*kinds: str) -> list[Block]:
        return [picture for kind in kinds for picture in pictures if picture.kind == kind]

    def said(topic: str) -> list[Block]:
        later = topic in answers and topic not in leading
        return [Paragraph(answers[topic].answer)] if later else []

    content: dict[str, list[Block]] = {
        "Findings": [
            *(Paragraph(answers[t].answer, answers[t].question) for t in leading if t in answers),
            *shown("verdicts"),
        ],
        "Language models": shown("llm"),
        "Throughput": [*shown("throughput", "latency", "frontier"), *said("estimates")],
        "Predicted times": shown("chips", "predictions"),
        "Accuracy": shown("error"),
        "Placement": shown("placement"),
        "Where the time goes": [
            *said("costs"),
            *said("parts"),
            *shown("time", "parts", "traffic"),
            *_profiles(view),
        ],
        "Modes": [*shown("modes"), *_no_modes(view)],
        "Scenarios": shown("scenarios", "sustained"),
        "Energy": said("energy"),
        "The ladder": shown("ladder"),
        "Imported results": [],
        "The roofline": [*said("ceilings"), *(shown("roofline") or _no_roofline(view))],
        "The study's own figures": [*shown("own"), *_undrawn(view, len(shown("own")))],
        "Cells that need a look": shown("status"),
        "Threats to validity": threats(view),
        "Method": method.method(view),
        "Machine and versions": method.machines(view),
        "Reproducing it": method.reproduction(view),
    }
    for sheet in SHEETS.values():
        if sheet.section:
            content[sheet.section] += sheet.tables((sheet.report_rows or sheet.rows)(view))
    content["Placement"] += _fallbacks(view)
    return {title: blocks for title, blocks in content.items() if blocks}


def _fallbacks(view: View) -> list[Block]:
    """The operators of each model that falls back, and of the first that doesn't."""
    placed = view.placed
    if placed.empty:
        return []
    whole = view.in_focus(placed[placed["cpu_ops"] == 0]).drop_duplicates(["scheme", "device"])
    chosen = placed[(placed["cpu_ops"] > 0) | placed.index.isin(whole.index[:6])]
    operators = details.operators(chosen.head(_MOST_FOLDS))
    blocks: list[Block] = []
    for row in chosen.head(_MOST_FOLDS).itertuples():
        line = row.result.check.placement(row.result.cell.device.accelerator)
        rows = operators.loc[[row.Index]]
        rows = rows.sort_values("ran_on", key=lambda places: places != "CPU", kind="stable")
        title = f"{row.model} on {CHECK_DEVICE.cell(row)}: {line}"
        blocks += table(title, rows, OPERATOR, most=40, folded=True)
    return [*blocks, Paragraph("tables/operators.csv lists every operator of every cell.")]


def _profiles(view: View) -> list[Block]:
    if view.profiles.empty:
        return []
    note = "Profiles come from separate runs, which profiling slows; they are all in profiles/."
    if (view.profiles["evidence"] == "emulated").any():
        note += " An emulator's are left out here, since they time its host and not the chip."
    return [*operator_times(view, 8)[:_MOST_FOLDS], Paragraph(note)]


def _no_modes(view: View) -> list[Block]:
    emulated = view.cells[view.cells["evidence"] == "emulated"]["device"]
    needs = f"Timing the modes of {listing(emulated)} needs the hardware, whose clocks they set."
    return [] if emulated.empty else [Paragraph(needs)]


def _no_roofline(view: View) -> list[Block]:
    if view.study.ceilings or view.single_runs[["latency_ms", "estimate_ms"]].isna().all(axis=None):
        return []
    needs = "It needs the ceilings: run the ready study called ceiling, then this one again."
    return [Paragraph(needs)]


def _undrawn(view: View, drawn: int) -> list[Block]:
    left = len(view.study.config["report"].get("figures", ())) - drawn
    needs = f"{left} of them can't be drawn: no cell that passes the filter has both x and y."
    return [Paragraph(needs)] if left else []
