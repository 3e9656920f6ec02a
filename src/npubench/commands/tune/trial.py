"""One study of a search."""

from collections.abc import Callable
from typing import Any

from npubench.analysis.words import estimate, number
from npubench.config.document import from_values
from npubench.errors import CellError
from npubench.planning.plan import Plan, make_plan
from npubench.planning.results import load_study
from npubench.privacy import without_gaps
from npubench.workflow import invoke


class Trial:
    """A study with one sweep for each candidate, run to its end."""

    def __init__(self, study: dict[str, Any], publish: bool) -> None:
        self.plan: Plan = make_plan(from_values(without_gaps(study)))
        flags = [] if publish else ["--until", "time"]
        if invoke.run(invoke.write_study(study, self.plan.folder), flags, shown=[]):
            raise CellError("failed", "The study stopped, so the search can't go on.")
        # Candidates may share a cell, as those that differ in their mode do on an emulator.
        self.positions = [positions[0] for positions in self.plan.by_sweep]
        every = load_study(self.plan).results
        self.results = [every[position] for position in self.positions]
        self.measured = self.results[0].cell.device.target.silicon
        self.clock = "time" if self.measured else "estimate"
        self.form: Callable[[Any], str] = number if self.measured else estimate
        self.report = (self.plan.folder / "report.html").as_posix()
