"""The report and closing text of a study of operators, whose hundreds of cells say one thing."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from npubench.analysis.columns import TEXT, Column, titled
from npubench.analysis.operator_support import IN_BITS, OTHER
from npubench.analysis.prose import operators as prose
from npubench.analysis.prose import scope
from npubench.analysis.view import View
from npubench.analysis.words import listing
from npubench.report import method, terminal
from npubench.report.blocks import Block, Items, Paragraph, Picture, Table, table
from npubench.report.tables import OPERATOR_CASE, SHEETS, Shown

_NAMES = Column("names", TEXT, "Operators", "The operators that have this in common")
_WHY = titled("reason", "Why")
_MOST_ROWS, _MOST_TERMINAL_ROWS = 1000, 12


def title(view: View) -> str:
    return f"ONNX's operators on {listing(f'the {d.kind}' for d in view.devices.values())}"


def sections(view: View, pictures: Sequence[Picture]) -> dict[str, list[Block]]:
    support, cases = view.operator_support, view.operator_cases
    faulty = cases[(cases["status"] != "ok") & cases["out_of_scope"].isna()]

    def listed(heading: str, rows: pd.DataFrame, columns: Shown, *, folded: bool) -> list[Table]:
        return table(heading, rows, _varied(view, columns), most=_MOST_ROWS, folded=folded)

    cured = _together(support.dropna(subset="cured_by"), ["device", "cured_by"])
    left_out = _together(support.drop_duplicates("operator"), ["out_of_scope"])
    uncured = ["operator", "device", "status", _WHY]
    other = faulty[faulty["role"] == OTHER]
    quantized = faulty[faulty["role"].isin(IN_BITS.values())]
    content: dict[str, list[Block]] = {
        "What was learned": [
            Paragraph(" ".join(scope.measured(view))),
            Items(list(prose.learned(view)), numbered=True),
            *pictures,
        ],
        "Which operators need work?": [
            *listed("Not ok with any rewrite", prose.uncured(view), uncured, folded=False),
            *listed("Ok after a rewrite", cured, ["device", "cured_by", _NAMES], folded=False),
            *listed("Other cases that are not ok", other, OPERATOR_CASE, folded=True),
            *listed("Not ok in 8 or 16 bits", quantized, OPERATOR_CASE, folded=True),
            *listed("Every operator", support, SHEETS["operator_support"].shown, folded=True),
            *(Paragraph(step.text, step.lead) for step in prose.next_steps(view)),
        ],
        "Which operators count?": [
            Paragraph(prose.SCOPE),
            *listed(
                "Out of scope", left_out, [titled("out_of_scope", "Why"), _NAMES], folded=False
            ),
        ],
        "Method": [Paragraph(prose.method(view)), *method.schemes(view)],
        "Machine and versions": method.machines(view),
        "Reproducing it": method.reproduction(view),
    }
    return {heading: blocks for heading, blocks in content.items() if blocks}


def closing(view: View, folder: Path) -> str:
    rows = _together(prose.uncured(view), ["device", "status"])
    columns = _varied(view, ["device", "status", _NAMES])
    tables = table("Not ok with any rewrite", rows, columns, most=_MOST_TERMINAL_ROWS)
    said = [" ".join(scope.measured(view)), *(f"- {point.lead}" for point in prose.learned(view))]
    said.append(f"{(folder / 'tables/operator_support.csv').as_posix()} has the reasons.")
    return terminal.closing_text(view, folder, tables, said, prose.next_steps(view))


def _together(rows: pd.DataFrame, alike: list[str]) -> pd.DataFrame:
    return rows.groupby(alike, sort=False)["operator"].agg(", ".join).reset_index(name=_NAMES.name)


def _varied(view: View, columns: Shown) -> Shown:
    return [column for column in columns if column != "device" or len(view.devices) > 1]
