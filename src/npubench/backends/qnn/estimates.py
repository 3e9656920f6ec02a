"""The compiler's estimate of a run's time, which it gives only for a few chips."""

import sys
from dataclasses import replace
from pathlib import Path

from npubench.backends.placement import Origins
from npubench.backends.qnn import FINALIZATION
from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import assigned
from npubench.errors import CellError
from npubench.hardware.chips import FITTED_TO, SNAPDRAGONS
from npubench.importers import qnn_csv
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import architecture, files, memory, precompiled
from npubench.models.graph.macs import total_macs
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.specs import Target
from npubench.store.records import Basis, Estimate

# Of the operators that have no cost, this many are named.
_NAMED = 3


def as_published(target: Target) -> Target:
    """The set-up that the predictions are fitted to. Qualcomm measures the longest compile."""
    return replace(target, chip=FITTED_TO, options={**target.options, FINALIZATION: "3"})


def basis(target: Target, model: Path, graph: Graph, folder: Path) -> Basis:
    return compile_for(as_published(target), model, graph, folder)


def never_predicted(graph: Graph) -> Basis | None:
    """For a model that would get no prediction from its estimate, which spares it a compile."""
    if architecture.is_decoder(graph):
        return Basis(withheld="a language model's rates are predicted from its architecture")
    if architecture.depth(graph) > 1 or precompiled.contexts(graph.model):
        return None
    return Basis(withheld="it is a single layer, and only whole networks were validated")


def compile_for(target: Target, model: Path, graph: Graph, folder: Path) -> Basis:
    """The target's chip must have a cost model."""
    if precompiled.contexts(graph.model):
        return Basis(withheld="the model is precompiled, and only a compile gives an estimate")
    folder.mkdir()
    csv, title = folder / "profile.csv", SNAPDRAGONS[target.chip or ""].title
    # Only a detailed profile names the operators that have no cost.
    settings, entries = {"profiling_level": "detailed", "profiling_file_path": str(csv)}, {}
    if target.silicon:
        # The real NPU can't load another chip's graph, so it is written to a file instead.
        settings |= {"enable_htp_prepare_only": "1", "enable_htp_cross_device_prepare": "1"}
        entries = {"ep.context_enable": "1", "ep.context_file_path": str(folder / "context.onnx")}
    try:
        session = qnn.open_session(replace(target, silicon=False), model, settings, entries=entries)
    except CellError:
        raise
    except Exception:
        return Basis(withheld=f"the model does not compile for the {title}")
    if assigned(session, on_cpu=True):
        return Basis(withheld=f"on the {title} some work is left to the CPU")
    text = csv.read_text(encoding="utf-8", errors="replace") if csv.exists() else ""
    return of_profile(qnn_csv.parse(text.splitlines()), target, model, graph, folder)


def of_profile(
    profile: qnn_csv.QnnProfile, target: Target, model: Path, graph: Graph, folder: Path
) -> Basis:
    estimates = profile.estimates
    if not estimates.get("estimate_us"):
        cure = ". Its Linux build gives them, so try that" if sys.platform == "win32" else ""
        return Basis(withheld=f"the compiler gave no estimate{cure}")
    uncosted = _uncosted(profile, Origins(graph))
    more = f" and {len(uncosted) - _NAMED} more" if len(uncosted) > _NAMED else ""
    if total_macs(graph) is None or _io_bytes(graph) is None:
        # The NPU takes only fixed shapes, so what hides them is arithmetic on constants.
        with best_effort("Folding the constants"):
            folder.mkdir(exist_ok=True)
            runtime.fold_constants(model, folder / "folded.onnx")
            graph = Graph(files.read_model(folder / "folded.onnx"))
    return Basis(
        chip=target.chip,
        ms=estimates["estimate_us"] / 1000,
        lo_ms=estimates["estimate_lo_us"] / 1000,
        hi_ms=estimates["estimate_hi_us"] / 1000,
        compiler=qnn.compiler_version(),
        uncosted_kernels=estimates.get("missing_ops", 0),
        uncosted_in=", ".join(list(uncosted)[:_NAMED]) + more,
        uncosted_products=sum(uncosted.values()),
        macs=total_macs(graph),
        io_bytes=_io_bytes(graph),
        depth=architecture.depth(graph),
        batch=architecture.batch_size(graph),
        attention=architecture.has_attention(graph),
    )


def _io_bytes(graph: Graph) -> int | None:
    return memory.known_sum(graph.tensor(name).nbytes for name in (*graph.inputs, *graph.outputs))


def _uncosted(profile: qnn_csv.QnnProfile, origins: Origins) -> dict[str, bool]:
    """Each operator that lacks a cost, and whether it is a product. The products come first."""
    found = {}
    for name, _ in profile.uncosted.most_common():
        # The runtime names the operators that it adds after their types.
        node = origins.find(name)
        label = f"{node.op_type} '{node.name}'" if node else f"'{name}'"
        found[label] = is_product(node.op_type if node else name)
    return dict(sorted(found.items(), key=lambda pair: not pair[1]))


def complete(found: Basis) -> Estimate:
    """The estimate to publish: none if it leaves out the cost of any kernel."""
    if found.withheld or found.uncosted_kernels:
        return Estimate(withheld=found.withheld or found.uncosted)
    return Estimate(chip=found.chip, ms=found.ms, lo_ms=found.lo_ms, hi_ms=found.hi_ms)
