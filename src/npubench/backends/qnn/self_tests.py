"""Test on a real Snapdragon what npubench could only read in Qualcomm's sources."""

import statistics
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from npubench.backends.qnn import estimates, session
from npubench.backends.qnn.examine import QnnExamination
from npubench.backends.qnn.options import CONTEXT_CACHE, SHARED_MEMORY
from npubench.backends.qnn.sharing_trial import try_shared_memory
from npubench.backends.tiny import EIGHT_BIT, Tiny
from npubench.backends.vendor import Tried
from npubench.errors import CellError
from npubench.specs import Target
from npubench.store.records import Check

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


def _checked(target: Target) -> Check:
    path = EIGHT_BIT.write(Path.cwd())
    examination = QnnExamination(target, path, EIGHT_BIT.view(), Path.cwd())
    if not EIGHT_BIT.is_right(examination.run(EIGHT_BIT.feed)):
        raise CellError("failed", "The tiny model's answer is wrong.")
    return try_shared_memory(target, path, EIGHT_BIT.feed, examination.findings())


def profile(target: Target) -> Iterator[Tried]:
    parsed = _checked(target).profile
    costs = [operator.cost for operator in parsed.operators] if parsed else []
    yield Tried(holds=sum(costs) > 0, detail=f"{len(costs)} entries, {sum(costs):,.0f} cycles.")


def traffic(target: Target) -> Iterator[Tried]:
    logged = _checked(target).traffic
    yield Tried(holds=logged is not None, detail=f"{logged.read_bytes} bytes." if logged else "")


def _is_kept(target: Target, option: str) -> Tried:
    dropped = _checked(target.with_defaults({option: "1"})).dropped_options
    return Tried(holds=option not in dropped, detail=dropped.get(option, ""))


def context_cache(target: Target) -> Iterator[Tried]:
    yield _is_kept(target, CONTEXT_CACHE)


def shared_memory(target: Target) -> Iterator[Tried]:
    yield _is_kept(target, SHARED_MEMORY)


def modes(target: Target) -> Iterator[Tried]:
    path, feed = Tiny("uint8", _PRODUCT).write(Path.cwd()), {"x": np.eye(_SIDE, dtype=np.uint8)}

    def median_ms(mode: str) -> float:
        # Each session ends before the next begins, or it would keep its vote on the clocks.
        runner = session.load(target, mode, path, feed)
        timer, seconds = timeit.Timer(runner.bind()), list[float]()
        while len(seconds) < 3 or sum(seconds) < _LOOP_S:
            seconds.append(timer.timeit(1))
        runner.confirm()
        return 1000 * statistics.median(seconds)

    times = [median_ms(mode) for mode in _MODES]
    detail = ", ".join(f"{mode} {ms:.3g} ms" for mode, ms in zip(_MODES, times, strict=True))
    yield Tried(holds=times[-1] > _LEAST_RATIO * times[0], detail=f"{detail}.")


def estimate(target: Target) -> Iterator[Tried]:
    model = Tiny("uint8", _PRODUCT)
    basis = estimates.basis(target, model.write(Path.cwd()), model.view(), Path.cwd() / "basis")
    yield Tried(holds=basis.ms is not None, finding=basis.withheld)
