"""Why a run is slow and what to change, from whatever is known about it.

Each rule looks at the facts and gives a finding or nothing. A finding's cost is a percentage of
something that it names, since only a profile from real hardware can put it in terms of time.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from npubench.analysis.fallbacks import MOVE_THEM, OTHER_SCHEME
from npubench.analysis.words import counted, estimate, number
from npubench.grouping import grouped
from npubench.store.records import Evidence, Operator, OperatorCost, Traffic

TIME, ESTIMATED_TIME = "time", "estimated time"
_NOTABLE = 0.05
# If the known causes leave this share of the time unexplained, that is a finding too.
_UNEXPLAINED = 0.3


@dataclass(frozen=True, kw_only=True)
class Roof:
    """The most that a device can do, and who says so."""

    source: str
    gops: float | None = None
    gb_per_s: float | None = None
    floor_ms: float | None = None


@dataclass(frozen=True)
class Finding:
    kind: str
    cost_pct: float | None
    cost_of: str | None
    evidence: Evidence
    detail: str
    next_step: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    # How `ms` and `costs` are known: "compiled" makes them estimates.
    evidence: Evidence
    ms: float | None = None
    accelerator_ms: float | None = None
    costs: tuple[OperatorCost, ...] = ()
    accelerator: str | None = None
    device_ops: int | None = None
    cpu_ops: int | None = None
    partitions: int | None = None
    fallback_causes: str = ""
    fallback_cure: str = ""
    cpu_macs_pct: float | None = None
    # Why the answer is wrong, if it is.
    inaccuracy: Finding | None = None
    # Those that need more of the study than these facts.
    others: Sequence[Finding] = ()
    narrowed: Sequence[Operator] = ()
    other_precision: str = ""
    traffic: Traffic | None = None
    waiting_share: float | None = None
    macs: int | None = None
    least_bytes: int | None = None
    peak_gops: float | None = None
    roof: Roof | None = None
    # The accelerator's tile, and the matrix sizes that are no multiple of it.
    tile: int | None = None
    off_tile: tuple[int, ...] = ()
    # The time of the same cell with one thing changed: `integer_io`, `padded` or `smaller`.
    siblings_ms: Mapping[str, float] = field(default_factory=dict)
    # How many times less work the `smaller` sibling has.
    smaller_by: float = 1.0
    # A cell with less work and a higher estimate: how many times less, and that estimate.
    outdone: tuple[float, float] | None = None
    # How the caller can spare the accelerator its conversions, and whether `pad` is a parameter.
    native_edges: str = "8-bit inputs and outputs (scheme u8_io)"
    can_pad: bool = False

    @property
    def clock(self) -> str:
        return ESTIMATED_TIME if self.evidence == "compiled" else TIME


def shares(costs: Iterable[OperatorCost]) -> dict[str, float] | None:
    sums = dict.fromkeys(("compute", "conversion", "io"), 0.0)
    for cost in costs:
        sums[cost.kind] += cost.cost
    total = sum(sums.values())
    return {kind: value / total for kind, value in sums.items()} if total else None


def findings(facts: Facts) -> list[Finding]:
    """A wrong answer first, then reasons to distrust the time, then what costs the most time."""

    def rank(finding: Finding) -> tuple[bool, bool, float]:
        timed = finding.cost_of in (TIME, ESTIMATED_TIME)
        return finding.kind not in ("too_fast", "unused"), not timed, -(finding.cost_pct or 0)

    found = (finding for rule in _RULES for finding in rule(facts))
    ranked = sorted([*facts.others, *found], key=rank)
    return [facts.inaccuracy, *ranked] if facts.inaccuracy else ranked


def _timed(facts: Facts, kind: str, share: float, detail: str, step: str) -> Finding:
    return Finding(kind, 100 * share, facts.clock, facts.evidence, detail, step)


def _saving(facts: Facts, sibling: str) -> float | None:
    other = facts.siblings_ms.get(sibling)
    return 1 - other / facts.ms if other and facts.ms else None


def _breakdown(facts: Facts) -> Iterator[Finding]:
    to_integers = f"Pass {facts.native_edges}, so that no conversion is needed."
    split = shares(facts.costs) or {}
    if split.get("conversion", 0) >= _NOTABLE:
        detail = (
            f"Converting between number formats takes {split['conversion']:.1%} of the profile."
        )
        on_cpu = "Run the float32 model in a scheme that the CPU has: fp32, u8_io or dynamic."
        step = to_integers if facts.accelerator else on_cpu
        yield _timed(facts, "conversion", split["conversion"], detail, step)
    elif not split and (saved := _saving(facts, "integer_io") or 0) >= _NOTABLE:
        detail = f"With 8-bit inputs and outputs the {facts.clock} is {saved:.0%} shorter."
        yield _timed(facts, "conversion", saved, detail, to_integers)
    if split.get("io", 0) >= _NOTABLE:
        detail = f"Moving inputs and outputs takes {split['io']:.1%} of the profile."
        step = (
            "Keep large tensors on the device: put the operators that make and use them in the "
            "same graph, so that its inputs and outputs are small."
        )
        yield _timed(facts, "io", split["io"], detail, step)
    computing = [cost for cost in facts.costs if cost.kind == "compute"]
    if split.get("compute", 0) >= _NOTABLE:
        top = max(computing, key=lambda cost: cost.cost)
        part = split["compute"] * top.cost / sum(cost.cost for cost in computing)
        detail = (
            f"Computing takes {split['compute']:.1%} of the profile; the slowest operator is "
            f"'{top.name}', with {part:.1%}."
        )
        step = "This is the work itself: try fewer bits or another form, as `npubench tune` does."
        yield _timed(facts, "compute", split["compute"], detail, step)


def _dispatch(facts: Facts) -> Iterator[Finding]:
    step = "Do more work in each call: a larger batch, or more of the model in one graph."
    floor = facts.roof and facts.roof.floor_ms
    if facts.ms and floor and floor / facts.ms >= _NOTABLE:
        detail = f"Even a trivial model takes {number(floor)} ms, of these {number(facts.ms)}."
        yield _timed(facts, "dispatch", min(floor / facts.ms, 1), detail, step)
    elif facts.ms and facts.accelerator_ms and facts.accelerator_ms < (1 - _NOTABLE) * facts.ms:
        # Not ranked as time: collecting the profile is itself much of this.
        detail = (
            f"The accelerator was busy for {number(facts.accelerator_ms)} of the "
            f"{number(facts.ms)} ms. The rest is the call and the collecting of this profile."
        )
        step = "Time it with profiling off. If a gap remains, do more work in each call."
        share = 100 * (1 - facts.accelerator_ms / facts.ms)
        yield Finding("dispatch", share, "the profiled call", facts.evidence, detail, step)


def _placement(facts: Facts) -> Iterator[Finding]:
    place = facts.accelerator
    step = facts.fallback_cure or MOVE_THEM
    if facts.device_ops == 0 and (place or facts.evidence == "imported"):
        detail = f"No operator ran on {f'the {place}' if place else 'an accelerator'}."
        unexplained = "If it should have, check that the delegate or provider loads, and its log."
        step = facts.fallback_cure or (OTHER_SCHEME if facts.fallback_causes else unexplained)
        example = f"{detail} {facts.fallback_causes}".strip()
        yield Finding("unused", 100, "operators", facts.evidence, example, step)
    elif place and facts.cpu_ops and facts.device_ops:
        total = facts.cpu_ops + facts.device_ops
        pieces = facts.partitions or 1
        cut = f", which cuts the {place}'s work into {pieces} parts" if pieces > 1 else ""
        detail = f"{facts.cpu_ops} of {counted(total, 'operator')} ran on the CPU{cut}."
        if facts.cpu_macs_pct is not None:
            detail += f" They do {number(facts.cpu_macs_pct, 2)}% of the MACs."
        detail = f"{detail} {facts.fallback_causes}".strip()
        if on_cpu := sum(cost.cost for cost in facts.costs if cost.on_cpu):
            yield _timed(facts, "fallback", on_cpu / sum(c.cost for c in facts.costs), detail, step)
        elif facts.cpu_macs_pct and facts.cpu_macs_pct > 100 * facts.cpu_ops / total:
            yield Finding("fallback", facts.cpu_macs_pct, "MACs", facts.evidence, detail, step)
        else:
            yield Finding(
                "fallback", 100 * facts.cpu_ops / total, "operators", facts.evidence, detail, step
            )
    elif place and (facts.partitions or 1) > 1:
        detail = f"The {place} ran {facts.partitions} graphs; the CPU may run between them."
        yield Finding("fallback", None, None, facts.evidence, detail, step)


def _memory(facts: Facts) -> Iterator[Finding]:
    if (traffic := facts.traffic) and traffic.spill_bytes:
        share = (traffic.spill_bytes + traffic.fill_bytes) / (
            traffic.read_bytes + traffic.write_bytes
        )
        if share >= _NOTABLE:
            spilled = f"{number(traffic.spill_bytes / 1e6)} MB spill to main memory and back"
            detail = f"On-chip memory runs out, so in each run {spilled}."
            step = "Shrink the intermediate tensors with fewer bits or smaller pieces."
            yield Finding("spill", 100 * min(share, 1), "memory traffic", "compiled", detail, step)
    if (waiting := facts.waiting_share or 0) >= _NOTABLE:
        detail = f"The NPU waits for memory in {waiting:.0%} of its cycles."
        step = "Put weights and tensors in faster memory, or make them smaller."
        yield _timed(facts, "memory_bound", waiting, detail, step)


def _precision(facts: Facts) -> Iterator[Finding]:
    if facts.other_precision:
        step = "Choose a scheme that the device computes in, and save the conversions."
        yield Finding("precision", None, None, facts.evidence, facts.other_precision, step)


def _narrowing(facts: Facts) -> Iterator[Finding]:
    for first, *others in grouped(facts.narrowed, lambda operator: operator.narrowed):
        own, used = first.narrowed or ("", "")
        more = f" and {counted(len(others), 'more product')}" if others else ""
        detail = (
            f"The {facts.accelerator} narrows an operand from {own} to {used}, in "
            f"{first.op_type} '{first.name}'{more}."
        )
        step = "Check the accuracy on real inputs: no value may pass 65,504."
        if own.startswith("int"):
            step = (
                "To keep its bits, quantize that operand as signed and symmetric, as a16w16 does."
            )
        yield Finding("narrowed", None, None, "compiled", detail, step)


def _tile(facts: Facts) -> Iterator[Finding]:
    if facts.off_tile:
        sizes = ", ".join(map(str, facts.off_tile))
        tile = facts.tile
        detail = f"A matrix product has sizes that are no multiple of the NPU's tile of {tile}"
        detail += f": {sizes}."
        how = f" (pad: {tile})" if facts.can_pad else ""
        step = f"Pad them in the caller's buffers{how}; padding inside the graph costs more."
        saved = _saving(facts, "padded")
        if saved is None:
            yield Finding("off_tile", None, None, "compiled", detail, step)
        elif saved >= _NOTABLE:
            yield _timed(
                facts, "off_tile", saved, f"{detail} Padded, it is {saved:.0%} shorter.", step
            )


def _too_fast(facts: Facts) -> Iterator[Finding]:
    if facts.evidence == "compiled" or not facts.ms or not facts.macs:
        return
    step = (
        "Don't trust this rate until `npubench inspect` and the profile show the work being done."
    )
    rate = 2 * facts.macs / facts.ms / 1e6
    smaller = facts.siblings_ms.get("smaller")
    if facts.peak_gops and rate > facts.peak_gops:
        detail = f"{number(rate)} GOPS is above the peak of {number(facts.peak_gops)}."
    elif smaller and facts.ms < 1.1 * smaller:
        detail = f"With {number(facts.smaller_by, 2)}x less work it takes as long."
    else:
        return
    cause = " Either the work was optimised away, or something else sets the time."
    yield Finding("too_fast", None, None, facts.evidence, detail + cause, step)


def _falling_estimate(facts: Facts) -> Iterator[Finding]:
    if facts.evidence == "compiled" and facts.ms and facts.outdone:
        less, other_ms = facts.outdone
        detail = (
            f"Its estimate is {estimate(facts.ms)} ms, but with {number(less, 2)} times less work "
            f"the same set-up gets {estimate(other_ms)} ms. The compiler may have left work out "
            "of the estimate, or planned the smaller model badly."
        )
        step = "Don't rely on this estimate until a real chip has been timed."
        yield Finding("too_fast", None, None, "compiled", detail, step)


def _roofline(facts: Facts) -> Iterator[Finding]:
    roof, macs, moved = facts.roof, facts.macs, facts.least_bytes
    if not (roof and roof.gops and roof.gb_per_s and macs and moved and facts.ms):
        return
    computing, moving = 2 * macs / roof.gops / 1e6, moved / roof.gb_per_s / 1e6
    bound = max(computing, moving)
    kind, step = "compute_bound", "Do less arithmetic, or use a precision with a higher ceiling."
    if moving > computing:
        kind = "memory_bound"
        step = "Move fewer bytes: fewer bits, or more work on each tensor while it is there."
    detail = (
        f"By {roof.source}, the arithmetic needs {number(computing)} ms and moving the "
        f"tensors {number(moving)} ms."
    )
    yield Finding(kind, None, None, facts.evidence, detail, step)
    causes = (finding for rule in (_breakdown, _dispatch, _tile) for finding in rule(facts))
    known = sum(f.cost_pct or 0 for f in causes if f.cost_of == facts.clock and f.kind != "compute")
    rest = 1 - bound / facts.ms - known / 100
    if rest >= _UNEXPLAINED:
        detail = (
            f"The evidence doesn't explain {rest:.0%} of the {facts.clock}: it is "
            f"{number(facts.ms)} ms, and by {roof.source} {number(bound)} ms would do."
        )
        step = "Let `npubench tune` try other forms and options."
        yield _timed(facts, "unexplained", rest, detail, step)


_RULES: tuple[Callable[[Facts], Iterator[Finding]], ...] = (
    *(_too_fast, _falling_estimate, _placement, _breakdown, _dispatch),
    *(_memory, _tile, _precision, _narrowing, _roofline),
)
