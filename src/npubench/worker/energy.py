"""The energy of one cell's runs, with the machine's idle power before and after."""

import time
from collections.abc import Callable, Iterator, Sequence

from npubench.backends.vendor import Tried
from npubench.config import scenarios
from npubench.errors import CellError
from npubench.hardware import sensors
from npubench.hardware.rail import LONGEST_TICK_S, Meter, Rail, Reach, until_tick
from npubench.specs import Metering
from npubench.store.records import Energy
from npubench.worker import loops, stopping, timing
from npubench.worker.jobs import RoundJob

_NAP_S = 0.02


def measure_energy(job: RoundJob) -> Iterator[Energy]:
    rails = sensors.choose(sensors.present(), job.metering.rail)
    scenario = scenarios.parse(job.scenario)

    def prepare() -> Callable[[], int]:
        runner, _ = timing.load(job)
        loop = loops.loop_of(scenario, runner)
        stopping.warm_up(loop, job.sampling)
        runner.confirm()
        run_slice, slice_s, _ = timing.slice_of(loop, scenario, job.sampling)
        return lambda: len(run_slice(slice_s, None))

    yield metered(rails, job.metering, prepare)


def metered(
    rails: Sequence[Rail], metering: Metering, prepare: Callable[[], Callable[[], int]]
) -> Energy:
    """`prepare` gives a function that works for a moment and says how many runs that was."""
    name = "+".join(rail.name for rail in rails)

    def watch(work: Callable[[], int], seconds: float) -> tuple[Meter, int]:
        wait_s = min(seconds, LONGEST_TICK_S)
        try:
            # From one tick to another, or the joules would be those of other seconds than the runs.
            until_tick(rails, work, wait_s)
            runs, deadline = 0, time.monotonic() + seconds
            with Meter(rails) as meter:
                while time.monotonic() < deadline:
                    runs += work()
                runs += until_tick(rails, work, wait_s)
        except (OSError, ValueError) as error:
            raise CellError("failed", sensors.unreadable(name, error)) from error
        return meter, runs

    def idle_watts() -> float:
        # Clocks, spinning threads and a gauge's own average all take a while to come down.
        time.sleep(metering.idle_seconds / 2)
        meter, _ = watch(_rest, metering.idle_seconds)
        return meter.joules / meter.seconds

    # Before loading, since a loaded model may hold an accelerator's clocks up.
    before = idle_watts()
    work = prepare()
    meter, runs = watch(work, metering.seconds)
    del work
    if meter.joules <= 0:
        raise CellError("failed", f"The rail {name} showed no energy in {meter.seconds:.1f} s.")
    return Energy(
        rail=name,
        whole_system=rails[0].reach == Reach.SYSTEM,
        joules=meter.joules,
        seconds=meter.seconds,
        runs=runs,
        idle_watts=(before, idle_watts()),
    )


def _rest() -> int:
    time.sleep(_NAP_S)
    return 0


def try_meter(_: object) -> Iterator[Tried]:
    """For `doctor`: whether the counter moves."""
    try:
        rail = sensors.choose(sensors.present(), None)[0]
    except CellError as error:
        yield Tried(detail=str(error))
        return
    if rail.is_gauge:
        yield Tried(detail=f"{rail.name} shows power, and has no counter.")
        return

    until_tick([rail], _rest, LONGEST_TICK_S)
    before, start = rail.read(), time.monotonic()
    until_tick([rail], _rest, LONGEST_TICK_S)
    joules, seconds = rail.read() - before, time.monotonic() - start
    yield Tried(holds=joules > 0, detail=f"{rail.name}: {joules:.3g} J in {seconds:.2f} s.")
