"""The file in which the QNN provider says what it did with each node, and why."""

import json
import re
from pathlib import Path
from typing import Any

from npubench.models import runtime


def settings(folder: Path) -> dict[str, str]:
    return {"enable_framework_op_trace": "1", "framework_op_trace_dir": str(folder)}


def read(folder: Path) -> dict[str, Any]:
    path = folder / "qnn_op_trace.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def refusals(folder: Path) -> dict[str, str]:
    """Why the provider left each node to the CPU, by the node's name."""
    nodes = read(folder).get("unsupported_nodes", ())
    return {node["node_name"]: first_sentence(node["reason"]) for node in nodes}


def first_sentence(reason: str) -> str:
    # A second one, glued on without a space, only says that the node won't be assigned.
    return runtime.plain_message(re.sub(r"(?<=\.)\w+ node `.*will not be assigned.*", "", reason))
