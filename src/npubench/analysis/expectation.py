"""Is this machine normal? A real chip's time, against what others get from that chip."""

from collections.abc import Iterator
from dataclasses import dataclass

from npubench.analysis import latency, prediction
from npubench.analysis.findings import cost
from npubench.analysis.fit import Withheld
from npubench.analysis.words import band, number, predicted, times
from npubench.config.scenarios import BACK_TO_BACK
from npubench.finding import Finding, Remedy
from npubench.store.results import Result, Study

# The mode of Qualcomm's measurements. Any other is meant to be slower.
BEST_MODE = "burst"
# Qualcomm gives the least of many runs, and applications are often 1.3 times slower or more.
# So a time is far slower only this far above the band, or above a published time.
_ABOVE_BAND, _ABOVE_PUBLISHED = 1.5, 2.0
_FASTER = {
    "htp_graph_finalization_optimization_mode": "3",
    "enable_htp_shared_memory_allocator": "1",
}


@dataclass(frozen=True)
class Comparison:
    measured_ms: float
    expected_ms: float
    limit_ms: float
    # Where `expected_ms` comes from, as in "the predicted best case of 2.0 ms".
    source: str

    @property
    def is_far_slower(self) -> bool:
        return self.measured_ms > self.limit_ms

    @property
    def sentence(self) -> str:
        ratio = times(self.measured_ms / self.expected_ms)
        return f"The measured {number(self.measured_ms)} ms is {ratio} times {self.source}."


def compare(study: Study, result: Result) -> Comparison | None:
    """None unless the cell was timed as Qualcomm times its own."""
    cell, chip, ms = result.cell, prediction.own_chip(result), latency.median_ms(result)
    if not ms or not chip or (cell.mode, cell.scenario) != (BEST_MODE, BACK_TO_BACK):
        return None
    try:
        found = prediction.predicted(study, result, chip)
    except Withheld:
        if (theirs := prediction.publication(result, chip)) is None:
            return None
        source = f"the {theirs.latency_ms:g} ms that Qualcomm published for {theirs.network}"
        return Comparison(ms, theirs.latency_ms, _ABOVE_PUBLISHED * theirs.latency_ms, source)
    source = f"the predicted best case of {predicted(found.ms)} ms"
    source += f" (90% band {band(found.lo_ms, found.hi_ms)})"
    return Comparison(ms, found.ms, _ABOVE_BAND * found.hi_ms, source)


def findings(study: Study, result: Result) -> Iterator[Finding]:
    if (found := compare(study, result)) and found.is_far_slower:
        options = result.cell.device.target.options
        untried = {name: value for name, value in _FASTER.items() if options.get(name) != value}
        excess = cost(1 - found.expected_ms / found.measured_ms)
        slow = Finding.of("slower_than_expected", comparison=found.sentence, **excess)
        yield slow.having(Remedy("options", {**untried})) if untried else slow
