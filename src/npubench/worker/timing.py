"""One round: time one cell in a process that has done nothing else."""

import gc
import pkgutil
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import psutil

from npubench.backends.backend import Runner
from npubench.backends.catalog import BACKENDS
from npubench.backends.options import require_unchanged
from npubench.config import scenarios
from npubench.config.scenarios import Scenario
from npubench.errors import CellError
from npubench.hardware import machine, power, usage
from npubench.specs import Sampling
from npubench.store.records import Round
from npubench.store.samples import thinned
from npubench.worker import channel, loops, protocol, stopping, tensors
from npubench.worker.jobs import RoundJob
from npubench.worker.stopping import TimingLoop

# Shorter than most spells of other work, so that interleaved cells meet the same ones.
_SLICE_S = 0.02
_PIPELINED_SLICE_S = 0.1
_LEAD_IN_S = 0.002
_SUSTAINED_SLICES, _FEWEST_GAPS = 120, 5
_KEPT_PER_SLICE, _KEPT_WARMUP = 50, 50


def time_round(job: RoundJob) -> Iterator[Round]:
    scenario = scenarios.parse(job.scenario)
    started, before = time.time(), (usage.others_cpu_s(), time.perf_counter())
    runner, load_ns = load(job)
    gc.disable()
    if scenario.kind == "cold":
        (first_ns,) = loops.back_to_back(lambda: runner.bind()())(0, 1)
        timed = replace(_load_since(*before), samples_ns=(load_ns + first_ns,))
    else:
        timed = _sample(loops.loop_of(scenario, runner), scenario, job)
    runner.confirm()
    yield replace(
        timed,
        started_unix_s=started,
        threads=runner.threads,
        load_ns=load_ns,
        peak_memory_bytes=usage.peak_memory_bytes(),
        on_battery=power.on_battery(),
        saving_plan=power.saving_plan(),
        emulated_python=machine.python_is_emulated(),
    )


def watch_machine(seconds: float) -> Iterator[Round]:
    """A round of no model: it shows what a real one would meet now."""
    before = usage.others_cpu_s(), time.perf_counter()
    time.sleep(seconds)
    yield replace(
        _load_since(*before),
        machine=machine.identity(),
        on_battery=power.on_battery(),
        saving_plan=power.saving_plan(),
    )


def _load_since(others_s: float, start: float) -> Round:
    seconds = time.perf_counter() - start
    return Round(elapsed_s=seconds, busy_cores=(usage.others_cpu_s() - others_s) / seconds)


def load(job: RoundJob) -> tuple[Runner, int]:
    """The cell ready to run, and the nanoseconds that loading and compiling it took."""
    checked = job.checked
    backend = BACKENDS[checked.target.backend]
    if backend.load is None:
        raise CellError(
            "unsupported", f"{backend.name} only compiles, so there is nothing to time."
        )
    require_unchanged(checked.target)
    # Importing the runtime is no part of the loading time.
    pkgutil.resolve_name(backend.load)
    open_runner = checked.spec.kind.loader(job)
    loading = time.perf_counter_ns()
    runner: Runner = open_runner()
    load_ns = time.perf_counter_ns() - loading
    if runner.device_nodes != job.device_nodes:
        raise CellError(
            "failed",
            f"The device took {runner.device_nodes} nodes when timed but {job.device_nodes} "
            "when checked, so the times would not be of what was checked.",
        )
    if runner.library_bytes != job.library_bytes:
        raise CellError(
            "failed",
            "The round loaded another of the vendor's libraries than the check did, which may be "
            "an emulator. On an ARM64 machine, give the device an ARM64 `python`.",
            transient=True,
        )
    runner.confirm()
    if checked.workload.varies:
        # Bound outputs keep the first run's shapes.
        return replace(runner, bind=lambda: runner.copying), load_ns
    return runner, load_ns


def single_run_loader(job: RoundJob) -> Callable[[], Runner]:
    checked, load = job.checked, BACKENDS[job.checked.target.backend].load
    assert load
    feed = tensors.encode(checked.model.inputs, tensors.load(checked.workload_folder, "inputs"))
    return lambda: load(checked.target, job.mode, checked.model_file, feed)


def slice_of(
    loop: TimingLoop, scenario: Scenario, how: Sampling
) -> tuple[TimingLoop, float, Sampling]:
    """What one time slice runs, for how many seconds, and when the round has enough of them."""
    if scenario.kind == "sustained":
        whole = replace(how, iterations=None, seconds=scenario.seconds)
        return loop, max(scenario.seconds / _SUSTAINED_SLICES, _SLICE_S), whole
    if scenario.kind == "paced":
        least_s = _FEWEST_GAPS * scenario.seconds
        seconds = how.seconds and max(how.seconds, least_s)
        longer = replace(how, seconds=seconds, max_seconds=max(how.max_seconds, least_s))
        return loops.paced(loop, scenario.seconds), 0, longer
    return loop, _PIPELINED_SLICE_S if scenario.kind == "pipelined" else _SLICE_S, how


def _sample(loop: TimingLoop, scenario: Scenario, job: RoundJob) -> Round:
    warmup, settled = stopping.warm_up(loop, job.sampling)
    run_slice, slice_s, how = slice_of(loop, scenario, job.sampling)
    # The speed of the host says nothing of an accelerator's, and a pause might let that sleep.
    yardstick = _yardstick() if job.on_cpu and scenario.can_interleave else None
    kept: list[list[int]] = []
    medians: list[float] = []
    ends_s: list[float] = []
    extremes: list[int] = []
    yardsticks: list[int] = []
    runs, seconds, others_s = 0, 0.0, 0.0
    while True:
        state = stopping.state(how, medians, runs, seconds)
        if not (_await_slice(state) if job.interleaved else state == "needs_samples"):
            break
        # Another cell has had the caches meanwhile. Only a short run would notice.
        if job.interleaved and min(medians or warmup or [1e9]) < slice_s * 1e9:
            loop(_LEAD_IN_S, None)
        others, start = usage.others_cpu_s(), time.perf_counter()
        times = run_slice(slice_s, how.iterations and how.iterations - runs)
        seconds += time.perf_counter() - start
        others_s += usage.others_cpu_s() - others
        runs += len(times)
        extremes = [min(extremes + times), max(extremes + times)]
        kept.append(times if how.iterations else thinned(times, _KEPT_PER_SLICE))
        medians.append(statistics.median(kept[-1]))
        ends_s.append(round(seconds, 4))
        yardsticks += yardstick(0, 3)[-1:] if yardstick else ()
    return Round(
        warmup_ns=tuple(warmup if how.warmup else thinned(warmup, _KEPT_WARMUP)),
        settled=settled,
        samples_ns=tuple(ns for times in kept for ns in times),
        turn_sizes=tuple(map(len, kept)),
        turn_ends_s=tuple(ends_s),
        runs=runs,
        extremes_ns=tuple(extremes),
        elapsed_s=seconds,
        busy_cores=others_s / seconds,
        yardstick_ns=round(statistics.median(yardsticks)) if yardsticks else None,
    )


def _await_slice(state: stopping.State) -> bool:
    """Report to the launcher, which pauses this process. True if another time slice follows."""
    channel.tell(protocol.SLICE, state, psutil.Process().memory_info().rss)
    return channel.listen() == protocol.GO


def _yardstick() -> TimingLoop:
    """A fixed piece of arithmetic, whose time shows how fast the machine itself is just now."""
    square = np.ones((160, 160), np.float32)
    product = np.empty_like(square)
    return loops.back_to_back(lambda: np.matmul(square, square, out=product), fewest=3)
