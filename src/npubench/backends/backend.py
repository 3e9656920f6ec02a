"""What every backend provides.

A backend's top module is imported while planning and in every timing process. It therefore
imports its runtime and its graph code only inside the methods that need them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from npubench.specs import Target, Traits
from npubench.store.records import Check, Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Array, Feed

Call = Callable[[], object]


@dataclass(frozen=True, kw_only=True)
class Runner:
    """A model loaded for timing. A `Call` is one inference, complete when it returns."""

    # Makes buffers where the device wants them, and a call that runs on those with no copy.
    # Each call has its own, so that several may be in flight, in a thread each.
    bind: Callable[[], Call]
    # Takes the inputs from the host's memory, and leaves the outputs in new arrays there.
    copying: Call
    threads: int | None = None
    device_nodes: int = 0


class Examination(Protocol):
    """A model loaded with logging and profiling on, which makes it useless for timing."""

    def run(self, feed: Feed) -> list[Array]: ...

    def findings(self) -> Check:
        """What is known so far. Asked once after loading, and once after the last run."""


class Backend(Protocol):
    # The distributions whose version can change a result.
    packages: Sequence[str]
    default_modes: Sequence[str]
    # Set where a mode is a choice of the compiler's: the option that it becomes in the target.
    mode_option: str | None = None
    # What answers for the hardware where there is none, as in "npu used ...".
    stand_in: str = "a stand-in"
    # Whether a new driver may replace it, although no package has changed.
    stand_in_yields: bool = False
    # Whether it takes a user's .tflite file, and not only ONNX models.
    reads_tflite: bool = False
    # Slow to import, and so imported before a model's loading is timed.
    runtime_modules: Sequence[str] = ()
    # Whether its options can choose other hardware, which then has ceilings of its own.
    options_choose_hardware: bool = True
    # Shorter names for options, to use in a device's name.
    short_names: Mapping[str, str] = {}
    # What `tune` tries: modes, and values of options.
    tuned_modes: Sequence[str] = ()
    tuned_options: Mapping[str, Sequence[str]] = {}

    # Matrix sizes that are no multiple of this waste part of the accelerator.
    tile: int | None = None

    def traits(self) -> Traits:
        return Traits(
            packages=tuple(self.packages),
            stand_in=self.stand_in,
            compiles_each_mode=self.mode_option is not None,
            tile=self.tile,
        )

    def accelerator(self, target: Target) -> str | None:
        """What it is called in "NPU operators = 4". None where the CPU is all there is."""

    def runs_on_cpu(self, target: Target) -> bool:
        """Also where its "accelerator" is only a faster library for the CPU."""
        return self.accelerator(target) is None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        """Check a device's settings and spell them out. Raises InputError."""

    def validate_mode(self, mode: str) -> str:
        """Raises InputError."""

    def probed_as(self, target: Target) -> Target:
        """The target less the options that can't change what a probe finds."""
        return target

    def survey(self) -> Sequence[Mapping[str, str]]:
        """The options of each device that `doctor` tries. Asked in a worker."""
        return [{}]

    def probe(self, target: Target, scratch: Path) -> Probe:
        """Find out whether the device is there, and whether it is real.

        But for the `cpu` backend's, a probe runs in a worker, and may raise CellError.
        """

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        """Raises CellError."""

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner: ...

    def program(self, target: Target, mode: str) -> str:
        """Python lines that set `options` up as `load` does, for a user's own program."""
