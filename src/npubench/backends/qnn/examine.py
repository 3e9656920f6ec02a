"""Placement, precision, traffic, estimate and profile of a model on the NPU or its emulator."""

from dataclasses import replace
from pathlib import Path

from npubench.backends import tiny
from npubench.backends.placement import Origins, count_operators
from npubench.backends.providers.discovery import describe
from npubench.backends.qnn import DEFAULT_CHIP, estimates
from npubench.backends.qnn import session as qnn
from npubench.backends.qnn.compilation import Compilation
from npubench.backends.sessions import nodes_on_device, partitions
from npubench.errors import CellError
from npubench.hardware import chips, machine
from npubench.hardware.chips import SNAPDRAGONS
from npubench.importers.kinds import work_kind
from npubench.models import runtime
from npubench.models.graph import files, precompiled
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.specs import Target
from npubench.store.records import Basis, Check, Estimate, Operator, OperatorCost, Probe, Profile

# A chip's first runs include powering up, so the profile is taken from a later one.
_WARMUP_RUNS = 2


class QnnExamination:
    def __init__(self, target: Target, model: Path, graph: Graph, scratch: Path) -> None:
        self._target = target
        self._origins = Origins(graph)
        _require_own_chip(target, graph)
        compiled = Compilation(target, model, self._origins, scratch / "check", "detailed")
        self._compiled = compiled
        self._feed: Feed | None = None
        # With a context cache, the answer that is judged must come from what will be timed.
        from_cache = qnn.uses_cache(target) and compiled.on_npu
        if from_cache and precompiled.contexts(graph.model):
            raise CellError("unsupported", "The model is precompiled already. Drop context_cache.")
        self._session = qnn.open_timed(target, "burst", model) if from_cache else compiled.session
        self._check = Check(
            evidence="compiled",
            operators=self._operators(),
            device_nodes=nodes_on_device(self._session),
            partitions=len(partitions(compiled.session, on_cpu=False)),
            precision=compiled.precision(),
            traffic=compiled.traffic(),
        )
        estimate, basis = self._estimates(model, scratch)
        self._check = replace(self._check, estimate=estimate, basis=basis)

    def run(self, feed: Feed) -> list[Array]:
        self._feed = feed
        return runtime.run_once(self._session, feed)

    def findings(self) -> Check:
        if self._feed is None:
            return self._check
        unprofiled = self._session is not self._compiled.session
        runs = _WARMUP_RUNS if self._target.silicon else 0
        for _ in range(runs + 1 if unprofiled else runs):
            runtime.run_once(self._compiled.session, self._feed)
        parsed = self._compiled.profile()
        types = self._compiled.op_types()
        costs = tuple(
            self._cost(name, cycles, types)
            for graph in parsed.graphs.values()
            for name, cycles in zip(graph.names, graph.last_cycles, strict=True)
        )
        # This run's own profile decides, so no setting can make an emulator count as a chip.
        profile = Profile(
            evidence="measured" if parsed.silicon else "emulated", unit="cycles", operators=costs
        )
        return replace(
            self._check,
            evidence=profile.evidence,
            profile=profile,
            vendor_profile=self._compiled.profile_text(),
        )

    def _operators(self) -> tuple[Operator, ...]:
        compiled, narrowed = self._compiled, self._compiled.narrowed()
        refusals = compiled.refusals if compiled.on_cpu else {}
        return tuple(
            replace(one, narrowed=narrowed.get(node.name))
            if not one.on_cpu and is_product(one.op_type) and (node := self._origins.find(one.name))
            else one
            for one in count_operators(self._origins, compiled.on_npu, compiled.on_cpu, refusals)
        )

    def _cost(self, name: str, cycles: int, qnn_types: dict[str, str]) -> OperatorCost:
        node = self._origins.find(name)
        op_type = qnn_types.get(name, name) if node is None else node.op_type
        shapes = self._origins.shapes(name)
        return OperatorCost(
            name=name, op_type=op_type, kind=work_kind(op_type), cost=cycles, shapes=shapes
        )

    def _estimates(self, model: Path, scratch: Path) -> tuple[Estimate | None, Basis | None]:
        """For this chip or its stand-in, and for the predictions."""
        target, compiled, graph = self._target, self._compiled, self._origins.graph
        known: dict[str, Basis] = {}

        def compiled_for(other: Target) -> Basis:
            if compiled.on_cpu or not compiled.on_npu:
                return Basis(withheld="the compiler would leave out the work on the CPU")
            if repr(other) not in known:
                folder = scratch / f"estimate-{len(known)}"
                known[repr(other)] = (
                    estimates.of_profile(compiled.profile(), other, model, graph, folder)
                    if other == target and not precompiled.contexts(graph.model)
                    else estimates.compile_for(other, model, graph, folder)
                )
            return known[repr(other)]

        basis = estimates.never_predicted(graph)
        if target.silicon:
            # A compile for another chip waits for the end of the check, where it spoils nothing.
            return None, basis
        basis = basis or compiled_for(estimates.as_published(target))
        own = SNAPDRAGONS[target.chip or ""]
        if own.estimated_as is None:
            return Estimate(withheld=f"the compiler has no cost model for the {own.title}"), basis
        return estimates.complete(compiled_for(replace(target, chip=own.estimated_as))), basis


def _require_own_chip(target: Target, graph: Graph) -> None:
    """The emulator runs what was compiled for any chip, and says nothing. A real chip refuses."""
    numbers = precompiled.soc_models(graph.model)
    if numbers and not target.silicon and SNAPDRAGONS[target.chip or ""].soc_model not in numbers:
        known = {chip.soc_model: name for name, chip in SNAPDRAGONS.items()}
        names = " and ".join(known.get(number, f"chip {number}") for number in sorted(numbers))
        raise CellError(
            "unsupported",
            f"The model is precompiled for {names}, not for {target.chip}. Set `chip` to match "
            "(--device qnn:CHIP), or compile it again.",
        )


def probe(target: Target, scratch: Path) -> Probe:
    """Tell a real NPU from the emulator by running a tiny model and reading its profile."""
    path = tiny.EIGHT_BIT.write(scratch)
    # Neither the device's type nor Python's architecture can tell: x64 Python drives a real NPU.
    try:
        any_chip, origins = replace(target, chip=None), Origins(Graph(files.read_model(path)))
        compiled = Compilation(any_chip, path, origins, scratch / "probe", "detailed")
        runtime.run_once(compiled.session, tiny.EIGHT_BIT.feed)
    except Exception as error:
        raise CellError("unavailable", f"{runtime.plain_message(error)}.") from error
    if not compiled.on_npu:
        raise CellError("unavailable", "QNN starts, but leaves even an 8-bit Add to the CPU.")
    seen = tuple(map(describe, qnn.plugin()[0]))
    if not compiled.profile().silicon:
        return Probe(silicon=False, chip=target.chip or DEFAULT_CHIP, seen=seen)
    return Probe(silicon=True, chip=real_chip(target.chip, machine.processor()), seen=seen)


def real_chip(asked: str | None, processor: str) -> str | None:
    """The chip that a real NPU's rows belong to. Another chip's name must not get the credit."""
    found = chips.identify(processor)
    if asked and found and asked != found:
        raise CellError(
            "unavailable", f"This machine's chip is {found}, not {asked}. Set `chip: {found}`."
        )
    return found or asked
