"""What every backend provides.

A backend's top module is imported while planning, so it imports no runtime. `examiner` imports the
code for probes and checks, and `loader` the code for timed rounds, which needs no graph code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from npubench.backends.options import Rule, apply_rules
from npubench.errors import CellError, InputError, choose
from npubench.specs import Target, Traits
from npubench.store.records import Check, PredictorInputs, Probe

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
    # ONNX Runtime's, for a caller whose inputs change from run to run. None for other runtimes.
    session: Any = None
    # As `Check.library_bytes`.
    library_bytes: int = 0
    # Raises CellError if the device has not done as it was asked. Called before and after timing.
    confirm: Call = lambda: None


class Examination(Protocol):
    """A model loaded with logging and profiling on, which makes it useless for timing."""

    def run(self, feed: Feed) -> list[Array]: ...

    def findings(self) -> Check:
        """The results so far. Called after loading, and again after the last run."""


class Examiner(NamedTuple):
    """The untimed work of a backend. Both take a scratch folder last, and raise CellError."""

    # Finds out whether the device is there, and whether it is real.
    probe: Callable[[Target, Path], Probe]
    examine: Callable[[Target, Path, Graph, Path], Examination]


class Estimator(Protocol):
    """Compiles a model for the chip that the predictions are fitted to, in a new folder."""

    def __call__(
        self, target: Target, model: Path, graph: Graph, folder: Path
    ) -> PredictorInputs: ...


class Loader(Protocol):
    """The module that loads a model as a user would."""

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner: ...

    def program(self, target: Target, mode: str) -> str:
        """Python lines that set `options` up as `load` does, for a winner's device.py.

        They find the device where they run, and set `emulation` to a sentence if it is no real
        one. They may use that file's `ort`, `os`, `sys`, `HERE`, `warn` and `beside`.
        """


class Backend(ABC):
    name: str
    # The distributions whose version can change a result.
    packages: Sequence[str]
    # What it is called in "NPU operators = 4". None where the CPU is all there is.
    accelerator_name: str | None = None
    modes: Sequence[str] = ("default",)
    default_modes: Sequence[str] = modes
    # Set where a mode is a choice of the compiler's: the option that it becomes in the target.
    mode_option: str | None = None
    # Whether it has no device to run on, so that nothing is ever timed.
    only_compiles: bool = False
    # Whether its probe loads no native code, and so needs no worker on this machine.
    probes_in_process: bool = False
    # What is used if the hardware is absent, as in "npu used ...".
    stand_in: str = "a stand-in"
    # Whether installing a driver may replace that stand-in, although no package has changed.
    stand_in_yields: bool = False
    # Whether it takes a user's .tflite file, and not only ONNX models.
    reads_tflite: bool = False
    # The providers whose precompiled models it runs. None if its options choose the provider.
    precompiled_by: Sequence[str] | None = ()
    option_rules: Mapping[str, Rule] = {}
    default_options: Mapping[str, str] = {}
    # What `bench` writes into its study, so that its verdict is fair to the device.
    best_options: Mapping[str, str] = {}
    # Defaults for timed cells, which make loading quicker. A cold start goes without them.
    loading_options: Mapping[str, str] = {}
    # The kinds of hardware whose drivers can change a result.
    driver_kinds: Sequence[str] = ()
    # Whether its options can choose other hardware, which then has ceilings of its own.
    options_choose_hardware: bool = True
    # Shorter names for options, to use in a device's name.
    short_names: Mapping[str, str] = {}
    # What `tune` tries: modes, and values of options.
    tuned_modes: Sequence[str] = ()
    tuned_options: Mapping[str, Sequence[str]] = {}
    # Matrix sizes that are no multiple of this waste part of the accelerator.
    tile: int | None = None
    # For language models: whether it runs ONNX Runtime's own attention on a cache in the host's
    # memory, and whether it is at its best with integer activations.
    fuses_attention: bool = False
    wants_integers: bool = False

    def traits(self) -> Traits:
        return Traits(
            packages=tuple(self.packages),
            stand_in=self.stand_in,
            compiles_each_mode=self.mode_option is not None,
            tile=self.tile,
            loading_options=tuple(self.loading_options),
        )

    def accelerator(self, target: Target) -> str | None:
        return self.accelerator_name

    def runs(self, provider: str) -> bool:
        """Whether it may run a model that this provider has compiled."""
        return self.precompiled_by is None or provider in self.precompiled_by

    def runs_on_cpu(self, target: Target) -> bool:
        """True for the CPU, and where the "accelerator" is only a faster library for it."""
        return self.accelerator(target) is None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        """Check a device's settings and spell them out. Raises InputError."""
        if chip is not None:
            raise InputError(f"the {self.name} backend uses this machine's device; remove `chip`.")
        return Target(backend=self.name, options=self.validate_options(options))

    def validate_options(self, options: Mapping[str, str]) -> dict[str, str]:
        return {**self.default_options, **apply_rules(options, self.option_rules)}

    def completed(self, target: Target) -> Target:
        """With further defaults. A device is named after one of those whenever a sweep sets it."""
        return target

    def validate_mode(self, mode: str) -> str:
        """Raises InputError."""
        return choose("mode", mode, self.modes)

    def in_mode(self, target: Target, mode: str | None) -> Target:
        """The target to check for a mode. It differs only where each mode is compiled apart."""
        if self.mode_option is None or mode is None:
            return target
        return replace(target, options={**target.options, self.mode_option: mode})

    def probed_as(self, target: Target) -> Target:
        """The target without the options that can't change what a probe finds."""
        return target

    def survey(self) -> Sequence[Mapping[str, str]]:
        """The options of each device that `doctor` tries. Asked in a worker."""
        return [{}]

    def require_unchanged(self, target: Target) -> None:  # noqa: B027
        """Raise CellError if a file that the target names has changed since it was planned."""

    @abstractmethod
    def examiner(self) -> Examiner: ...

    def loader(self) -> Loader:
        raise CellError("unsupported", f"{self.name} only compiles, so there is nothing to time.")

    def estimator(self) -> Estimator | None:
        """None where there are no predictions, and no estimates by part of the graph."""
        return None

    def probe(self, target: Target, scratch: Path) -> Probe:
        return self.examiner().probe(target, scratch)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        self.require_unchanged(target)
        return self.examiner().examine(target, model, graph, scratch)

    def completed_check(self, examination: Examination, check: Check) -> Check:
        """With what takes a further compile. That may crash or hang, so save the check first."""
        return check

    def try_options(self, target: Target, model: Path, feed: Feed, check: Check) -> Check:
        """For a check that can be timed: try those of its dropped options that might crash."""
        return check

    def preload(self, target: Target) -> None:
        """What a round does before `load`, so that it is no part of the loading time."""
        self.require_unchanged(target)
        self.loader()

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        return self.loader().load(target, mode, model, feed)

    def program(self, target: Target, mode: str) -> str:
        return self.loader().program(target, mode)

    def program_files(self, target: Target) -> Mapping[str, bytes]:
        """The files that those lines need in the winner's folder, by name."""
        return {}
