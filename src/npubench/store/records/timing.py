"""The records of `time`: rounds, energy, and the ceilings that follow from rounds."""

from dataclasses import dataclass, field

from npubench.store.records.record import Record


@dataclass(frozen=True, kw_only=True)
class Round(Record):
    started_unix_s: float | None = None
    threads: int | None = None
    load_ns: int | None = None
    warmup_ns: tuple[int, ...] = ()
    # Whether the warm-up's times stopped falling. None if that was not looked at.
    settled: bool | None = None
    # If runs are very short, an evenly spaced part of those that were timed.
    samples_ns: tuple[int, ...] = ()
    # How many of the samples each time slice has, and the seconds of sampling at its end.
    turn_sizes: tuple[int, ...] = ()
    turn_ends_s: tuple[float, ...] = ()
    runs: int | None = None
    # Of all runs, kept or not.
    extremes_ns: tuple[int, ...] = ()
    elapsed_s: float | None = None
    # Rounds of one batch were timed one after another. Those of one heat were interleaved.
    batch: str = ""
    heat: str = ""
    # The time of a fixed piece of arithmetic between the time slices.
    yardstick_ns: int | None = None
    # What other processes used meanwhile.
    busy_cores: float | None = None
    peak_memory_bytes: int | None = None
    on_battery: bool = False
    saving_plan: str = ""
    emulated_python: bool = False
    # How often it was timed again because the machine had been busy or saving energy.
    retries: int = 0

    @property
    def is_whole(self) -> bool:
        turns = self.turn_sizes or [len(self.samples_ns)]
        divided = min(turns) > 0 and sum(turns) == len(self.samples_ns)
        return (
            divided and min(self.samples_ns) > 0 and len(self.turn_sizes) == len(self.turn_ends_s)
        )


@dataclass(frozen=True, kw_only=True)
class Energy(Record):
    rail: str = ""
    whole_system: bool = False
    joules: float = 0.0
    seconds: float = 0.0
    runs: int = 0
    # Before the runs, and after them.
    idle_watts: tuple[float, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.runs > 0 and self.seconds > 0 and len(self.idle_watts) == 2


@dataclass(frozen=True, kw_only=True)
class Ceiling(Record):
    """The most seen from a device in one mode: measured on hardware, or else estimated."""

    gops: dict[str, float] = field(default_factory=dict)
    gb_per_s: float | None = None
    # The size of the largest stream that was tried.
    stream_bytes: int = 0
    floor_ms: float | None = None
