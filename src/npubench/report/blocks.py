"""What a report is made of, before it is HTML, Markdown or terminal text. All text is plain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from npubench.analysis.columns import COLUMNS, Column
from npubench.analysis.prose.point import Point


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""


@dataclass(frozen=True)
class Items:
    items: Sequence[Point]
    numbered: bool


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    # A folded table shows only its title until the reader opens it.
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    # Which of the study's kinds of figure it is, and the file to show.
    kind: str
    file: str


@dataclass(frozen=True)
class Code:
    text: str
    # Code with a title is shown folded.
    title: str = ""


@dataclass(frozen=True)
class Page:
    """The page of samples, shown within the report wherever it can be found."""

    address: str
    text: str


Block = Paragraph | Items | Table | Picture | Code | Page


def table(
    title: str,
    frame: pd.DataFrame,
    columns: Iterable[str | Column],
    *,
    most: int = 300,
    folded: bool = False,
) -> list[Table]:
    """Leaves out columns with no title or no content. A frame with no rows gives no table."""
    rows = list(frame.head(most).itertuples())
    known = [COLUMNS[column] if isinstance(column, str) else column for column in columns]
    filled = [(column, [column.cell(row) for row in rows]) for column in known if column.title]
    filled = [(column, cells) for column, cells in filled if any(cells)]
    if len(frame) > most:
        title += f" (first {most} of {len(frame):,} rows)"
    body = list(zip(*(cells for _, cells in filled), strict=True))
    return [Table(title, [column for column, _ in filled], body, folded)] if body else []
