"""ONNX Runtime's JSON trace."""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from npubench.graph.shapes import shape_text
from npubench.profiles.kinds import work_kind
from npubench.records import OperatorCost

Event = Mapping[str, Any]
_SUFFIX = "_kernel_time"


def operator_costs(events: list[Event]) -> tuple[OperatorCost, ...]:
    """Each kernel's median microseconds per run. The first run is left out if there are more."""
    starts = sorted(event["ts"] for event in events if event.get("name") == "model_run")
    costs: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    details = {}
    for event in _outermost(e for e in events if str(e.get("name")).endswith(_SUFFIX)):
        run = bisect.bisect_right(starts, event["ts"])
        if run > 1 or len(starts) < 2:
            name = event["name"].removesuffix(_SUFFIX)
            costs[name][run] += event["dur"]
            details[name] = event["args"]
    return tuple(
        OperatorCost(
            name=name,
            op_type=args["op_name"],
            kind=work_kind(args["op_name"]),
            cost=statistics.median(costs[name].values()),
            shapes=_shapes(args),
        )
        for name, args in details.items()
    )


def _outermost(kernels: Iterable[Event]) -> list[Event]:
    """Leave out the kernels inside a loop or branch: its own event already holds their time."""
    kept = []
    busy_until = -1
    for event in sorted(kernels, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= busy_until:
            kept.append(event)
            if event["args"]["op_name"] in ("If", "Loop", "Scan"):
                busy_until = event["ts"] + event["dur"]
    return kept


def _shapes(args: Event) -> str:
    def side(key: str) -> str:
        shapes = [tuple(shape) for entry in args.get(key, ()) for shape in entry.values()]
        # Quantized kernels take a scalar scale and zero point with every operand.
        return ", ".join(shape_text(shape) for shape in ([s for s in shapes if s] or shapes[:1]))

    return f"{side('input_type_shape')} -> {side('output_type_shape')}"
