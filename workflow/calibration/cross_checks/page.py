"""The sections that the cross-checks add to Qualcomm's page of validation."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from calibration.compiled_twin import Twin
from calibration.cross_checks import psnr
from calibration.validation import table
from npubench.analysis import published
from npubench.analysis.fit import Banded, Fit
from npubench.analysis.words import band, listing, number, predicted, span
from npubench.backends.catalog import CHIPS

FOLDER = Path(__file__).parent
# Microsoft measured laptops, and these are the Snapdragons that laptops have.
_LAPTOPS = ("x_elite", "x2_elite")
# One network's times are of two groups if they lie further apart than this factor.
_APART = 2
_NEAR_DB = 6
_SLOWER, _FASTER = "Neither: slower", "Neither: faster"

_PSNR = """\
## The emulator's error against a real chip's

Qualcomm publishes the PSNR of float models on a real Snapdragon 8 Elite: 20 log10 of the float
answers' largest magnitude over the root mean square error. Higher is better, and 6 dB is a factor
of two in the error. Above 0, the difference means that the emulator looks better than the chip.
We ran the same networks on the emulator of compiler {compiler} for that chip,
with the same first output, against PyTorch. **{summary}**

{table}

- **The inputs differ in every row.** Qualcomm pools all its samples, from ImageNet, COCO, product
  reviews and WikiText. Ours are 48 crops of ten photos, or 48 model-written sentences. The emulator
  ran the first few, and the largest magnitude is that of all 48. More samples reach a larger one,
  which favours Qualcomm's figure.
- Qualcomm's graphs also pass through its own optimiser, and its compiler was 2.50.
- This tests only fp16. Nothing here compares a quantized network's error with a chip's.
- The figures are from the scorecard of qai-hub-models 0.65.0 (BSD-3-Clause), for ONNX Runtime."""
_MICROSOFT = """\
## Predictions against Microsoft's times

Microsoft publishes fp16 times on Qualcomm's NPU with winml-cli (commit 0c70a9b, MIT), from May
2026. No fit has used them. **{summary}**

{table}

- **Its files name no chip**, so both laptop chips are predicted. The two bands together span a
  factor of about {reach}, so lying in one of them is only weak support.
- The same architecture with the same settings falls in two groups, up to {apart} times apart. So
  the times come from two machines or two set-ups, and no file says which.
- Each time is the least of a model's runs, as a prediction is a best case. Models of one
  architecture share a twin, which is not Microsoft's own export. Its compiler was older than ours.
- These are {count} of the smaller architectures, chosen before any was predicted. Microsoft's rows
  called `w8a8` and `w8a16` mostly equal those in fp16, and are not used."""


@dataclass(frozen=True, kw_only=True)
class Timed:
    """A row of microsoft.csv."""

    network: str
    min_ms: float


def networks_timed() -> list[str]:
    return list(dict.fromkeys(row.network for row in _timed()))


def sections(fitted: Fit) -> list[str]:
    return [_of_errors(), _of_times(fitted)]


def _timed() -> list[Timed]:
    return published.read(FOLDER / "microsoft.csv", Timed)


def _of_errors() -> str:
    rows, listed = published.read(FOLDER / "psnr.csv", psnr.Emulated), psnr.listed()
    gaps = {row.model: row.psnr_db - listed[row.model]["psnr_db"] for row in rows}
    finite = {model: gap for model, gap in gaps.items() if math.isfinite(gap)}
    far = [f"{model} ({gap:+.0f} dB)" for model, gap in finite.items() if abs(gap) > _NEAR_DB]
    summary = f"{len(finite) - len(far)} of {len(finite)} agree within {_NEAR_DB} dB."
    if far:
        summary += f" The emulator misses on {listing(far)}."
    if exact := [model for model in gaps if model not in finite]:
        summary += f" Our samples are too few to judge {listing(exact)}."

    def line(row: psnr.Emulated) -> list[str]:
        theirs, is_finite = listed[row.model], row.model in finite
        return [
            row.model,
            f"{theirs['psnr_db']:.1f}",
            f"{row.psnr_db:.1f}" if is_finite else "No value differs",
            f"{gaps[row.model]:+.1f}" if is_finite else "",
            f"{theirs['samples']:,} and {theirs['emulated']}",
            theirs.get("differs", "Nothing: the weights and sizes are the same"),
        ]

    header = ["Model", "Measured by Qualcomm, dB", "Emulated, dB", "Difference"]
    header += ["Samples: theirs and ours", "What differs beside the data"]
    compiler = listing(row.compiler for row in rows)
    return _PSNR.format(compiler=compiler, summary=summary, table=table(header, map(line, rows)))


def _of_times(fitted: Fit) -> str:
    timed, twins = _timed(), published.read(FOLDER / "microsoft_twins.csv", Twin)
    lines, verdicts, reaches, gaps = [], Counter[str](), [], []
    for twin in twins:
        times = [fitted.predict(chip, twin, twin.computed_in) for chip in _LAPTOPS]
        groups = list(_groups(row.min_ms for row in timed if row.network == twin.network))
        reaches.append(max(t.high or 0 for t in times) / min(t.low or math.inf for t in times))
        gaps.append(statistics.median(groups[-1]) / statistics.median(groups[0]))
        for group in groups:
            verdicts.update(own := _verdicts(times, statistics.median(group)))
            measured = span(number(group[0]), number(group[-1]))
            shown = (f"{predicted(t.value)} ({band(t.low, t.high)})" for t in times)
            lines.append([twin.network, len(group), measured, *shown, listing(own)])
    titles = [CHIPS[chip].title for chip in _LAPTOPS]
    inside = listing(f"{verdicts[title]} are in the band of the {title}" for title in titles)
    summary = (
        f"Of {len(lines)} groups of times, {inside}. Some are in both. "
        f"{verdicts[_SLOWER]} are slower than both bands, and {verdicts[_FASTER]} are faster."
    )
    header = ["Network", "Times", "Measured by Microsoft, ms"]
    header += [*(f"Predicted ms, {title}" for title in titles), "In the band of"]
    return _MICROSOFT.format(
        summary=summary,
        table=table(header, lines),
        reach=number(statistics.median(reaches), 1),
        apart=number(max(gaps), 1),
        count=len(twins),
    )


def _groups(times_ms: Iterable[float]) -> Iterator[list[float]]:
    group: list[float] = []
    for ms in sorted(times_ms):
        if group and ms > _APART * group[-1]:
            yield group
            group = []
        group.append(ms)
    yield group


def _verdicts(times: Sequence[Banded], ms: float) -> list[str]:
    pairs = zip(_LAPTOPS, times, strict=True)
    inside = [CHIPS[chip].title for chip, t in pairs if (t.low or 0) <= ms <= (t.high or 0)]
    beyond = {_SLOWER: all(ms > t.value for t in times), _FASTER: all(ms < t.value for t in times)}
    return inside or [next((word for word, holds in beyond.items() if holds), "Neither: between")]
