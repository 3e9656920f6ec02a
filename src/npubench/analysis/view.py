"""A study's frames, computed once, and the cuts of them that text and figures share."""

from dataclasses import astuple, fields
from functools import cached_property

import pandas as pd

from npubench.analysis import details, facts, verdicts
from npubench.analysis.findings import Finding, findings
from npubench.analysis.summary import summary_frame
from npubench.analysis.sweeps import Sweep, sweeps
from npubench.analysis.timing_warnings import doubts
from npubench.config.scenarios import BACK_TO_BACK
from npubench.specs import Device
from npubench.store.labels import device_label
from npubench.store.results import Study


class View:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.with_imported = summary_frame(study)
        self.summary = self.with_imported[: len(study.results)]
        self.imported = self.with_imported[len(study.results) :]
        self.devices: dict[str, Device] = {r.cell.device.name: r.cell.device for r in study.results}
        self.schemes: list[str] = list(self.summary["scheme"].unique())

    @cached_property
    def parameters(self) -> list[str]:
        names = list(self.summary.columns)
        return names[1 : names.index("scheme")]

    @cached_property
    def accelerator(self) -> str:
        """One word for all of the study's."""
        names = {device.accelerator or "" for device in self.devices.values()} - {""}
        return "accelerator" if len(names) > 1 else next(iter(names), "NPU")

    @cached_property
    def all_cells(self) -> pd.DataFrame:
        """The summary's fixed columns, and names to show."""
        frame = self.summary.drop(columns=self.parameters)
        cells = [result.cell for result in self.study.results]
        return frame.assign(
            model=frame["label"] + " " + frame["scheme"],
            series=[device_label(cell) for cell in cells],
            accelerated=[cell.device.accelerator is not None for cell in cells],
        )

    @cached_property
    def swept(self) -> pd.DataFrame:
        """Without those that only the ladder asked for: they have their own figure."""
        swept = self.all_cells.drop(index=list(self.study.ladder_only))
        return self.all_cells if swept.empty else swept

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each workload in one scenario, back to back if it has that, so that times compare."""
        ways = self.swept["scenario"]
        first = ways.groupby(self.swept["label"]).transform("first")
        steady = (ways == BACK_TO_BACK).groupby(self.swept["label"]).transform("any")
        return self.swept[ways.isna() | (ways == first.mask(steady, BACK_TO_BACK))]

    @cached_property
    def scenarios(self) -> pd.DataFrame:
        """The timed cells of the workloads that have several scenarios."""
        timed = self.swept[self.swept["latency_ms"].notna()]
        return timed[timed.groupby("label")["scenario"].transform("nunique") > 1]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return verdicts.devices_frame(self.study)

    @cached_property
    def modes(self) -> pd.DataFrame:
        return verdicts.modes_frame(self.study)

    @cached_property
    def doubts(self) -> pd.DataFrame:
        """A row for each warning of each cell."""
        rows = [
            (position, kind, text)
            for position in self.all_cells.dropna(subset="warnings").index
            for kind, text in doubts(self.study.results[position]).items()
        ]
        found = pd.DataFrame(rows, columns=["cell", "kind", "text"]).astype({"cell": int})
        return self.all_cells.join(found.set_index("cell"), how="inner")

    @cached_property
    def ladder(self) -> pd.DataFrame:
        """A row for each step, with its time as `ms`: measured, or else estimated."""
        rows = self.all_cells.loc[[position for _, position in self.study.ladder]]
        steps = [label for label, _ in self.study.ladder]
        return rows.assign(step=steps, ms=rows["latency_ms"].fillna(rows["estimate_ms"]))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Each cell's findings in their order, under the cell's index."""
        rows = [
            (position, rank, *astuple(finding))
            for position, known in enumerate(facts.of_cells(self.study))
            if not self.study.results[position].check.failure
            for rank, finding in enumerate(findings(known), 1)
        ]
        columns = ["cell", "rank", *(field.name for field in fields(Finding))]
        found = pd.DataFrame(rows, columns=columns).astype({"cell": int, "cost_pct": float})
        names = self.all_cells[[*details.KEY, "mode", "scenario", "model", "series", "status"]]
        return names.join(found.set_index("cell"), how="inner")

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Each model on each device once."""
        return self.swept.drop_duplicates(details.KEY)

    @cached_property
    def all_checks(self) -> pd.DataFrame:
        return self.all_cells.drop_duplicates(details.KEY)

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
    def sweeps(self) -> list[Sweep]:
        labels = self.cells["label"].drop_duplicates()
        return sweeps({label: self.study.results[i].cell.workload for i, label in labels.items()})

    @cached_property
    def unswept(self) -> list[str]:
        covered = frozenset[str]().union(*(sweep.covers for sweep in self.sweeps))
        return [label for label in self.cells["label"].unique() if label not in covered]

    @cached_property
    def focus(self) -> list[str]:
        """The workloads to show in detail: a sweep's middle one stands for the sweep."""
        return [*dict.fromkeys(sweep.middle for sweep in self.sweeps), *self.unswept]

    def in_focus(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows of the workloads in focus, or all of them where those have none."""
        chosen = frame[frame["label"].isin(self.focus) & frame["device"].isin(self.cells["device"])]
        return frame if chosen.empty else chosen
