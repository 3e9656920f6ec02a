"""The JSON summary of QNN's HTP analysis (QHAS): one run's time, units, traffic and operators."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TextIO

from npubench.errors import InputError
from npubench.importers import json_array, times
from npubench.importers.kinds import work_kind
from npubench.store.records import OperatorCost
from npubench.store.results import Reading

Row = Mapping[str, Any]
_MEMORY = {
    "dram_read": "total_dram_read",
    "dram_write": "total_dram_write",
    "vtcm_read": "total_vtcm_read",
    "vtcm_write": "total_vtcm_write",
    "vtcm_peak": "peak_vtcm_alloc",
}
_NOTES = (
    "This is one profiled run. Profiling slows a run, so time the model without it too.",
    "The units work side by side, so an operator's share is of the cycles on the critical path.",
    "HMX is the NPU's matrix unit, HVX its vector units, and VTCM its on-chip memory.",
)


def read(file: TextIO) -> Reading:
    with json_array.refusing_damage("the QHAS summary", "a table"):
        return _reading(json.load(file, strict=False)["data"])


def _reading(tables: Row) -> Reading:
    # A row for each core of the NPU.
    cores: list[Row] = tables["htp_overall_summary"]["data"]
    if not cores:
        raise InputError("the QHAS summary holds no run.")
    printed = [str(core["time_us"]) for core in cores]
    wrong = [times.invalid("the run", f"{us} us") for us in printed if not times.to_ms(us)]
    nodes: list[Row] = tables.get("qnn_op_instances_nodes", {}).get("data", [])
    # The percentages say how much of the run a table covers, also where rows were dropped.
    listed = sum(_amount(node, "percent_dominant_path_cycles_htp_0") for node in nodes) / 100
    return Reading(
        format="qnn_qhas",
        runs=1,
        latency_ms=None if wrong else max(map(float, printed)) / 1000,
        accelerator="NPU",
        device_ops=round(max(_amount(core, "qnn_nodes") for core in cores)) or None,
        operators=tuple(_cost(node, position) for position, node in enumerate(nodes, 1)),
        unlisted_share=1 - listed if 0 < listed < 0.99 else 0.0,
        unit_use=_unit_use(cores),
        memory_bytes={
            name: round(sum(_amount(core, key) for core in cores))
            for name, key in _MEMORY.items()
            if key in cores[0]
        },
        notes=(*wrong[:1], *_NOTES),
    )


def _amount(row: Row, key: str) -> float:
    value = float(row.get(key) or 0)
    if not 0 <= value < math.inf:
        raise InputError(f"the QHAS summary's {key} is invalid: it is {row[key]}.")
    return value


def _cost(node: Row, position: int) -> OperatorCost:
    op_type = str(node.get("qnn_op_type") or "?")
    return OperatorCost(
        name=str(node.get("qnn_op") or f"unnamed {op_type} {position}"),
        op_type=op_type,
        kind=work_kind(op_type),
        cost=_amount(node, "num_dominant_path_cycles_htp_0"),
    )


def _unit_use(cores: list[Row]) -> dict[str, float]:
    percents = defaultdict(list)
    for core in cores:
        for unit in core.get("htp_resources", {}).get("data", []):
            if unit.get("type") and unit.get("utilization") is not None:
                percents[unit["type"].strip().upper()].append(_amount(unit, "utilization"))
    return {kind: statistics.mean(values) / 100 for kind, values in percents.items()}
