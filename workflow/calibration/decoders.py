"""Fit the rates of language models, and predict each architecture from all the others."""

from collections.abc import Sequence

import numpy as np

from calibration import fitting, validation
from npubench.analysis.fit import ALL, ChipFit
from npubench.analysis.llm import fit
from npubench.analysis.llm.published import LLAMA_CPP, PublishedRates
from npubench.analysis.published import read
from npubench.backends.qnn import PREDICTOR
from npubench.backends.qnn.chips import SNAPDRAGONS
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.grouping import grouped
from npubench.models.decoder import sizes
from npubench.models.decoder.known import ARCHITECTURES

Rows = Sequence[PublishedRates]
_INTRODUCTION = """\
These are the errors of the [predicted rates](llm.md#predicted-rates), as a median and a 90th
percentile. Each published row is predicted with all models of its architecture left out. A band of
1.30 runs from the prediction divided by 1.30 to the prediction times 1.30. The formula was chosen
on these same rows, from about ten for each phase, so expect slightly larger errors."""


def fitted(published: Rows) -> fit.Fit:
    chips = _by_chip(published)
    rows = [row for own in chips.values() for row in own]
    parameters, contexts = [row.parameters for row in rows], [row.context for row in rows]
    shapes = [(ARCHITECTURES[row.architecture], row.context) for row in rows]
    layers = [decoder.layers for decoder, _ in shapes]
    return fit.Fit(
        parameters=(min(parameters), max(parameters)),
        contexts=(min(contexts), max(contexts)),
        layers=(min(layers), max(layers)),
        most_cache_bytes=round(max(sizes.cache_bytes(*shape, fit.BITS) for shape in shapes)),
        most_memory_bytes=max(sizes.memory_bytes(*shape, fit.BITS) for shape in shapes),
        chips={chip: {p: _with_band(own, p) for p in PHASES} for chip, own in chips.items()},
    )


def left_out(rows: Rows, phase: str) -> dict[PublishedRates, float]:
    """Each row's predicted rate over its measured one, by a fit to the other architectures."""
    ratios: dict[PublishedRates, float] = {}
    for own in grouped(rows, lambda row: row.architecture):
        rest = [row for row in rows if row.architecture != own[0].architecture]
        others = ChipFit(coefficients=_solve(rest, phase), bands={})
        ratios |= {row: _ms(row, phase) / others.ms(_terms(row, phase)) for row in own}
    return ratios


def sections(_: object) -> list[str]:
    rows = read(PREDICTOR.folder / "published_llm.csv", PublishedRates)
    return ["## Language models", _INTRODUCTION, scores(rows)]


def scores(published: Rows) -> str:
    """The errors with whole architectures left out, as a Markdown table."""

    def line(chip: str, rows: Rows) -> list[object]:
        found: list[object] = [
            SNAPDRAGONS[chip].title,
            len({r.architecture for r in rows}),
            len(rows),
        ]
        for phase in (DECODE, PREFILL):
            errors = 100 * abs(np.array(list(left_out(rows, phase).values())) - 1)
            found.append("{:.1f}%, {:.1f}%".format(*np.quantile(errors, [0.5, 0.9])))
            found.append(f"{_with_band(rows, phase).bands[ALL]:.2f}")
        return found

    header = ["Chip", "Architectures", "Rows", "Decode error", "Band", "Prefill error", "Band"]
    return validation.table(header, (line(*pair) for pair in _by_chip(published).items()))


def _by_chip(published: Rows) -> dict[str, Rows]:
    own = [row for row in published if row.runtime != LLAMA_CPP]
    return {chip: rows for chip in SNAPDRAGONS if (rows := [r for r in own if r.chip == chip])}


def _with_band(rows: Rows, phase: str) -> ChipFit:
    errors = abs(np.log(list(left_out(rows, phase).values())))
    return ChipFit(coefficients=_solve(rows, phase), bands={ALL: fitting.band(errors)})


def _solve(rows: Rows, phase: str) -> dict[str, float]:
    return fitting.solve([_terms(row, phase) for row in rows], [_ms(row, phase) for row in rows])


def _terms(row: PublishedRates, phase: str) -> dict[str, float]:
    return fit.terms(phase, ARCHITECTURES[row.architecture], row.context)


def _ms(row: PublishedRates, phase: str) -> float:
    return 1000 * fit.tokens_per_run(phase) / row.tokens_per_s(phase)
