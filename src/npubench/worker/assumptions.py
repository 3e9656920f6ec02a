"""Test on a real Snapdragon what npubench could only read in the vendors' sources."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.backends.qnn import CONTEXT_CACHE, SHARED_MEMORY
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.hardware import sensors
from npubench.hardware.rail import LONGEST_TICK_S, until_tick
from npubench.specs import Target
from npubench.store.records import Check, Record
from npubench.worker import loops

# Fastest first. Each asks for other clocks.
_MODES = ("burst", "balanced", "power_saver")
# The last must take this much longer than the first.
_LEAST_RATIO = 1.1
_SIDE, _LOOP_S = 768, 0.2
# Enough arithmetic for a chip's clocks to show in its time.
_PRODUCT = f"""product (uint8[{_SIDE}, {_SIDE}] x) => (uint8[{_SIDE}, {_SIDE}] y)
    <float scale = {{0.1}}, uint8 zero = {{0}}> {{
    a = DequantizeLinear(x, scale, zero)
    b = DequantizeLinear(x, scale, zero)
    ab = MatMul(a, b)
    y = QuantizeLinear(ab, scale, zero)
}}"""


@dataclass(frozen=True)
class AssumptionJob:
    name: str
    target: Target


@dataclass(frozen=True, kw_only=True)
class Tried(Record):
    """It is never stored."""

    # None where this machine can't tell.
    holds: bool | None = None
    detail: str = ""
    finding: Finding | None = None


def try_assumption(job: AssumptionJob) -> Iterator[Tried]:
    yield ASSUMPTIONS[job.name](job.target)


def _checked(target: Target) -> Check:
    # Imported here: `doctor` imports this module too, and must start where a runtime is broken.
    from npubench.backends.tiny import EIGHT_BIT
    from npubench.models.graph.files import read_model
    from npubench.models.graph.view import Graph

    path = EIGHT_BIT.write(Path.cwd())
    backend = BACKENDS["qnn"]
    examination = backend.examine(target, path, Graph(read_model(path)), Path.cwd())
    if not EIGHT_BIT.is_right(examination.run(EIGHT_BIT.feed)):
        raise CellError("failed", "The tiny model's answer is wrong.")
    return backend.try_options(target, path, EIGHT_BIT.feed, examination.findings())


def _profile(target: Target) -> Tried:
    profile = _checked(target).profile
    costs = [operator.cost for operator in profile.operators] if profile else []
    return Tried(holds=sum(costs) > 0, detail=f"{len(costs)} entries, {sum(costs):,.0f} cycles.")


def _traffic(target: Target) -> Tried:
    traffic = _checked(target).traffic
    return Tried(
        holds=traffic is not None, detail=f"{traffic.read_bytes} bytes." if traffic else ""
    )


def _option(name: str) -> Callable[[Target], Tried]:
    def outcome(target: Target) -> Tried:
        dropped = _checked(target.with_defaults({name: "1"})).dropped_options
        return Tried(holds=name not in dropped, detail=dropped.get(name, ""))

    return outcome


def _modes(target: Target) -> Tried:
    import numpy as np

    from npubench.backends.tiny import Tiny

    path, feed = Tiny("uint8", _PRODUCT).write(Path.cwd()), {"x": np.eye(_SIDE, dtype=np.uint8)}

    def median_ms(mode: str) -> float:
        # Each session ends before the next begins, or it would keep its vote on the clocks.
        runner = BACKENDS["qnn"].load(target, mode, path, feed)
        times = loops.back_to_back(runner.bind(), fewest=3)(_LOOP_S, None)
        runner.confirm()
        return statistics.median(times) / 1e6

    times = [median_ms(mode) for mode in _MODES]
    detail = ", ".join(f"{mode} {ms:.3g} ms" for mode, ms in zip(_MODES, times, strict=True))
    return Tried(holds=times[-1] > _LEAST_RATIO * times[0], detail=f"{detail}.")


def _estimate(target: Target) -> Tried:
    from npubench.backends.qnn import estimates
    from npubench.backends.tiny import Tiny
    from npubench.models.graph.files import read_model
    from npubench.models.graph.view import Graph

    path = Tiny("uint8", _PRODUCT).write(Path.cwd())
    basis = estimates.basis(target, path, Graph(read_model(path)), Path.cwd() / "basis")
    return Tried(holds=basis.ms is not None, finding=basis.withheld)


def _meter(_: Target) -> Tried:
    try:
        rail, *_rest = sensors.choose(sensors.present(), None)
    except CellError as error:
        return Tried(detail=str(error))
    if rail.is_gauge:
        return Tried(detail=f"{rail.name} shows power, and has no counter.")

    def nap() -> int:
        time.sleep(0.01)
        return 0

    until_tick([rail], nap, LONGEST_TICK_S)
    before, start = rail.read(), time.monotonic()
    until_tick([rail], nap, LONGEST_TICK_S)
    joules, seconds = rail.read() - before, time.monotonic() - start
    return Tried(holds=joules > 0, detail=f"{rail.name}: {joules:.3g} J in {seconds:.2f} s.")


ASSUMPTIONS: dict[str, Callable[[Target], Tried]] = {
    "The profile parses": _profile,
    "The compiler logs its memory traffic": _traffic,
    "A compile can be saved and loaded": _option(CONTEXT_CACHE),
    "Shared memory works": _option(SHARED_MEMORY),
    "The modes are accepted, and differ": _modes,
    "It compiles for the chip that predictions need": _estimate,
    "The energy meter ticks": _meter,
}
