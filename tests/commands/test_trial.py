"""A search takes turns with other commands, each of which empties the store's scratch folder."""

import filelock
import pytest
from helpers import CPU, TINY

from npubench.commands import studies
from npubench.commands.tune.space import Candidate
from npubench.commands.tune.trial import Trials
from npubench.execution.launcher import Launcher
from npubench.paths import STORE


def test_a_search_uses_the_scratch_folder_only_while_it_holds_the_lock(monkeypatch):
    make_plan, scratches = studies.make_plan, []

    def watched(document, store, launcher):
        scratches.append(launcher.scratch)
        return make_plan(document, store, launcher)

    monkeypatch.setattr(studies, "make_plan", watched)
    with Launcher() as launcher:
        common = {"measured": True, "accuracy": {}, "budget_s": 60, "launcher": launcher}
        trials = Trials(name="t", base=TINY, device=CPU, **common)
        for _ in range(2):
            trial = trials.run({Candidate("fp32", "single"): True}, "prepare")
    assert launcher.scratch == trial.store.scratch not in scratches
    with pytest.raises(filelock.Timeout):
        filelock.FileLock(STORE / "lock").acquire(blocking=False)
