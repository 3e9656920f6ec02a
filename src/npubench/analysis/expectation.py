"""Is this machine normal? A real chip's time, against what others get from that chip."""

from collections.abc import Iterator
from dataclasses import dataclass

from npubench.analysis import latency, prediction
from npubench.analysis.findings import cost
from npubench.analysis.fit import Withheld
from npubench.analysis.words import band, number, predicted, times
from npubench.backends.vendor import Predictor
from npubench.config.scenarios import BACK_TO_BACK
from npubench.finding import Finding, Remedy
from npubench.store.results import Result, Study

# Vendors give the least of many runs, and applications are often 1.3 times slower or more.
# So a time is far slower only this far above the band, or above a published time.
_ABOVE_BAND, _ABOVE_PUBLISHED = 1.5, 2.0


@dataclass(frozen=True)
class Comparison:
    measured_ms: float
    expected_ms: float
    limit_ms: float
    # Where `expected_ms` comes from, as in "the predicted best case of 2.0 ms".
    source: str
    predictor: Predictor

    @property
    def is_far_slower(self) -> bool:
        return self.measured_ms > self.limit_ms

    @property
    def sentence(self) -> str:
        ratio = times(self.measured_ms / self.expected_ms)
        return f"The measured {number(self.measured_ms)} ms is {ratio} times {self.source}."


def compare(study: Study, result: Result) -> Comparison | None:
    """None unless the cell was timed as the published ones were. Other modes are slower."""
    cell, chip, ms = result.cell, prediction.own_chip(result), latency.median_ms(result)
    by = prediction.predictor_of(result)
    if not (ms and chip and by) or (cell.mode, cell.scenario) != (by.mode, BACK_TO_BACK):
        return None
    try:
        best = prediction.predicted(study, result, chip)
    except Withheld:
        if (theirs := prediction.publication(result, chip)) is None:
            return None
        source = f"the {theirs.latency_ms:g} ms that {by.publisher} published for {theirs.network}"
        return Comparison(ms, theirs.latency_ms, _ABOVE_PUBLISHED * theirs.latency_ms, source, by)
    source = f"the predicted best case of {predicted(best.ms)} ms"
    source += f" (90% band {band(best.lo_ms, best.hi_ms)})"
    return Comparison(ms, best.ms, _ABOVE_BAND * best.hi_ms, source, by)


def findings(study: Study, result: Result) -> Iterator[Finding]:
    if (compared := compare(study, result)) and compared.is_far_slower:
        options, faster = result.cell.device.target.options, compared.predictor.faster_options
        untried = {name: value for name, value in faster.items() if options.get(name) != value}
        excess = cost(1 - compared.expected_ms / compared.measured_ms)
        slow = Finding.of("slower_than_expected", comparison=compared.sentence, **excess)
        yield slow.having(Remedy("options", {**untried})) if untried else slow
