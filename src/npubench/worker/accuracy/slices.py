"""Find the slice of an output that is the most wrong on its own scale.

The pooled SNR misses two things: values far smaller than the rest, such as scores beside boxes in
pixels, and a few broken channels among many good ones. So each axis is cut into its slices, and
the values are also taken one by one. Small values alone are no slice: the tail of a softmax or of
an activation fades away by degrees, and losing it is harmless. Where a Concat made the output, each
tensor that it joined is a slice.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from npubench.models.runtime import Array
from npubench.store.records import Output, OutputSlice
from npubench.worker.accuracy.snr import decibels, scattered

# Values that are this many times smaller get under four of the eight bits of a shared scale.
_UNLIKE = 16
# Among such values, this smaller gap sets a slice apart again.
_DISTINCT = 2
# Fewer values than this, or a smaller share, can lie apart from the rest by chance.
_FEWEST, _LEAST_SHARE, _BEYOND_CHANCE = 4, 0.02, 1000
_MANY_SAMPLES = 100
# A slice's spread means something from this many values on.
_SPREAD_NEEDS = 8
# What is smaller than this, both as it is and beside the output's peak, is the noise of a zero.
_DUST = 1e-5
# Probabilities, and their logarithms, that are rounded this finely lose nothing that matters.
_FINE_STEP, _FINE_LOG_STEP = 0.02, 0.25
_MOST_VALUES, _MOST_SINGLY = 1 << 20, 1 << 14


@dataclass(frozen=True)
class _Slices:
    """Sums over each slice of the reference, the device's error there, and its peak."""

    count: Array
    nonzero: Array
    total: Array
    magnitude: Array
    energy: Array
    squared_error: Array
    peak: Array

    @staticmethod
    def of(actual: Array, expected: Array, kept: Array) -> "_Slices":
        """Each row is a slice."""
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        if not kept.all():
            actual, expected = np.where(kept, actual, 0), np.where(kept, expected, 0)
        size, error = np.abs(expected), actual - expected
        return _Slices(
            count=np.count_nonzero(kept, axis=1),
            nonzero=np.count_nonzero(expected, axis=1),
            total=expected.sum(axis=1),
            magnitude=size.sum(axis=1),
            energy=np.einsum("ij,ij->i", expected, expected),
            squared_error=np.einsum("ij,ij->i", error, error),
            peak=size.max(axis=1),
        )

    def _columns(self) -> list[tuple[np.ufunc, Array]]:
        """Each column, after the operation that pools its slices."""
        return [(np.maximum if name == "peak" else np.add, own) for name, own in vars(self).items()]

    def __add__(self, other: "_Slices") -> "_Slices":
        pairs = zip(self._columns(), vars(other).values(), strict=True)
        return _Slices(*(pool(own, theirs) for (pool, own), theirs in pairs))

    def __getitem__(self, chosen: Array) -> "_Slices":
        return _Slices(*(column[chosen] for column in vars(self).values()))

    def merged(self, width: int) -> "_Slices":
        """The slices, with each `width` neighbours pooled into one."""
        starts = np.arange(0, len(self.peak), width)
        return _Slices(*(pool.reduceat(column, starts) for pool, column in self._columns()))

    def running(self) -> "_Slices":
        """Each slice together with all before it."""
        return _Slices(*(pool.accumulate(column) for pool, column in self._columns()))

    @property
    def variation(self) -> Array:
        return np.asarray((self.energy - self.total**2 / self.count).clip(0))

    @property
    def signal(self) -> Array:
        """The variation, or the energy where the values hardly vary."""
        return np.where(self.variation > 1e-3 * self.energy, self.variation, self.energy)

    @property
    def may_be_probabilities(self) -> Array:
        """Whether they may be probabilities, or the logarithms of ones close to certainty."""
        return np.asarray(np.isclose(np.abs(self.total), self.magnitude) & (self.peak <= 1))


class SliceFinder:
    """Pools one output's slices over the samples."""

    def __init__(self, output: Output) -> None:
        self._output = output
        # By the words for an axis, and its length.
        self._axes: dict[tuple[str, int], _Slices] = {}
        self._values: list[list[Array]] = []
        self._count = 0

    def add(self, actual: Array, expected: Array, kept: Array) -> None:
        sides = actual, expected, np.broadcast_to(kept, expected.shape)
        shapes, layout = {expected.shape: ""}, self._output.layout
        if math.prod(layout) == expected.size:
            shapes.setdefault(layout, f", as {'x'.join(map(str, layout))}")
        for shape, note in shapes.items():
            for axis, length in enumerate(shape):
                if 1 < length <= _MOST_VALUES:
                    key = f"axis {axis}{note}", length
                    new = _Slices.of(*(_rows(side.reshape(shape), axis) for side in sides))
                    self._axes[key] = self._axes[key] + new if key in self._axes else new
        # So that memory doesn't grow with the number of samples.
        most = _MOST_VALUES if len(self._values) < _MANY_SAMPLES else _MOST_VALUES // 10
        if self._count < most:
            self._values.append(scattered(sides, _MOST_SINGLY))
            self._count += len(self._values[-1][0])

    def worst(self) -> OutputSlice | None:
        if not self._values:
            return None
        actual, expected, kept = map(np.concatenate, zip(*self._values, strict=True))
        if not kept.any() or not np.isfinite(actual[kept]).all():
            return None
        singly = _Slices.of(actual[:, None], expected[:, None], kept[:, None])
        peak = max(float(slices.peak.max()) for slices in (singly, *self._axes.values()))
        scale = _Scale.of(actual[kept].astype(np.float64), expected[kept], peak, self._output)
        axes, output = self._axes.items(), self._output
        # Each with whether its indices are too many and too scattered to list.
        rated = []
        for joined, ((axis, length), slices) in itertools.product((False, True), axes):
            for chosen in _joined(slices, scale, output) if joined else _suspects(slices, scale):
                own = _rate(slices[chosen], describe(chosen, length, axis), peak, as_output=joined)
                rated.append((own, _is_vague(_to_name(chosen, length)[0])))
        for chosen in _small(singly, scale):
            where = f"the smallest {100 * len(chosen) / kept.sum():.2g}% of its values"
            rated.append((_rate(singly[chosen], where, peak), False))
        # Below 0 dB all have collapsed, and a run of indices is plainer than a list.
        rated.sort(key=lambda pair: (max(pair[0].snr_db, 0), pair[1]))
        return rated[0][0] if rated else None


@dataclass(frozen=True)
class _Scale:
    """What is known of the whole output."""

    peak: float
    # The distance between neighbouring values that the device can give.
    step: float
    probabilities: bool
    # Whether that step is fine enough for any probabilities among its values.
    fine: bool

    @staticmethod
    def of(actual: Array, expected: Array, peak: float, output: Output) -> "_Scale":
        levels = np.unique(actual)
        step = float(np.diff(levels).min(initial=2 * peak / 255))
        fine = step <= (_FINE_LOG_STEP if expected.max() <= 0 else _FINE_STEP)
        probabilities = bool(expected.min() >= 0 and peak <= 1.001)
        return _Scale(peak, step, probabilities and output.squashed, fine and output.squashed)

    @property
    def dust(self) -> float:
        return _DUST * min(self.peak, 1)

    def spares(self, slices: _Slices) -> Array:
        """Whether they may be probabilities, which lose nothing but a fine rounding."""
        only_rounded = slices.squared_error <= slices.count * self.step**2
        return np.asarray(self.fine & slices.may_be_probabilities & only_rounded)


def _rows(array: Array, axis: int) -> Array:
    """A row for each index along the axis. A large array is thinned along its other axes."""
    rows = np.moveaxis(array, axis, 0)
    while rows.size > _MOST_VALUES:
        longest = 1 + int(np.argmax(rows.shape[1:]))
        # An odd stride, since channels are often interleaved in twos and fours.
        stride = math.ceil(rows.size / _MOST_VALUES) | 1
        rows = rows[(slice(None),) * longest + (slice(None, None, stride),)]
    return rows.reshape(len(rows), -1)


def _suspects(slices: _Slices, scale: _Scale) -> Iterator[Array]:
    """Sets of indices along one axis. Slices with few values are also tried in blocks."""
    width = math.ceil(_SPREAD_NEEDS / max(slices.count.max(), 1))
    yield from _small(slices, scale, by_degrees=width == 1)
    blocks = slices.merged(width)
    for chosen in (*(_small(blocks, scale) if width > 1 else ()), *_broken(blocks, scale)):
        indices = (width * chosen[:, None] + np.arange(width)).ravel()
        yield indices[indices < len(slices.peak)]


def _small(slices: _Slices, scale: _Scale, *, by_degrees: bool = False) -> Iterator[Array]:
    """The indices of the most wrong set of slices whose scale is far below the others'."""
    # A ReLU channel that is nearly always 0 has a small peak, but not a small scale.
    dense = 10 * slices.nonzero >= slices.nonzero[slices.peak.argmax()]
    (live,) = np.nonzero(dense & (slices.peak > scale.dust))
    if scale.probabilities or len(live) < 2:
        return
    order = live[np.argsort(slices.peak[live], kind="stable")]
    ordered = slices[order]
    every = ordered.running()
    below = every[np.arange(len(order) - 1)]
    gap, share = ordered.peak[1:] / below.peak, below.nonzero / every.nonzero[-1]
    enough = (below.nonzero >= _FEWEST) | ((below.nonzero > 1) & (share >= 0.5))
    apart = enough & (gap >= np.where(share >= _LEAST_SHARE, _UNLIKE, _BEYOND_CHANCE))
    # Scales may also fall by degrees, unlike a tail, below a channel that is large throughout.
    if by_degrees:
        large = (ordered.magnitude / ordered.count).max()
        apart |= (share >= 0.25) & (below.peak * _UNLIKE <= large)
        # Small slices may differ in turn, as a score does from a class's number.
        within = np.logical_or.accumulate(apart[::-1])[::-1]
        apart |= within & (gap >= _DISTINCT)
    apart &= ~scale.spares(below)
    if apart.any():
        (cuts,) = np.nonzero(apart)
        wrong = (below.squared_error[cuts] / below.signal[cuts]).clip(max=1)
        # Of sets that have all collapsed, the largest.
        yield order[: cuts[wrong >= 0.999 * wrong.max()][-1] + 1]


def _joined(slices: _Slices, scale: _Scale, output: Output) -> Iterator[Array]:
    """The indices of each tensor that the model joined along this axis."""
    if scale.probabilities or sum(output.joined) != len(slices.peak):
        return
    ranges = np.split(np.arange(len(slices.peak)), np.cumsum(output.joined)[:-1])
    for indices in filter(len, ranges):
        whole = slices[indices].merged(len(indices))
        # A few values can be near 0 by chance, but a score that is lost counts even alone.
        score = output.squashed & whole.may_be_probabilities & (whole.peak * _UNLIKE <= scale.peak)
        enough = (whole.nonzero >= _SPREAD_NEEDS) | score
        if enough & (whole.peak > scale.dust) & ~scale.spares(whole):
            yield indices


def _broken(blocks: _Slices, scale: _Scale) -> Iterator[Array]:
    """The indices of the slices that are as good as lost, while most others are right."""
    live = (blocks.count >= _SPREAD_NEEDS) & (blocks.peak > 0)
    if live.sum() < 3:
        return
    error, spread, size = (
        np.sqrt(sums / blocks.count)
        for sums in (blocks.squared_error, blocks.variation, blocks.energy)
    )
    lost = (
        (error >= 0.7 * spread)
        & (error >= 0.1 * size)
        & (blocks.magnitude * 8 >= blocks.peak * blocks.count)
    )
    least = max(
        8 * np.median(error[live]),
        np.median(spread[live]) / 4,
        0.05 if scale.probabilities else scale.step,
    )
    if (broken := live & lost & (error > least)).any():
        yield np.nonzero(broken)[0]


def _rate(
    slices: _Slices, where: str, output_peak: float, *, as_output: bool = False
) -> OutputSlice:
    """Their pooled SNR. With `as_output`, a small variation on a large offset is signal too."""
    whole = slices.merged(len(slices.peak))
    varies = (whole.count >= _SPREAD_NEEDS) & (whole.variation > _DUST**2 * whole.energy)
    signal = whole.variation if as_output and varies else whole.signal
    snr_db = decibels(float(signal[0]), float(whole.squared_error[0]))
    return OutputSlice(
        where=where, snr_db=snr_db, peak=float(whole.peak[0]), output_peak=output_peak
    )


def describe(indices: Array, length: int, axis: str) -> str:
    """Words such as `indices 4 to 23 of axis 1`, or `all but index 7 of axis 2`."""
    named, all_but = _to_name(indices, length)
    if len(named) == 1:
        which = f"index {named[0]}"
    elif np.ptp(named) < len(named):
        which = f"indices {named[0]} to {named[-1]}"
    else:
        last = f"{len(named) - 3} more" if _is_vague(named) else named[-1]
        which = f"indices {', '.join(map(str, named[:-1][:3]))} and {last}"
    return f"all but {which} of {axis}" if all_but else f"{which} of {axis}"


def _to_name(indices: Array, length: int) -> tuple[Array, bool]:
    """These indices, or the others if that is shorter, and whether it is the others."""
    others = np.setdiff1d(np.arange(length), indices)
    all_but = bool(np.ptp(indices) >= len(indices) and 0 < len(others) < len(indices))
    return others if all_but else np.sort(indices), all_but


def _is_vague(indices: Array) -> bool:
    return bool(np.ptp(indices) >= len(indices) > 4)
