"""What a provider logs while a session is made. It has no other way to give a reason."""

import re
from collections.abc import Iterable

from npubench.finding import Finding
from npubench.models import runtime

_ERROR = re.compile(r"\[E:onnxruntime:[^\]]*\] ([^\n\x1b]+)")
_RETREAT = re.compile(
    r"\[[WE]:onnxruntime:[^\]]*\] ([^\n\x1b]*?[Ff]alling back to [\w ]{0,12}CPU[^\n\x1b]*)"
)
_REFUSALS = {
    "no_kernel": r"kernel not found in registries for Op type: \w+ node name: ([^\r\n\x1b]+)",
    "shape_arithmetic": r"Force fallback to CPU execution for node: ([^\r\n\x1b]+?) because",
}


def first_error(log: str) -> str | None:
    return runtime.plain_message(match[1]) if (match := _ERROR.search(log)) else None


def retreat(log: str) -> str | None:
    """OpenVINO keeps the nodes that its NPU can't compile, and runs them on the CPU itself."""
    return runtime.plain_message(match[1]) if (match := _RETREAT.search(log)) else None


def refusals(log: str) -> dict[str, Finding]:
    """Why each node was left to the CPU, by the node's name."""
    return {
        name: Finding(kind) for kind, said in _REFUSALS.items() for name in re.findall(said, log)
    }


def ignored(log: str, options: Iterable[str]) -> list[str]:
    """Those of the options that a warning calls ignored, as OpenVINO's plugin does."""
    warnings = " ".join(re.findall(r"\[W:onnxruntime:[^\]]*\] (.*(?i:ignor).*)", log))
    return [name for name in options if re.search(rf"\b{re.escape(name)}\b", warnings)]
