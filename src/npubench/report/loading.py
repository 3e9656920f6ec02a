"""A study's tables, for a notebook."""

from pathlib import Path

import pandas as pd

from npubench.errors import unknown
from npubench.report.csv_files import read_csv
from npubench.report.folders import study_folder


class Tables(dict[str, pd.DataFrame]):
    """By name: `tables["summary"]`, or `tables.summary`."""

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
    return Tables({file.stem: read_csv(file) for file in files})
