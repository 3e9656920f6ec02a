"""The compiler's estimate by part of the graph."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from npubench.analysis import details
from npubench.analysis.columns import CHECK_KEY
from npubench.analysis.names import chip_title
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import estimate
from npubench.backends.catalog import maker
from npubench.finding import Finding, Remedy
from npubench.store.records import Check, Segment
from npubench.store.results import Result

# A part is slow if it has this share of the estimate, and this many times its share of the MACs.
_NOTABLE_PCT, _OUT_OF_PROPORTION = 20, 3


def frame(checks: pd.DataFrame) -> pd.DataFrame:
    """A row for each part. The shares are of the parts' own sum."""

    def rows(result: Result) -> Iterator[details.Row]:
        for index, part in enumerate(result.check.segments, 1):
            share_pct, macs_pct = _shares(result.check, part)
            yield {
                "evidence": "compiled",
                "part": index,
                "first_op": part.first,
                "last_op": part.last,
                "op_types": _contents(part),
                "count": sum(part.op_types.values()),
                "macs_pct": macs_pct,
                "estimate_ms": part.estimate_ms,
                "estimate_pct": share_pct,
                "estimate_for": result.check.basis and result.check.basis.chip,
            }

    names = ["evidence", "part", "first_op", "last_op", "op_types", "count", "macs_pct"]
    names += ["estimate_ms", "estimate_pct", "estimate_for"]
    return details.expanded(checks, rows, [*CHECK_KEY, *names])


def sentences(check: Check) -> Iterator[str]:
    if check.segments and check.basis:
        total = estimate(sum(part.estimate_ms for part in check.segments))
        chip, vendor = chip_title(check.basis.chip), maker(check.basis.chip)
        how = f" with {vendor.predictor.compiled_with}" if vendor and vendor.predictor else ""
        yield wording.detail(slowest(check))
        yield (
            f"Compiled alone for the {chip}{how}, its {len(check.segments)} "
            f"parts add up to an estimated {total} ms, and the whole to "
            f"{estimate(check.basis.ms)} ms."
        )
    if check.segments_note:
        yield wording.detail(check.segments_note)


def findings(check: Check) -> Iterator[Finding]:
    return (_finding(check, part) for part in _slow(check))


def slowest(check: Check) -> Finding:
    return _finding(check, max(_slow(check) or check.segments, key=lambda part: part.estimate_ms))


def _slow(check: Check) -> list[Segment]:
    """The parts that take far more than their arithmetic explains. Neighbours count as one."""

    def is_out_of_proportion(part: Segment) -> bool:
        share_pct, macs_pct = _shares(check, part)
        return macs_pct is not None and share_pct >= _OUT_OF_PROPORTION * macs_pct

    runs = itertools.groupby(check.segments, is_out_of_proportion)
    joined = (_joined(list(run)) for slow, run in runs if slow)
    return [part for part in joined if _shares(check, part)[0] >= _NOTABLE_PCT]


def _joined(parts: Sequence[Segment]) -> Segment:
    return Segment(
        first=parts[0].first,
        last=parts[-1].last,
        op_types=sum((Counter(part.op_types) for part in parts), Counter()),
        macs=sum(part.macs or 0 for part in parts),
        estimate_ms=sum(part.estimate_ms for part in parts),
        has_1d_convolution=any(part.has_1d_convolution for part in parts),
    )


def _shares(check: Check, part: Segment) -> tuple[float, float | None]:
    """The part's shares of the estimate and of the MACs, in percent."""
    counts = [segment.macs for segment in check.segments]
    macs = None if None in counts else sum(filter(None, counts))
    share_pct = 100 * part.estimate_ms / sum(segment.estimate_ms for segment in check.segments)
    return share_pct, 100 * (part.macs or 0) / macs if macs else None


def _contents(part: Segment) -> str:
    counts = [f"{count} {op_type}" for op_type, count in part.op_types.items()]
    return ", ".join(counts if len(counts) <= 4 else [*counts[:3], "and others"])


def _finding(check: Check, part: Segment) -> Finding:
    share_pct, macs_pct = _shares(check, part)
    as_2d = [Remedy("rewrites", "conv_2d")] if part.has_1d_convolution else []
    last = None if part.last == part.first else part.last
    slow = Finding.of("slow_part", *as_2d, first=part.first, last=last, contents=_contents(part))
    return slow.having(macs_pct=macs_pct, cost_pct=share_pct, cost_of="time", evidence="compiled")
