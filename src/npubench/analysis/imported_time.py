"""Where a published time went, from the figures of its profile.

A profile gives each operator's share of the cycles, and the time on the accelerator. What the
published time has beyond that is the host's.
"""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from npubench.analysis import details
from npubench.backends.catalog import CHIPS
from npubench.models.schemes.catalog import SCHEMES, precision
from npubench.store.results import Imported, Study

ARITHMETIC, HOST = "the arithmetic", "overhead on the host CPU"
REST = "the rest of"
CONVERTING, READING, WRITING = "converting floats", "reading the inputs", "writing the output"
NAMES = ["label", "scheme", "device", "evidence", "spent_on", "imported_ms", "share_pct", "source"]


@dataclass(frozen=True)
class Account:
    item: Imported
    total_ms: float
    # By what the time was spent on. They add up to the total.
    ms: dict[str, float]


def accounts(study: Study) -> list[Account]:
    """The shortest time first. A profile's own time is no use: profiling lengthens it."""
    stated = (item for item in study.imported if item.reading.format == "published")
    return sorted(filter(None, map(_account, stated)), key=lambda account: account.total_ms)


def frame(study: Study) -> pd.DataFrame:
    rows = []
    for account in accounts(study):
        item = account.item
        case = (item.label, item.scheme, item.device, "imported")
        for what, ms in account.ms.items():
            rows.append((*case, what, ms, 100 * ms / account.total_ms, item.source))
    return details.frame_of(rows, NAMES)


def peak_gops(chip: str | None, scheme: str | None) -> float | None:
    kind = precision(SCHEMES[scheme]) if scheme in SCHEMES else None
    return CHIPS[chip].peak_gops.get(kind or "") if chip and chip in CHIPS else None


def _account(item: Imported) -> Account | None:
    reading = item.reading
    cycles = sum(operator.cost for operator in reading.operators)
    if not (cycles and reading.latency_ms and reading.accelerator_ms):
        return None
    computing = [operator.op_type for operator in reading.operators if operator.kind == "compute"]
    operators = f"the {computing[0]}" if len(computing) == 1 else "the operators"
    ms = defaultdict[str, float](float)
    for operator in reading.operators:
        moving = WRITING if operator.op_type in ("Output", "MemcpyToHost") else READING
        what = {"compute": operators, "conversion": CONVERTING}.get(operator.kind, moving)
        ms[what] += reading.accelerator_ms * operator.cost / cycles
    spent = {operators: ms[operators]}
    peak = peak_gops(item.chip, item.scheme)
    least_ms = 2e-6 * reading.macs / peak if peak and reading.macs else 0
    # Figures that beat the peak are wrong somewhere.
    if 0 < least_ms <= spent[operators]:
        spent = {ARITHMETIC: least_ms, f"{REST} {operators}": spent[operators] - least_ms}
    spent |= {what: ms[what] for what in (WRITING, CONVERTING, READING)}
    spent[HOST] = reading.latency_ms - reading.accelerator_ms
    return Account(item, reading.latency_ms, {what: own for what, own in spent.items() if own})
