"""The profile CSV that ONNX Runtime's QNN provider writes.

It only looks like a CSV: names are not quoted, so a row is split at its first six commas. Every
compile and every run is appended to one file, and `QNN (execute) time` closes a run.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_NODE = re.compile(r"(.*?)[: ]OpId_\d+ \(cycles\)")
_END_OF_RUN = "QNN (execute) time"
_ESTIMATES = {
    "Simulated (Accelerator exec time us)": "estimate_us",
    "Simulated (Accelerator exec time us (lower estimate))": "estimate_lo_us",
    "Simulated (Accelerator exec time us (upper estimate))": "estimate_hi_us",
    "Missing Ops (Number of Ops with no Costs associated)": "missing_ops",
}


@dataclass
class QnnProfile:
    # Each operator's name and cycles in one execution. A graph in several parts has one per part.
    executions: list[list[tuple[str, int]]] = field(default_factory=list)
    # Summed over the compiled graphs; empty where the compiler has no cost model for the chip.
    estimates: dict[str, int] = field(default_factory=dict)
    # The emulator makes no remote calls and has no vector threads.
    silicon: bool = False


def read(lines: Iterable[str]) -> QnnProfile:
    profile = QnnProfile()
    operators: list[tuple[str, int]] = []
    for line in lines:
        fields = line.rstrip("\r\n").split(",", 6)
        if len(fields) < 7 or not fields[2].isdecimal():
            continue
        message, value, identifier = fields[1], int(fields[2]), fields[6]
        if message == "NODE":
            if node := _NODE.match(identifier):
                operators.append((node[1], value))
            continue
        event = identifier.rstrip(",")
        if event == _END_OF_RUN:
            profile.executions.append(operators)
            operators = []
        elif key := _ESTIMATES.get(event):
            profile.estimates[key] = profile.estimates.get(key, 0) + value
        elif event == "RPC (execute) time" or (event == "Number of HVX threads used" and value):
            profile.silicon = True
    return profile
