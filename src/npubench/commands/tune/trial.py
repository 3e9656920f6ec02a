"""One study of a search."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

from npubench.analysis.words import estimate, number
from npubench.commands.studies import run_study
from npubench.errors import CellError
from npubench.execution.launcher import Launcher
from npubench.store.index import study_of
from npubench.store.store import Store


class Trial:
    """A study with one sweep for each candidate, run to its end."""

    def __init__(self, study: dict[str, Any], launcher: Launcher, publish: bool) -> None:
        # The search does the talking, unless the study fails.
        with contextlib.redirect_stderr(io.StringIO()) as said:
            self.plan, status = run_study(
                study, launcher, [] if publish else ["--until", "time"], []
            )
        if status:
            raise CellError(
                "failed", f"{said.getvalue()}The study stopped, so the search can't go on."
            )
        # Candidates may share a cell, as those that differ in their mode do on an emulator.
        self.positions = [positions[0] for positions in self.plan.by_sweep]
        self.study = study_of(self.plan.stored_index(Store()), Store().read)
        self.results = [self.study.results[position] for position in self.positions]
        self.measured = self.results[0].cell.device.target.silicon
        self.clock = "time" if self.measured else "estimate"
        self.form: Callable[[Any], str] = number if self.measured else estimate
        self.report = (self.plan.folder / "report.html").as_posix()
