"""A study's frames, computed once, and the cuts of them that text and figures share."""

from functools import cached_property

import pandas as pd

from npubench.analysis import details
from npubench.analysis.summary import parameter_column, summary_frame
from npubench.labels import device_label
from npubench.records import Study
from npubench.specs import Device


class View:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.summary = summary_frame(study)
        self.devices: dict[str, Device] = {r.cell.device.name: r.cell.device for r in study.results}
        self.schemes: list[str] = list(self.summary["scheme"].unique())

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The summary's fixed columns, and names to show."""
        own = {parameter_column(p) for r in self.study.results for p in r.cell.workload.params}
        frame = self.summary.drop(columns=list(own))
        cells = [result.cell for result in self.study.results]
        return frame.assign(
            model=frame["label"] + " " + frame["scheme"],
            series=[device_label(cell.device.name, cell.mode) for cell in cells],
            accelerated=[cell.device.accelerator is not None for cell in cells],
        )

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Each model on each device once."""
        return self.cells.drop_duplicates(details.KEY)

    @cached_property
    def timed(self) -> pd.DataFrame:
        return self.cells[self.cells["latency_ms"].notna()]

    @cached_property
    def profiles(self) -> pd.DataFrame:
        return details.profiles(self.study, self.summary)

    @cached_property
    def measured_profiles(self) -> pd.DataFrame:
        return self.profiles[self.profiles["evidence"] == "measured"]

    @cached_property
    def sweep(self) -> tuple[str, dict[str, int]] | None:
        """The longest sweep of one size with all else fixed: its name, and each label's size."""
        lines: dict[tuple[str, ...], dict[str, int]] = {}
        for label, result in zip(self.summary["label"], self.study.results, strict=True):
            spec = result.cell.workload
            for name, value in spec.params.items():
                rest = [word for word in label.split(" ") if word != f"{name}={value}"]
                if isinstance(value, int):
                    lines.setdefault((name, *rest), {})[label] = value
        key = max(lines, key=lambda key: len(lines[key]), default=None)
        return (key[0], lines[key]) if key and len(lines[key]) > 1 else None

    @cached_property
    def focus(self) -> list[str]:
        """The workloads to show in detail: a sweep's middle one stands for the sweep."""
        sizes = self.sweep[1] if self.sweep else {}
        middle = sorted(sizes, key=sizes.__getitem__)[len(sizes) // 2 :][:1]
        return middle + [label for label in self.summary["label"].unique() if label not in sizes]

    def in_focus(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows of the workloads in focus, or all of them where those have none."""
        chosen = frame[frame["label"].isin(self.focus)]
        return frame if chosen.empty else chosen
