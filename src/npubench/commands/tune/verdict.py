"""What is said of a search and its winner, at the terminal and in the winner's folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from npubench.analysis import latency, ratios, status, task_score, words
from npubench.analysis.best import unbeaten
from npubench.analysis.latency import time_or_stand_in
from npubench.analysis.summary import demands
from npubench.analysis.wording import catalog as wording
from npubench.analysis.wording.accuracy import of_gate
from npubench.analysis.words import counted, decibels, estimate, listing, number
from npubench.commands.tune.evidence import Seen
from npubench.commands.tune.offers import Offer
from npubench.commands.tune.search import Search
from npubench.commands.tune.space import Candidate
from npubench.gate import for_workload
from npubench.models.schemes.catalog import INTEGERS, scheme_of
from npubench.report.plain import grid, paragraphs
from npubench.specs import Gate
from npubench.store.results import Result

_COARSE_MS = 0.02


def outcome(seen: Seen, *, measured: bool) -> str:
    """What a set-up showed, in a line."""
    where = " on the held-out samples" if seen.held_out else ""
    if seen.fault:
        return f"{'wrong' if seen.fault == 'wrong' else 'no result'}{where}. {seen.reason}"
    time = f"{number(seen.ms)} ms" if measured else f"an estimated {estimate(seen.ms)} ms"
    parts = [time if seen.ms else "no estimate"]
    if seen.falls_back:
        parts.append("partly on the CPU")
    if seen.held_out or (seen.ran and not measured):
        parts.append(f"right{where or ' on the emulator'}")
    return ", ".join(parts)


@dataclass(frozen=True)
class Story:
    search: Search
    winner: Candidate
    # The winner's records, and the starting point's.
    result: Result
    start: Result
    # None for an offer that there was no time to try.
    offers: Mapping[Offer, Seen | None]
    finished: bool
    gate: Gate

    def text(self) -> str:
        return "\n\n".join([*self._tables(), paragraphs(list(self._sentences()))])

    def markdown(self) -> str:
        """In code blocks, where a tensor's name can't be taken for markup."""
        lines = [
            f"{self.search.space.name(candidate)}: {outcome(seen, measured=self._measured)}"
            for candidate, seen in self.search.seen.items()
        ]
        blocks = {"What was changed": self.text(), "Every set-up that was tried": "\n".join(lines)}
        return "\n".join(
            f"# {title}\n\n" + "".join(f"    {line}".rstrip() + "\n" for line in text.splitlines())
            for title, text in blocks.items()
        )

    @property
    def _measured(self) -> bool:
        return self.result.cell.device.target.silicon

    def _ms(self, seen: Seen) -> str:
        return (number if self._measured else estimate)(seen.ms) if seen.ms else "none"

    def _answer(self, seen: Seen) -> str:
        if seen.fault == "failed":
            return "no result"
        where = "on the CPU" if not seen.ran else "" if self._measured else "emulated"
        snr = "not run" if seen.snr_db is None else f"{decibels(seen.snr_db)} dB {where}".strip()
        marks = {"held out": seen.held_out, seen.fault: seen.fault, "falls back": seen.falls_back}
        return ", ".join([snr, *(mark for mark, applies in marks.items() if applies)])

    def _frontier(self) -> list[Candidate]:
        """In whole decibels and the best first, so that an idle change displaces nothing."""
        seen, points = self.search.seen, {}
        # A scheme's error on the CPU is of no interest once the device has given its own.
        ran = {set_up.scheme_name for set_up in seen if seen[set_up].ran}
        for set_up in (*self.search.ranked(), *seen):
            ms, snr_db = seen[set_up].ms, seen[set_up].snr_db
            if ms and snr_db is not None and (seen[set_up].ran or set_up.scheme_name not in ran):
                points[set_up] = ms, round(snr_db)
        return [list(points)[index] for index in unbeaten(list(points.values()))]

    def _tables(self) -> Iterator[str]:
        seen, space = self.search.seen, self.search.space
        clock = "Search ms" if self._measured else "Estimated ms"
        if len(front := self._frontier()) > 1:
            rows = [(space.name(c), self._ms(seen[c]), self._answer(seen[c])) for c in front]
            yield grid(("Frontier of speed and error", clock, "SNR"), rows, (1,))

        steps = [step for step in self.search.lineage(self.winner) if step in seen]
        changes = [
            (
                space.difference(before, step) or f"The start: {step.scheme}",
                self._ms(seen[step]),
                _gain(seen[before].ms, seen[step].ms) if step != before else "",
                self._answer(seen[step]),
            )
            for before, step in zip([steps[0], *steps], steps, strict=False)
        ]
        yield grid(("Change", clock, "Gain", "SNR"), changes, (1, 2))

        best_ms = seen[steps[-1]].ms
        offered = [
            (
                *(offer.what, self._ms(s), _gain(best_ms, s.ms)),
                *(self._answer(s) if offer.judged else "unknown", offer.flag),
            )
            for offer, s in self.offers.items()
            if s and s.ms and not s.fault and self.search.gains(seen[steps[-1]], s)
        ]
        if offered:
            yield grid(("Offered, not made", clock, "Gain", "SNR", "To take it"), offered, (1, 2))

    def _sentences(self) -> Iterator[str]:
        search, result = self.search, self.result
        ending = "nothing more helped" if self.finished else "the time budget ran out"
        yield f"Tried {counted(len(search.seen), 'set-up')}, until {ending}."
        if ruled_out := search.ruled_out():
            yield f"Not tried, since a finer scheme was wrong: {listing(ruled_out, 99)}."
        options = search.space.backend.options
        left = [options.in_words(axis, value, " ") for axis, value in search.not_reached()]
        left += [offer.flag for offer, seen in self.offers.items() if offer.judged and not seen]
        if not self.finished:
            left.append("a last round of every change on top of the winner")
        if left:
            yield f"Not reached: {listing(left, 99)}. A larger --budget goes on from here."
        yield from self._times()
        yield from self._accuracy()
        if result.cell.device.accelerator:
            counts = result.check.device_ops, result.check.cpu_ops
            yield f"{words.placement(result.cell.device.accelerator, *counts)}."
        if widened := result.model.widened:
            yield f"{counted(len(widened), 'operator')} got more bits: see the column `widened`."
        if result.workload.changes:
            yield wording.details(result.workload.changes)
        if asks := demands(result):
            yield f"The model's file asks for {listing(asks)}. `load()` sees to that."

    def _accuracy(self) -> Iterator[str]:
        result, workload, accuracy = self.result, self.result.workload, self.result.check.accuracy
        assert accuracy
        cosine, score = accuracy.value("cosine"), accuracy.score
        known = [] if cosine is None else [f"a cosine of {words.fraction(cosine)}"]
        known += [] if score is None else [f"a score of {score:.6g}"]
        reached = listing([f"{decibels(accuracy.least_snr_db)} dB", *known])
        kind = "held-out sample" if result.check.held_out else "test sample"
        samples = f"{counted(result.samples_compared, kind)} from {workload.inputs_from}"
        if workload.quantized_reference:
            yield f"It ran on {samples}. {wording.in_full(status.why_unchecked(result, self.gate))}"
        elif accuracy.task:
            yield from task_score.sentences(result)
            limits = of_gate(for_workload(workload, self.gate))
            yield f"It has {decibels(accuracy.least_snr_db)} dB. The gate is {limits}."
        else:
            yield f"On {samples} it has {reached}. The gate is {of_gate(self.gate)}."
        if workload.preparation:
            yield wording.details(workload.preparation)
        if result.check.held_out:
            failed = sum(seen.held_out and bool(seen.fault) for seen in self.search.seen.values())
            others = f" {counted(failed, 'other set-up')} failed on them." if failed else ""
            yield f"The search used other samples, and saw these only in its final test.{others}"
        elif (
            scheme_of(result.cell).activations in INTEGERS and not result.cell.workload.calibration
        ):
            yield "It was calibrated on the samples that it was tested on."
        if note := status.samples_left(result):
            yield note
        if self.search.space.withheld:
            yield (
                "The winner stays in float, since quantizing needs real samples to calibrate on "
                "and others to test on. Give some dozens with --inputs."
            )

    def _times(self) -> Iterator[str]:
        result, start = self.result, self.start
        name, ms, before = (
            self.search.space.name(self.winner),
            time_or_stand_in(result),
            time_or_stand_in(start),
        )
        if times := latency.measured(result):
            bounds = f"{number(times.latency_lo_ms)} to {number(times.latency_hi_ms)}"
            yield f"Winner: {name}, {number(ms)} ms in fresh rounds (95% interval {bounds})."
        elif ms:
            source = next(e for e in (result.check.estimate, result.check.basis) if e and e.ms)
            yield f"Winner: {name}, an estimated {estimate(ms)} ms on {source.chip}."
            yield "There is no chip here, so this ranks by the compiler's estimate, not by time."
            if ms < _COARSE_MS:
                yield "Estimates come in whole microseconds, too coarse to rank a model this small."
        else:
            yield f"Winner: {name}, the plainest set-up that is right."
            why = wording.in_full(status.why_no_estimate(result))
            yield f"There is no chip here, and no estimate{why and f': {why}'}."
        if ms and before and self.winner != self.search.space.start:
            theirs, gain = f"an estimated {estimate(before)}", f"{_gain(before, ms)} as long"
            if times:
                ratio = ratios.ratio(ratios.rounds_of(start), ratios.rounds_of(result))
                bounds = " to ".join(map(words.times, ratio.bounds() or ()))
                theirs, gain = number(before), f"{words.times(ratio.value)}x as long ({bounds})"
            yield f"The starting point, {start.cell.scheme}, has {theirs} ms: {gain}."


def _gain(before_ms: float | None, after_ms: float | None) -> str:
    return f"{words.times(before_ms / after_ms)}x" if before_ms and after_ms else ""
