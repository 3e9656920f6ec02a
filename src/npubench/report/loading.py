"""A study's tables, for a notebook."""

import itertools
from pathlib import Path

import pandas as pd

from npubench.analysis.columns import AFTER_PARAMETERS, COLUMNS, TEXT
from npubench.errors import unknown
from npubench.report.csv_files import read_csv, study_folder


class Tables(dict[str, pd.DataFrame]):
    """A study's tables by name: `tables["summary"]`, or `tables.summary`."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(unknown("table", name, self))
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {len(frame):,} rows" for name, frame in self.items())


def load_tables(path: Path) -> Tables:
    folder = study_folder(path)
    files = [folder / "summary.csv", *sorted(folder.glob("tables/*.csv"))]
    return Tables({file.stem: _frame(file) for file in files})


def _frame(path: Path) -> pd.DataFrame:
    names, rows = read_csv(path)
    # The parameters come after `workload`, and may have the name of another table's column.
    after = names[1:] if names[:1] == ["workload"] else []
    parameters = set(itertools.takewhile(lambda name: name not in AFTER_PARAMETERS, after))
    columns = {}
    for i, name in enumerate(names):
        values = pd.Series([row[i] or None if i < len(row) else None for row in rows], dtype=object)
        is_text = name in COLUMNS and COLUMNS[name].quantity is TEXT and name not in parameters
        columns[name] = values.infer_objects() if is_text and values.any() else _parsed(values)
    return pd.DataFrame(columns)


def _parsed(values: pd.Series) -> pd.Series:
    """Truth values or numbers, if all are. A spreadsheet may have written decimal commas."""
    if values.notna().any() and values.dropna().str.lower().isin(["true", "false"]).all():
        return values.str.lower().map({"true": True, "false": False})
    # A column in which every comma may group thousands, as in 1,234, is ambiguous and stays text.
    has_decimals = values.str.contains(r",(?!\d{3}\b)", na=False).any()
    try:
        return pd.to_numeric(values.str.replace(",", ".") if has_decimals else values)
    except ValueError:
        return values.infer_objects()
