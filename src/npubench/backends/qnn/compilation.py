"""One compile with every diagnostic on, and what it leaves behind."""

import contextlib
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import onnxruntime as ort

from npubench.backends import native_log, precision
from npubench.backends.placement import Origins, quoted
from npubench.backends.qnn import messages, op_trace, refusals
from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import INFO, VERBOSE, assigned, logging_at, partitions
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.importers import qnn_csv
from npubench.importers.kinds import work_kind
from npubench.models import runtime
from npubench.models.graph import precompiled
from npubench.models.graph.products import is_product
from npubench.specs import Target
from npubench.store import atomic

# QNN's encodings with a scale per tensor and per channel. The second has its axis in that place.
_WITHOUT_WIDTH = (0, 1)
# The one in blocks, which the provider gives only to 4-bit weights. It has a pointer in that place.
_IN_BLOCKS = 5


class Compilation:
    """With `context`, the compile is saved there, and `session` is what a round will load."""

    def __init__(
        self,
        target: Target,
        model: Path,
        origins: Origins,
        folder: Path,
        context: Path | None = None,
    ) -> None:
        folder.mkdir()
        self._target, self._model, self._origins, self._folder = target, model, origins, folder
        dumps = {"dump_json_qnn_graph": "1", "json_qnn_graph_dir": str(folder)}
        dumps |= op_trace.settings(folder)
        running = {
            "htp_performance_mode": "burst",
            "profiling_level": "detailed",
            "profiling_file_path": str(folder / "profile.csv"),
        }
        if context is None:
            self.session = self._compile(dumps | running, {})
            return
        # Not profiled, so that no instrument can be compiled into what is timed.
        with atomic.replacing(context) as partial:
            self._compile(dumps, qnn.writing_context(partial))
        self.session = qnn.open_session(target, context, running)

    def _compile(self, settings: dict[str, str], entries: dict[str, str]) -> ort.InferenceSession:
        start = native_log.position()
        try:
            # The compiler's own lines, which hold the memory traffic, pass only at this level.
            with logging_at(VERBOSE):
                session = qnn.open_session(self._target, self._model, settings, INFO, entries)
        except CellError:
            raise
        except Exception as error:
            self._log = native_log.since(start)
            reason = "The NPU compiler rejects the model."
            raise CellError("unsupported", reason, finding=self._rejection(error)) from error
        self._log = native_log.since(start)
        self.on_npu = assigned(session, on_cpu=False)
        self.on_cpu = assigned(session, on_cpu=True)
        self.partitions = len(partitions(session, on_cpu=False))
        self.remarks = messages.remarks(self._log)
        self.traffic = messages.traffic(self._log, self.partitions)
        self._require_npu()
        return session

    def _require_npu(self) -> None:
        """A library that won't load gives a working session too, on the CPU."""
        if not self.on_npu and (match := re.search(r"SetupBackend failed ([^\n\x1b]*)", self._log)):
            raise CellError(
                "unavailable",
                f"QNN can't start: {runtime.plain_message(match[1])}. Update the NPU's driver, "
                "and check `backend_path` if it is set.",
            )
        if (kind := op_trace.read(self._folder).get("backend_type", "htp")) != "htp":
            raise CellError(
                "unavailable",
                f"backend_path is QNN's {kind} library, not the NPU's. "
                "For the GPU, use the backend `qnn_gpu`.",
            )

    def _rejection(self, error: Exception) -> Finding:
        """The exception often names only a consequence of a node's being refused."""
        if late := refusals.of_graph(self._origins, self._log, qnn.on_chip_bytes(self._target)):
            return late
        named = re.search(r"Node '(.*?)' OpType", str(error))
        name = named[1] if named and named[1] in self.refusals else next(iter(self.refusals), None)
        said = refusals.complaint(self._log.rpartition("backendValidateOpConfig() failed")[2])
        if name is None or (said and not named):
            refusal = quoted("runtime_says", runtime.plain_message(said or error))
            rejected, graph = Finding.of("rejected", refusal), self._origins.graph
            for empty in (name for name in graph.inputs if graph.tensor(name).elements == 0):
                return rejected.having(empty_input=empty, shape=str(graph.tensor(empty)))
            return rejected
        return refusals.rejected(self.refusals[name], self._origins.find(name), name)

    @cached_property
    def refusals(self) -> dict[str, Finding]:
        log = self._log
        # Where the provider gives up early it writes no trace, and only a fuller log has reasons.
        if not op_trace.read(self._folder) and not precompiled.contexts(self._origins.graph.model):
            start = native_log.position()
            with logging_at(VERBOSE), contextlib.suppress(Exception):
                qnn.open_session(self._target, self._model, {}, VERBOSE)
            log += native_log.since(start)
        return refusals.of_nodes(self._origins, op_trace.refusals(self._folder), log)

    def precision(self) -> str | None:
        """From the operand types in the graph that the compiler was really given."""
        products = [operands for _, kind, operands in self._kernels if is_product(kind)]
        # What is left for the NPU then only moves data.
        if not products and any(is_product(op_type) for _, op_type in self.on_cpu):
            return None
        chosen = products or [operands[:1] for _, _, operands in self._kernels]
        return precision.of_graph(precision.of_operands(*operands) for operands in chosen)

    def narrowed(self) -> dict[str, tuple[str, str]]:
        """For each of the model's products that loses bits: an operand's type, and the NPU's."""
        graph, types = self._origins.graph, {}
        for name, kind, operands in self._kernels:
            if is_product(kind) and (node := self._origins.find(name)):
                for tensor, used in zip(node.input, operands, strict=False):
                    own = graph.tensor(graph.source(tensor))
                    if used[-1].isdigit() and own.bits > int(re.sub(r"\D", "", used)):
                        types[node.name] = (
                            precision.of_operands(own.dtype),
                            precision.of_operands(used),
                        )
        return types

    @cached_property
    def _kernels(self) -> list[tuple[str, str, list[str]]]:
        """The name, the type and the first two operands' types of each node that computes."""
        return [
            (name, node["type"], [_dtype(graph["tensors"][n]) for n in node["input_names"][:2]])
            for graph in self._graphs
            for name, node in graph["nodes"].items()
            if work_kind(node["type"]) == "compute"
        ]

    def op_types(self) -> dict[str, str]:
        """The type of each of QNN's own nodes, by name."""
        return {name: node["type"] for g in self._graphs for name, node in g["nodes"].items()}

    def drop_profile_details(self) -> None:
        """The profile then lists no operators. It still tells a chip from the emulator."""
        path = str(self._folder / "profile.csv")
        basic = {"profiling_level": "basic", "profiling_file_path": path}
        self.session = qnn.open_session(self._target, self._model, basic)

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
    parameters = tensor["quant_params"]
    if parameters["encoding"] == _IN_BLOCKS:
        return "int4"
    # Newer plugins give no scale for a tensor that is not quantized.
    bits = (parameters.get("scale_offset", {}).get("scale") or 0) * 2.0**149
    if 0 < bits < 8 and parameters["encoding"] not in _WITHOUT_WIDTH:
        return f"int{bits:.0f}"
    return "bool" if family == 5 else f"int{width:x}" if family < 5 else "?"
