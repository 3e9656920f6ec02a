"""What a maker of NPUs declares about them. No other code knows a vendor or its chips."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.finding import Finding
from npubench.function import Function
from npubench.specs import Rules, Target
from npubench.store.records import PredictorInputs, Record

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph

# Compiles a model, or a part of one, for the estimate that predictions rest on, in a new folder.
Estimator = Callable[[Target, Path, "Graph", Path], PredictorInputs]


@dataclass(frozen=True, kw_only=True)
class Chip:
    title: str
    peak_gops: Mapping[str, float] = field(default_factory=dict)
    memory_gb_per_s: float | None = None
    peak_source: str = ""
    # Matches the processor's name as the operating system gives it.
    pattern: str = ""
    # A chip that was measured, and has the same NPU under another name.
    predicted_as: str | None = None


@dataclass(frozen=True, kw_only=True)
class TokenRates:
    """What published_llm.csv holds, and fit_llm.json is fitted to."""

    publisher: str
    # The runtime whose rates are predicted, and a sentence on how far that holds for others.
    runtime: str
    caveat: str
    # The release that has them.
    source: str

    @property
    def credit(self) -> str:
        return f"{self.publisher}, in {self.source}"

    @property
    def title(self) -> str:
        return f"{self.publisher}'s {self.runtime}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictor:
    """A fit from the compiler's estimates to measured times, and what the report says of it."""

    # Holds fit.json. With published.csv and twins.csv, a known network gets its published time.
    folder: Path
    # Who measured, and as in "the times that they publish with ...".
    publisher: str
    source: str
    # The set-up that was measured, and the options to advise where a chip is far slower.
    mode: str = "default"
    compiled_with: str = "the compiler's defaults"
    # Whether that is the chip's best case. Otherwise it is a typical run, with default settings.
    best_case: bool = True
    # A sentence on what is uncertain about the measurements.
    caveat: str = ""
    # Empty if one set-up measured every precision. Otherwise a sentence, which each prediction in
    # integers gets as its note, and no gain is worked out from predictions.
    unlike_precisions: str = ""
    faster_options: Mapping[str, str] = field(default_factory=dict)
    # For an estimate from another version than the fit's.
    compiler: str = "the compiler"
    compiler_cure: str = "Install that version"
    # Why the fit doesn't hold for a target's options, or "" if it does.
    objection: Callable[[Target], str] | None = None
    token_rates: TokenRates | None = None

    @property
    def case(self) -> str:
        return "the best case" if self.best_case else "a typical run"

    @property
    def settings(self) -> str:
        return "fastest settings" if self.best_case else "default settings"


@dataclass(frozen=True, kw_only=True)
class UsualSpeed:
    """What `Vendor.estimate` gives for networks that suit the NPU."""

    # By precision. Any other gets the lowest.
    macs_per_ms: Mapping[str, float]
    weight_bytes_per_ms: float
    # For converting inputs and outputs, at the slowest.
    edge_bytes_per_ms: float

    def computing_ms(self, macs: int, precision: str | None) -> float:
        return macs / self.macs_per_ms.get(precision or "", min(self.macs_per_ms.values()))


@dataclass(frozen=True, kw_only=True)
class Tried(Record):
    """The outcome of a self-test. It is never stored."""

    # None where this machine can't tell.
    holds: bool | None = None
    detail: str = ""
    finding: Finding | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Vendor:
    # By a name that no other vendor uses.
    chips: Mapping[str, Chip]
    # The chip to compile for, and to compare with, where a study names none.
    default_chip: str
    # Other names of the chips, in lower case and with _ for -.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Matches the names of processors that have one of its NPUs, whose owners are then told of it.
    processors: str = ""
    # How models are quantized, the highest rank, and what `replace_ops` replaces.
    rules: Rules = field(default_factory=Rules)
    # Matrix sizes that are no multiple of this waste part of the accelerator.
    tile: int | None = None
    estimate: Estimator | None = None
    # A far slower model gets its slow operators named.
    usual_speed: UsualSpeed | None = None
    # To make its fit, add the vendor to workflow/calibration/vendors.py.
    predictor: Predictor | None = None
    # What `doctor` tests on a real chip. Each is a worker's job, from a target to a `Tried`.
    self_tests: Mapping[str, Function] = field(default_factory=dict)


def identify(processor: str, chips: Mapping[str, Chip]) -> str | None:
    """The chip that a processor's name belongs to, if it is one of these."""
    patterns = ((name, chip.pattern) for name, chip in chips.items())
    return next((name for name, text in patterns if text and re.search(text, processor)), None)
