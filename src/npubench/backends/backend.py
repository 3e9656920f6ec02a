"""What a backend declares: the few things that each one has, and records for what only some have.

Planning and the report import a backend's top module, so that imports no runtime.
"""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from npubench.backends.options import Modes, Options
from npubench.backends.vendor import Vendor
from npubench.errors import InputError, choose
from npubench.function import Function
from npubench.specs import Rules, Target, Traits
from npubench.store.records import Check, Probe, Record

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
    # ONNX Runtime's, for a caller whose inputs change from run to run. None where they can't.
    session: Any = None
    # For such a caller, where the device shares memory with the host: from an array, an OrtValue
    # of its shape and type in that memory, and a view of it.
    shared_like: Callable[[Array], tuple[Any, Array]] | None = None
    # As `Check.library_bytes`.
    library_bytes: int = 0
    # Raises CellError if the device has not done as it was asked. Called before and after timing.
    confirm: Call = lambda: None


class Examination(Protocol):
    """A model loaded with logging and profiling on, which makes it useless for timing."""

    def run(self, feed: Feed) -> list[Array]: ...

    def findings(self) -> Check:
        """The results so far. Called after loading, and again after the last run.

        With no emulator the evidence stays `compiled`. A `Timeline` gives the tables, the figure
        and the findings of a schedule.
        """


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """How a backend's hardware is found, and what answers where there is none."""

    # As in "npu used ...".
    stand_in: str = "a stand-in"
    # The kinds of hardware whose drivers can change a result.
    driver_kinds: Sequence[str] = ()
    # Whether installing a driver may replace the stand-in, although no package has changed.
    driver_may_appear: bool = False
    # Whether its probe loads no native code, and so needs no worker on this machine.
    probed_in_process: bool = False
    # Those of its accelerators that are only faster libraries for the CPU.
    cpu_libraries: Collection[str] = ()
    # The options of each device that `doctor` tries, if it has several. Asked in a worker.
    survey: Callable[[], Sequence[Mapping[str, str]]] | None = None


@dataclass(frozen=True, kw_only=True)
class Formats:
    """What a backend takes beside plain ONNX models."""

    tflite: bool = False
    # Patterns for the providers whose precompiled models it runs.
    precompiled_by: Sequence[str] = ()
    # A language model with ONNX Runtime's own attention, on a cache in the host's memory.
    fused_attention: bool = False

    def runs(self, provider: str) -> bool:
        return any(fnmatch.fnmatchcase(provider, pattern) for pattern in self.precompiled_by)


@dataclass(frozen=True, kw_only=True)
class Shipping:
    """What goes into a winner's folder for the device."""

    # From a target and a mode, the lines of device.py that set `options` up as `load` does. They
    # find the device where they run, and set `emulation` to a sentence if it is no real one. They
    # may use that file's `ort`, `os`, `sys`, `HERE`, `warn` and `beside`.
    set_up: Callable[[Target, str], str] | None = None
    # For a runtime other than ONNX Runtime: what takes the place of tune/shipped/device.py.
    device_file: Path | None = None
    # Further files, by name.
    files: Callable[[Target], Mapping[str, bytes]] | None = None
    # A worker's job: from a target, a model and the path to write, it yields a `Precompiled`.
    precompile: Function | None = None
    precompiled_file: str = "context.onnx"
    # For a language model, in a worker. From a target, a mode, its graphs by name and a folder: it
    # compiles them there, adds chat.py, and gives their stages for onnxruntime-genai's config.
    # Without it there is no `llm --ship`.
    genai_stages: Function | None = None
    # The input types that the device narrows in silence, so that `load()` must check the values.
    narrowed_types: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Precompiled(Record):
    # What must be the same wherever it is loaded. `require_match` in the winner's npu.py gets it.
    made_for: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Backend:
    name: str
    # The distributions whose version can change a result. A name may be a pattern.
    packages: tuple[str, ...]
    # What it is called in "NPU operators = 4". None where the CPU is all there is.
    accelerator: Callable[[Target], str | None] = lambda _: "NPU"
    # Whether the device is there and real. Both take a scratch folder last, and raise CellError.
    probe: Callable[[Target, Path], Probe]
    examine: Callable[[Target, Path, Graph, Path], Examination]
    # These may crash or hang, so the check is saved first. The one adds what takes a further
    # compile, and the other tries the dropped options of a check that can be timed.
    complete_check: Callable[[Examination, Check], Check] | None = None
    try_options: Callable[[Target, Path, Feed, Check], Check] | None = None
    # From a target, a mode, a model and a feed to a `Runner`. Without it, nothing is ever timed.
    load: Function | None = None
    hardware: Hardware = field(default_factory=Hardware)
    modes: Modes = field(default_factory=Modes)
    options: Options = field(default_factory=Options)
    takes: Formats = field(default_factory=Formats)
    # Without it, `tune` can't search the backend.
    shipping: Shipping | None = None
    vendor: Vendor | None = None

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        """Check a device's settings and spell them out. Raises InputError."""
        if chip is not None and self.vendor:
            names = {name.replace("-", "_"): name for name in self.vendor.chips}
            alias = {**names, **self.vendor.aliases}.get(chip.lower().replace("-", "_"))
            chip = alias or choose("chip", chip, self.vendor.chips)
        target = self.options.validate(Target(backend=self.name, chip=chip, options=options))
        if chip is not None and not self.vendor:
            raise InputError(f"the {self.name} backend uses this machine's device; remove `chip`.")
        return target

    def in_mode(self, target: Target, mode: str | None) -> Target:
        """The target to check for a mode. It differs only where each mode is compiled apart."""
        if self.modes.option is None or mode is None:
            return target
        return replace(target, options={**target.options, self.modes.option: mode})

    @functools.cached_property
    def traits(self) -> Traits:
        packages = [name for pattern in self.packages for name in _distributions(pattern)]
        return Traits(
            packages=tuple(packages or (pattern.rstrip("*") for pattern in self.packages)),
            stand_in=self.hardware.stand_in,
            compiles_each_mode=self.modes.option is not None,
            tile=self.vendor.tile if self.vendor else None,
            loading_options=tuple(self.options.loading),
            rules=self.vendor.rules if self.vendor else Rules(),
        )


def _distributions(pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    # Imported here, because every worker imports this module.
    from importlib import metadata

    names = {str(package.name).lower().replace("_", "-") for package in metadata.distributions()}
    return sorted(fnmatch.filter(names, pattern))
