"""One compile with every diagnostic on, and what it leaves behind."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from npubench.backends import native_log, precision
from npubench.backends.qnn import op_trace
from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import INFO, VERBOSE, assigned, logging_at
from npubench.errors import CellError
from npubench.importers import qnn_csv
from npubench.importers.kinds import work_kind
from npubench.models import runtime
from npubench.models.graph.products import is_product
from npubench.specs import Target
from npubench.store.records import Traffic

_TRAFFIC = {
    "read_bytes": "read_total_bytes",
    "write_bytes": "write_total_bytes",
    "spill_bytes": "spill_bytes",
    "fill_bytes": "fill_bytes",
}


class Compilation:
    def __init__(self, target: Target, model: Path, folder: Path, profiling: str) -> None:
        folder.mkdir()
        self._folder = folder
        diagnostics = {
            "htp_performance_mode": "burst",
            **op_trace.settings(folder),
            "dump_json_qnn_graph": "1",
            "json_qnn_graph_dir": str(folder),
            "profiling_level": profiling,
            "profiling_file_path": str(folder / "profile.csv"),
        }
        start = native_log.position()
        try:
            # The compiler's own lines, which hold the memory traffic, pass only at this level.
            with logging_at(VERBOSE):
                self.session = qnn.open_session(target, model, diagnostics, INFO)
        except CellError:
            raise
        except Exception as error:
            # The exception often names only a consequence of the first node that was refused.
            cause = next(iter(self.refusals.values()), None) or runtime.plain_message(error)
            raise CellError(
                "unsupported", f"The NPU compiler rejects the model: {cause}."
            ) from error
        self._log = native_log.since(start)
        self.on_npu = assigned(self.session, on_cpu=False)
        self.on_cpu = assigned(self.session, on_cpu=True)
        self._require_npu()

    def _require_npu(self) -> None:
        """A library that won't load gives a working session too, on the CPU."""
        if not self.on_npu and (found := re.search(r"SetupBackend failed ([^\n\x1b]*)", self._log)):
            raise CellError(
                "unavailable",
                f"QNN can't start: {runtime.plain_message(found[1])}. Update the NPU's driver, "
                "and check `backend_path` if it is set.",
            )
        if (kind := op_trace.read(self._folder).get("backend_type", "htp")) != "htp":
            raise CellError(
                "unavailable",
                f"backend_path is QNN's {kind} library, not the NPU's. "
                "For the GPU, use the backend `qnn_gpu`.",
            )

    @cached_property
    def refusals(self) -> dict[str, str]:
        return op_trace.refusals(self._folder)

    def traffic(self) -> Traffic | None:
        found = {
            field: [int(value) for value in re.findall(rf"\b{key}=(\d+)", self._log)]
            for field, key in _TRAFFIC.items()
        }
        return Traffic(**{k: sum(v) for k, v in found.items()}) if all(found.values()) else None

    def precision(self) -> str | None:
        """From the operand types in the graph that the compiler was really given."""
        kernels = [
            (node["type"], [_dtype(graph["tensors"][name]) for name in node["input_names"][:2]])
            for graph in self._graphs
            for node in graph["nodes"].values()
            if work_kind(node["type"]) == "compute"
        ]
        products = [operands for kind, operands in kernels if is_product(kind)]
        chosen = products or [operands[:1] for _, operands in kernels]
        return precision.of_graph(precision.of_operands(*operands) for operands in chosen)

    def op_types(self) -> dict[str, str]:
        """The type of each of QNN's own nodes, by name."""
        return {name: node["type"] for g in self._graphs for name, node in g["nodes"].items()}

    def profile_text(self) -> str:
        path = self._folder / "profile.csv"
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def profile(self) -> qnn_csv.QnnProfile:
        return qnn_csv.parse(self.profile_text().splitlines())

    @cached_property
    def _graphs(self) -> list[dict[str, Any]]:
        dumps = (json.loads(path.read_bytes()) for path in sorted(self._folder.glob("QNN*.json")))
        return [dump["graph"] for dump in dumps if "graph" in dump]


def _dtype(tensor: dict[str, Any]) -> str:
    # QNN's type codes read as hex: a digit for the family, then the width in decimal digits.
    family, width = divmod(tensor["data_type"], 0x100)
    if family == 2:
        # The NPU has no 32-bit float arithmetic, whatever the graph says.
        return "float16"
    # Narrower integers travel in bytes. Their width is in the encoding, where the dump misreads
    # it as a float: the smallest 32-bit floats are whole multiples of 2**-149.
    bits = (tensor["quant_params"]["scale_offset"]["scale"] or 0) * 2.0**149
    if 0 < bits < 8:
        return f"int{bits:.0f}"
    return "bool" if family == 5 else f"int{width:x}" if family < 5 else "?"
