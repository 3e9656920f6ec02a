"""The compiler's estimate of a run's time, which it gives only for a few chips."""

import math
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from npubench.backends.estimates import trivial, with_sizes
from npubench.backends.placement import Origins
from npubench.backends.qnn import session as qnn
from npubench.backends.qnn.chips import FITTED_TO, SNAPDRAGONS
from npubench.backends.qnn.options import FINALIZATION
from npubench.backends.sessions import assigned
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.importers import qnn_csv
from npubench.models.graph import precompiled
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.specs import Target
from npubench.store.records import Estimate, PredictorInputs

# Of the operators that have no cost, this many are named.
_NAMED = 3
# A tensor with no more values than this costs nothing to convert.
_FEW = 8192


def as_published(target: Target) -> Target:
    """The set-up that the predictions are fitted to. Qualcomm measures the longest compile."""
    return replace(target, chip=FITTED_TO, options={**target.options, FINALIZATION: "3"})


def basis(target: Target, model: Path, graph: Graph, folder: Path) -> PredictorInputs:
    return compile_for(as_published(target), model, graph, folder)


def compile_for(target: Target, model: Path, graph: Graph, folder: Path) -> PredictorInputs:
    """The target's chip must have a cost model."""
    if precompiled.contexts(graph.model):
        return PredictorInputs(withheld=Finding("precompiled"))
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
        return PredictorInputs(withheld=Finding.of("no_compile", chip=title))
    on_cpu = assigned(session, on_cpu=True)
    if not (left := trivial(Origins(graph), on_cpu)) and on_cpu:
        return PredictorInputs(withheld=Finding.of("work_on_other_cpu", chip=title))
    text = csv.read_text(encoding="utf-8", errors="replace") if csv.exists() else ""
    inputs = of_profile(qnn_csv.parse(text.splitlines()), target, model, graph, folder)
    return replace(inputs, left_to_cpu=left)


def of_profile(
    profile: qnn_csv.QnnProfile, target: Target, model: Path, graph: Graph, folder: Path
) -> PredictorInputs:
    estimates = profile.estimates
    if mhz := SNAPDRAGONS[target.chip or ""].clock_mhz:
        cycles = {name: count for name, count in estimates.items() if name.endswith("cycles")}
        estimates = {
            name.replace("cycles", "us"): n // mhz for name, n in cycles.items()
        } | estimates
    if not estimates.get("estimate_us"):
        return PredictorInputs(withheld=Finding.of("no_estimate", windows=sys.platform == "win32"))
    origins = Origins(graph)
    free = Counter({n: count for n, count in profile.uncosted.items() if _is_free(n, origins)})
    uncosted = _uncosted(profile.uncosted - free, origins)
    more = f" and {len(uncosted) - _NAMED} more" if len(uncosted) > _NAMED else ""
    inputs = PredictorInputs(
        chip=target.chip,
        ms=estimates["estimate_us"] / 1000,
        lo_ms=estimates["estimate_lo_us"] / 1000,
        hi_ms=estimates["estimate_hi_us"] / 1000,
        compiler=qnn.compiler_version(),
        spill_bytes=estimates.get("spill_bytes"),
        uncosted_kernels=estimates.get("missing_ops", 0) - free.total(),
        uncosted_in=", ".join(list(uncosted)[:_NAMED]) + more,
        uncosted_products=sum(uncosted.values()),
    )
    return with_sizes(inputs, model, graph, folder)


def _is_free(name: str, origins: Origins) -> bool:
    """Whether it only converts a few values, such as token ids or their mask."""
    node = origins.find(name)
    # The provider narrows an int64 input with a Cast of its own, which it names after the input.
    converted = name.removesuffix("Cast").removesuffix("_cast_int32")
    if node is not None:
        converted = node.input[0] if node.op_type == "Cast" else ""
    return (origins.graph.tensor(converted).elements or math.inf) <= _FEW


def _uncosted(kernels: Counter[str], origins: Origins) -> dict[str, bool]:
    """Each operator that lacks a cost, and whether it is a product. The products come first."""
    operators = {}
    for name, _ in kernels.most_common():
        # The runtime names the operators that it adds after their types.
        node = origins.find(name)
        label = f"{node.op_type} '{node.name}'" if node else f"'{name}'"
        operators[label] = is_product(node.op_type if node else name)
    return dict(sorted(operators.items(), key=lambda pair: not pair[1]))


def complete(inputs: PredictorInputs) -> Estimate:
    """The estimate to publish: none if it leaves out the cost of any kernel."""
    if inputs.left_to_cpu:
        return Estimate(withheld=Finding("work_on_cpu"))
    if inputs.withheld or inputs.uncosted_kernels:
        return Estimate(withheld=inputs.withheld or inputs.uncosted)
    return Estimate(chip=inputs.chip, ms=inputs.ms, lo_ms=inputs.lo_ms, hi_ms=inputs.hi_ms)
