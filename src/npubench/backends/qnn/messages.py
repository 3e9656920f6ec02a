"""What the plugin tells only in its log. The wording is from its source."""

import re

from npubench.errors import CellError
from npubench.store.records import Traffic

_REFUSED_MODE = re.compile(
    "Unable to set HTP power configurations|Failed to create HTP power config id"
    "|SetPowerConfig failed"
)
_OLDER_LIBRARIES = re.compile("Switched to user driver path|fell back to HTP user-driver")
_TRAFFIC = {
    "read_bytes": "read_total_bytes",
    "write_bytes": "write_total_bytes",
    "spill_bytes": "spill_bytes",
    "fill_bytes": "fill_bytes",
}


def require_mode(mode: str, log: str) -> None:
    """A session whose mode is refused goes on at whatever clocks the chip has."""
    if refusal := _REFUSED_MODE.search(log):
        # Older drivers refuse the polling, which is all that burst adds.
        other = ", or use sustained_high_performance, which has the same clocks"
        raise CellError(
            "unsupported",
            f"The NPU refused the mode {mode}: {refusal[0]}. "
            f"Update its driver{other if mode == 'burst' else ''}.",
        )


def remarks(log: str) -> tuple[str, ...]:
    if not _OLDER_LIBRARIES.search(log):
        return ()
    return (
        "QNN used the driver's own libraries and not the plugin's. Older ones leave more "
        "operators to the CPU, so update the NPU's driver.",
    )


def shares_every_buffer(log: str) -> bool:
    """From the verbose log of a run, which has a line for each input and output."""
    return "Qnn_Tensor_t memHandle" in log and "Qnn_Tensor_t clientBuf" not in log


def traffic(log: str, graphs: int) -> Traffic | None:
    """The sum over the compiled graphs. None unless each is counted exactly once."""
    # The compiler's lines may come through the runtime's logger, bare on standard output, or both.
    for start in (r"QnnLogging\] ", "^"):
        sizes = {
            field: [int(value) for value in re.findall(rf"{start}{key}=(\d+)", log, re.MULTILINE)]
            for field, key in _TRAFFIC.items()
        }
        if graphs and all(len(values) == graphs for values in sizes.values()):
            return Traffic(**{field: sum(values) for field, values in sizes.items()})
    return None
