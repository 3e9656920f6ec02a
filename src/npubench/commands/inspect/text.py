"""What `npubench inspect` prints."""

from collections.abc import Mapping
from typing import Any

from npubench.analysis.words import counted
from npubench.models.graph.shapes import shape_text
from npubench.report.plain import grid, paragraphs, printable

_MOST_ROWS = 15


def describe(facts: Mapping[str, Any]) -> str:
    intensity = facts["arithmetic_intensity"]
    overview = [
        ("Nodes", f"{facts['nodes']:,} (opset {facts['opset']})"),
        ("Operators", f"{facts['operators']:,} without constants and folded Q/DQ pairs"),
        ("Parameters", _count(facts["parameters"])),
        ("MACs", _count(facts["macs"])),
        ("Peak memory", _count(facts["peak_bytes"], " bytes, with temporaries reused")),
        ("Intensity", "unknown" if intensity is None else f"{intensity:,.1f} operations per byte"),
        ("Element types", ", ".join(f"{t} ({n:,})" for t, n in facts["element_types"].items())),
    ]
    ports = [
        (side, port["name"], port["type"], _shape(port["shape"]))
        for side in ("input", "output")
        for port in facts[f"{side}s"]
    ]
    tensors = [
        (role, *(_count(total[field]) for field in ("count", "elements", "bytes")))
        for role, total in facts["tensors"].items()
    ]
    types, shapes = facts["operators_by_type"], facts["operators_by_shape"]
    parts = [
        "\n".join(
            printable(f"{name:<15}{value}")
            for name, value in [("Model", facts["model"]), *overview]
        ),
        grid(("", "Name", "Type", "Shape"), ports),
        grid(("Tensors", "Count", "Elements", "Bytes"), tensors, right=range(1, 4)),
        grid(
            ("Operator", "Count", "MACs"), [(r["op_type"], *_work(r)) for r in types], right=(1, 2)
        ),
        _some(
            ("Operator", "Shapes", "Count", "MACs"),
            [(r["op_type"], r["shapes"], *_work(r)) for r in shapes],
        ),
    ]
    if placement := facts.get("placement"):
        parts.append(f"On {placement['device']}: {placement['summary']}")
        causes = [
            f"{one['root']}, for {counted(one['count'], 'operator')}: {one['reason']}. "
            + one["next_step"]
            for one in placement["causes"]
        ]
        parts.append(paragraphs(causes[:_MOST_ROWS]))
    return "\n\n".join(filter(None, [*parts, paragraphs(facts["notes"])]))


def _some(header: tuple[str, ...], rows: list[Any]) -> str:
    rest = len(rows) - _MOST_ROWS
    more = f"\n... and {rest:,} more; --json has them all" if rest > 0 else ""
    return grid(header, rows[:_MOST_ROWS], right=(2, 3)) + more


def _work(row: Mapping[str, Any]) -> tuple[str, str]:
    return _count(row["count"]), "" if row["macs"] == 0 else _count(row["macs"])


def _count(value: int | None, unit: str = "") -> str:
    return "unknown" if value is None else f"{value:,}{unit}"


def _shape(shape: Any) -> str:
    """Names would run together without spaces."""
    is_named = any(isinstance(size, str) and size != "?" for size in shape or ())
    return " x ".join(map(str, shape or ())) if is_named else shape_text(shape)
