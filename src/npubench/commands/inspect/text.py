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
        ("Model", facts["model"]),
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
    types = [(row["op_type"], *_work(row)) for row in facts["operators_by_type"]]
    shapes = [(row["op_type"], row["shapes"], *_work(row)) for row in facts["operators_by_shape"]]
    blocks = [
        "\n".join(printable(f"{name:<15}{value}") for name, value in overview),
        grid(("", "Name", "Type", "Shape"), ports),
        grid(("Tensors", "Count", "Elements", "Bytes"), tensors, right=range(1, 4)),
        grid(("Operator", "Count", "MACs"), types, right=(1, 2)),
        grid(("Operator", "Shapes", "Count", "MACs"), shapes[:_MOST_ROWS], right=(2, 3)),
    ]
    if len(shapes) > _MOST_ROWS:
        blocks[-1] += f"\n... and {len(shapes) - _MOST_ROWS:,} more; --json has them all"
    if placement := facts.get("placement"):
        blocks.append(f"On {placement['device']}: {placement['summary']}")
        causes = [
            f"{cause['root']}, for {counted(cause['count'], 'operator')}: {cause['reason']}. "
            + cause["next_step"]
            for cause in placement["causes"]
        ]
        blocks.append(paragraphs(causes[:_MOST_ROWS]))
    return "\n\n".join(filter(None, [*blocks, paragraphs(facts["notes"])]))


def _work(row: Mapping[str, Any]) -> tuple[str, str]:
    return _count(row["count"]), "" if row["macs"] == 0 else _count(row["macs"])


def _count(value: int | None, unit: str = "") -> str:
    return "unknown" if value is None else f"{value:,}{unit}"


def _shape(shape: Any) -> str:
    """Names would run together without spaces."""
    is_named = any(isinstance(size, str) and size != "?" for size in shape or ())
    return " x ".join(map(str, shape or ())) if is_named else shape_text(shape)
