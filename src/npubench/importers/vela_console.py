"""The text that Arm's Vela prints. It holds estimates, never times."""

import re
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import times
from npubench.importers.text import lines_with
from npubench.importers.vela_advice import advised
from npubench.store.results import Reading

_FIGURES = {
    "chip": r"Accelerator configuration\s+(\S+)",
    "cpu": r"CPU operators = (\d+) \(",
    "npu": r"NPU operators = (\d+) \(",
    "fallen": r"(\d+)/\d+ \(.*\) operations falling back",
    "all": r"\d+/(\d+) \(.*\) operations falling back",
    "macs": r"Neural network macs\s+(\d+) MACs",
    "compute": r"NPU cycles\s+(\d+) cycles",
    "cycles": r"Total cycles\s+(\d+) cycles",
    "ms": rf"Batch Inference time\s+({times.PRINTED}) ms",
    "rate": r"Batch Inference time.* (\d+\.\d+) inferences/s \(batch size 1\)",
}
# A warning names an operator, and the next lines say why. The second form is the older compiler's.
_WARNING = re.compile(r"operator: (\w+), ofm: |(\w+) '.*'(?: is not supp.*)?\. Placing on CPU")
_REASON = re.compile(r"(?:Reason:|^ -) (.*\S)")
_WORDS = (
    *("Network summary for", "Accelerator configuration", "Batch Inference time"),
    *(" operators = ", " operations falling back", " MACs", " cycles"),
    *(", ofm: ", "Placing on CPU", "Reason: ", " - ", "has data type"),
)


def read(file: TextIO) -> Reading:
    figures: dict[str, str] = {}
    # A network's warnings come before its summary.
    refused: list[tuple[str, str]] = []
    networks, summarized = 0, []
    for line in lines_with(file, *_WORDS):
        if "Network summary for" in line:
            if networks:
                figures = {}
            networks, summarized, refused = networks + 1, refused, []
        elif warning := _WARNING.search(line):
            refused.append((warning[1] or warning[2], ""))
        elif refused and not refused[-1][1] and (reason := _REASON.search(line)):
            refused[-1] = refused[-1][0], reason[1]
        elif refused and "has data type" in line:
            refused[-1] = refused[-1][0], line.strip()
        for key, form in _FIGURES.items():
            if match := re.search(form, line):
                figures[key] = match[1]
    return advised(_reading(figures, networks), summarized or refused)


def waiting_share(computing: int, total: int) -> float | None:
    return max(1 - computing / total, 0) if computing > 0 and total > 0 else None


def _reading(figures: dict[str, str], networks: int) -> Reading:
    if "fallen" in figures:
        figures |= {
            "cpu": figures["fallen"],
            "npu": str(int(figures["all"]) - int(figures["fallen"])),
        }
    if not {"cpu", "npu"} <= figures.keys():
        raise InputError("Vela's text is cut off before its operator counts. Copy all of it.")
    cpu_ops, estimate, notes = int(figures["cpu"]), times.to_ms(figures.get("ms", "")), []
    # The time has two decimals, so for a quick model the rate is more precise.
    if re.match(r"0\.\d", figures.get("ms", "")) and float(figures.get("rate", 0)):
        estimate = 1000 / float(figures["rate"])
    if cpu_ops:
        notes.append("Vela gives operators on the CPU no cycles, so the estimate is withheld.")
    elif "ms" not in figures:
        notes.append("The text has no estimate; pass Vela --verbose-cycle-estimate.")
    elif not estimate:
        notes.append(times.invalid("Vela's estimate", f"{figures['ms']} ms"))
    if networks > 1:
        notes.append("The text holds several networks; only the last is read.")
    return Reading(
        format="vela_console",
        evidence="compiled",
        estimate_ms=None if cpu_ops else estimate,
        estimate_for=figures.get("chip"),
        accelerator="NPU",
        device_ops=int(figures["npu"]),
        cpu_ops=cpu_ops,
        macs=int(figures.get("macs", 0)) or None,
        waiting_share=waiting_share(int(figures.get("compute", 0)), int(figures.get("cycles", 0))),
        notes=tuple(notes),
    )
