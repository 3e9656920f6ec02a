"""The timing loop of each scenario."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from npubench.backends.backend import Call, Runner
from npubench.config.scenarios import Scenario
from npubench.worker.stopping import TimingLoop

# So that filling and draining the pipeline are a small part of a loop.
_FEWEST_RUNS_IN_A_LANE = 4


def loop_of(scenario: Scenario, runner: Runner) -> TimingLoop:
    """The scenario's calls, less any gaps between them."""
    if scenario.kind == "pipelined":
        return pipelined([runner.bind() for _ in range(scenario.in_flight)])
    return back_to_back(runner.copying if scenario.kind == "copied" else runner.bind())


def back_to_back(run: Call, fewest: int = 1) -> TimingLoop:
    def loop(seconds: float, most: int | None) -> list[int]:
        clock, limit = time.perf_counter_ns, most or math.inf
        times: list[int] = []
        deadline = clock() + seconds * 1e9
        while True:
            start = clock()
            run()
            end = clock()
            times.append(end - start)
            if len(times) >= limit or (end >= deadline and len(times) >= fewest):
                return times

    return loop


def paced(loop: TimingLoop, gap_s: float) -> TimingLoop:
    """One run after one gap, however long the loop was to be."""

    def after_a_gap(seconds: float, most: int | None) -> list[int]:
        time.sleep(gap_s)
        return loop(0, 1)

    return after_a_gap


def pipelined(calls: list[Call]) -> TimingLoop:
    """A thread for each request in flight. The runtimes release Python's lock while they run."""
    lanes = [back_to_back(call, _FEWEST_RUNS_IN_A_LANE) for call in calls]
    pool = ThreadPoolExecutor(len(lanes))

    def loop(seconds: float, most: int | None) -> list[int]:
        share = most and -(-most // len(lanes))
        running = [pool.submit(lane, seconds, share) for lane in lanes]
        return [ns for lane in running for ns in lane.result()]

    return loop
