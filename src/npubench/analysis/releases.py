"""What each release of a device's packages changes, against the release listed before it."""

from itertools import pairwise
from typing import Any

import pandas as pd

from npubench.analysis.columns import CELL_KEY, LATENCY
from npubench.analysis.view import View

# In the order in which a report tells of them.
CHANGES = ("wrong", "refused", "slower", "faster", "cured")
VALUES = ("release", "status", "evidence", "outcome", *LATENCY, "estimate_ms", "snr_db", "reason")
_FAULTS = {"inaccurate": "wrong", **dict.fromkeys(("fallback", "unsupported", "failed"), "refused")}


def frame(view: View) -> pd.DataFrame:
    """The cells that name a release. Those of one `set_up` differ in nothing else."""
    cells = view.all_cells.loc[[bool(r.cell.device.versions) for r in view.study.results]]
    devices = [result.cell.device for result in cells["result"]]
    asked = pd.DataFrame([device.versions for device in devices])
    # A package that is held at one release needs no mention.
    varied = set(asked.columns[asked.nunique() > 1]) or set(asked.columns)
    versions = [{name: own for name, own in d.versions.items() if name in varied} for d in devices]
    cells = cells.assign(
        package=[" and ".join(own) for own in versions],
        release=[" and ".join(own.values()) for own in versions],
        set_up=[
            repr((row.model, row.family, row.mode, row.scenario, device.target))
            for row, device in zip(cells.itertuples(), devices, strict=True)
        ],
        outcome=None,
        before=None,
    )
    for _, own in cells[cells["status"] != "unavailable"].groupby("set_up"):
        rows = [row for _, row in own.iterrows()]
        for before, after in pairwise(rows):
            cells.loc[after.name, ["before", "outcome"]] = (
                before.name,
                _outcome(view, before, after),
            )
    return cells


def published(view: View) -> pd.DataFrame:
    return frame(view)[[*CELL_KEY, *VALUES]]


def _outcome(view: View, before: Any, after: Any) -> str | None:
    """None where nothing clearly changed."""
    was, now = _FAULTS.get(before.status), _FAULTS.get(after.status)
    if was != now:
        # A wrong answer is not cured by going unchecked.
        return now or (None if was == "wrong" and after.unchecked else "cured")
    doubted = any(view.contenders[row.name].too_fast for row in (before, after))
    if now or doubted or pd.isna(before.ms) or pd.isna(after.ms) or before.silicon != after.silicon:
        return None
    if view.beats(after, before):
        return "faster"
    return "slower" if view.beats(before, after) else None
