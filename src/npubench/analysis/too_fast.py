"""Times that are too fast to be true, by the device's peak or beside a smaller size's time."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from npubench.analysis import latency, ratios
from npubench.analysis.latency import time_of
from npubench.finding import Finding
from npubench.store.results import Result, Study

# A time that stays the same while the work grows this much is suspect.
_MUCH_MORE_WORK = 4
# So is an estimate that falls by the second factor while the work grows by the first.
_CLEARLY_MORE_WORK, _CLEARLY_SLOWER = 1.5, 1.1


class TimedCells:
    """An index of the cells with a time, to find those that differ from a cell in one setting."""

    def __init__(self, study: Study) -> None:
        timed = [(result, ms) for result in study.results if (ms := time_of(result)) is not None]
        # With one parameter left open: the work and the time of each member.
        self._lines: dict[Hashable, list[tuple[int, float]]] = defaultdict(list)
        for result, ms in timed:
            for name in result.cell.workload.params if result.workload.macs else ():
                own = result.workload.macs or 0, ms
                self._lines[self._key(result, **{name: None})].append(own)
        self._exact = {self._key(r): ms for r, ms in timed if not self.is_too_fast(r)}

    def is_too_fast(self, result: Result) -> bool:
        """Whether it gets that finding. In any other scenario, whether it beats the peak."""
        ms, has_one_time = time_of(result), not result.cell.workload.kind.has_token_rates
        if ms is None and latency.is_measured(result) and has_one_time:
            ms = ratios.compared_ms(result)
        return any(self.too_fast(result, ms))

    def too_fast(self, result: Result, ms: float | None) -> Iterator[Finding]:
        if not ms or not (macs := result.workload.macs):
            return
        # How many times less work each neighbour does, and its time.
        others = [(macs / work, other_ms) for work, other_ms in self._neighbours(result)]
        if result.check.evidence != "measured":
            smaller = (other for other in others if other[0] >= _CLEARLY_MORE_WORK)
            less, other_ms = max(smaller, key=lambda other: other[1], default=(1, 0))
            if other_ms > _CLEARLY_SLOWER * ms:
                yield Finding.of("too_fast.estimate", ms=ms, less=less, other_ms=other_ms)
            return
        less, least_ms = max(others, key=lambda other: (other[0], -other[1]), default=(1, 0))
        peak = result.cell.device.peak_gops.get(result.check.precision or "")
        if peak and (rate := 2 * macs / ms / 1e6) > peak:
            yield Finding.of("too_fast", rate=rate, peak=peak)
        elif less >= _MUCH_MORE_WORK and ms < 1.1 * least_ms:
            yield Finding.of("too_fast", less=less)

    def ms_with(self, result: Result, scheme: str | None = None, **params: int) -> float | None:
        """The time of the same cell in another scheme, or with other parameters."""
        return self._exact.get(self._key(result, scheme, **params))

    def _neighbours(self, result: Result) -> Iterator[tuple[int, float]]:
        for name in result.cell.workload.params:
            yield from self._lines.get(self._key(result, **{name: None}), ())

    @staticmethod
    def _key(result: Result, scheme: str | None = None, /, **changes: int | None) -> Hashable:
        cell = result.cell
        params = frozenset({"pad": 1, **cell.workload.params, **changes}.items())
        place = cell.device.name, cell.mode, cell.scenario
        spec = cell.workload
        graph = repr((spec.name, spec.file, spec.revision, spec.shapes, spec.types, spec.cuts))
        return graph, spec.rewrites, scheme or cell.scheme, params, place


def doubted(study: Study) -> frozenset[int]:
    """The positions of the cells that are too fast to be true. No such time may lead.

    Work that is skipped in one scenario is skipped in all, so the doubt holds for each of them.
    """
    timed = TimedCells(study)
    set_ups = [(study.labels.model(r.cell), r.cell.device.name, r.cell.mode) for r in study.results]
    pairs = zip(set_ups, study.results, strict=True)
    doubtful = {set_up for set_up, result in pairs if timed.is_too_fast(result)}
    return frozenset(position for position, set_up in enumerate(set_ups) if set_up in doubtful)
