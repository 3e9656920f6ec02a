"""What the figures share. Anything not measured is hollow, dashed or hatched, and says so."""

import importlib
import itertools
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import pandas as pd
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from npubench.analysis.columns import CELL_KEY
from npubench.analysis.view import View
from npubench.analysis.words import estimate, latency, missing
from npubench.report.plain import printable

MOST_ROWS, MOST_PANELS = 48, 18
# The width and the font size at which the figures' other sizes are given.
_WIDTH_IN, _FONT_PT = 9.5, 10.0
INK, MUTED = "#1c2026", "#8a929c"
# Okabe and Ito's colours for devices, and Paul Tol's muted ones for schemes.
_DEVICE_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_SCHEME_COLOURS = (
    "#332288",
    "#44AA99",
    "#CC6677",
    "#882255",
    "#999933",
    "#117733",
    "#AA4499",
    "#88CCEE",
)
FAILS_GATE: dict[str, Any] = {"color": "black", "marker": "x", "ms": 10, "mew": 1.0, "ls": "none"}
# Across a bar: the value that it is to be compared with.
BAR_MARK: dict[str, Any] = {"color": "black", "marker": "|", "ms": 15, "mew": 2.2, "ls": "none"}
# No crosses or stars, which look filled even when they are hollow.
_MARKERS = "osD^v<>phdH"


@dataclass(frozen=True)
class Drawn:
    figure: Figure
    title: str
    caption: str
    # The numbers that it shows.
    data: pd.DataFrame


def import_seaborn() -> ModuleType:
    """Import seaborn without its optional parts of scipy, which take a second and go unused."""
    hidden = [name for name in ("scipy.cluster", "scipy.stats") if name not in sys.modules]
    # None in sys.modules makes an import fail, and seaborn then does without it.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return importlib.import_module("seaborn")
    finally:
        for name in hidden:
            del sys.modules[name]


def use_theme(report: Mapping[str, Any]) -> None:
    import_seaborn().set_theme(
        context="paper",
        style=report["theme"],
        font=report["font"],
        font_scale=1.1 * report["font_size"] / _FONT_PT,
        rc={
            # The height here is a factor, which `blank` applies to each figure's own height.
            "figure.figsize": (
                report["width_in"],
                report["height_scale"] * report["font_size"] / _FONT_PT,
            ),
            "figure.titlesize": 1.2 * report["font_size"],
            "lines.markersize": 0.6 * report["font_size"],
            # Names are never mathematics, whatever dollar signs they hold.
            "text.parse_math": False,
            "hatch.linewidth": 0.7,
            "svg.hashsalt": "npubench",
            # Many publishers refuse the default, Type 3.
            "pdf.fonttype": 42,
            **({"grid.color": "#e6e9ec"} if report["theme"] == "whitegrid" else {}),
        },
    )


def room() -> float:
    """How many letters fit across a figure, as a share of the usual number."""
    points = 1.2 * _FONT_PT / FontProperties(size=rcParams["figure.titlesize"]).get_size_in_points()
    return float(rcParams["figure.figsize"][0] / _WIDTH_IN * points)


def blank(height_in: float) -> Figure:
    """`height_in` leaves out the title and the legend."""
    width, stretch = rcParams["figure.figsize"]
    figure = Figure((width, stretch * height_in))
    figure.set_layout_engine("constrained", w_pad=0.14, h_pad=0.1)
    return figure


def canvas(
    height_in: float, panels: int = 1, *, beside: float = 0, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`height_in` is for one row of panels. `beside` is the width of row names, in panels."""
    columns = _across(panels, beside)
    rows = -(-panels // columns)
    figure = blank(0.15 + rows * height_in)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[panels:]:
        spare.remove()
    return figure, axes[:panels]


def wrapped(title: str, panels: int, beside: float = 0) -> str:
    """A panel's title, on as many lines as it needs."""
    letters = max(int((100 * room() - 32 * beside) / _across(panels, beside)) - 3, 22)
    return "\n".join(
        textwrap.fill(shorten(line, max(2 * letters, 80)), letters) for line in title.split("\n")
    )


def _across(panels: int, beside: float) -> int:
    most = max(1, int(3.3 * room() - beside))
    # Four panels go two by two.
    return -(-panels // -(-panels // most))


def rows_height(rows: int) -> float:
    # In a narrow figure the axis label wraps.
    return (0.8 if room() >= 1 else 1.15) + 0.27 * rows


def finish(
    figure: Figure, title: str, caption: str, data: pd.DataFrame, legend: Sequence[Artist] = ()
) -> Drawn:
    title = " ".join(printable(title).split())
    heading = textwrap.fill(title, int(84 * room()), max_lines=int(3 / room()) + 1, placeholder="…")
    figure.suptitle(heading, x=0.14 / figure.get_figwidth(), ha="left", weight="bold")
    lines = heading.count("\n") + 1.0
    if legend:
        longest = max(len(str(handle.get_label())) for handle in legend)
        columns = max(1, min(len(legend), int(105 * room()) // (longest + 7)))
        figure.legend(handles=legend, loc="outside lower center", ncols=columns, frameon=False)
        lines += 0.5 + -(-len(legend) // columns)
    figure.set_figheight(figure.get_figheight() + lines * 0.23 * rcParams["font.size"] / _FONT_PT)
    return Drawn(figure, title, caption, data)


def lay_out(figure: Figure, dpi: int) -> None:
    """Fix the layout, so that every format is the same picture."""
    figure.set_dpi(dpi)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        # The engine makes no room for the ends of a text that is wider than its panel.
        if [text for axes in figure.axes for text in _wrap_to(axes)]:
            engine.execute(figure)
    # While a figure has a layout engine, even the one called "none", savefig draws it twice.
    figure.set_layout_engine(None)


def _wrap_to(axes: Axes) -> Iterator[Text]:
    """Wrap the panel's title and x label where they are too wide, and give those."""
    for text in (axes.title, axes.xaxis.label):
        width, lines = text.get_window_extent().width, text.get_text().split("\n")
        if width > (available := axes.get_window_extent().width):
            letters = max(int(0.95 * max(map(len, lines)) * available / width), 12)
            text.set_text("\n".join(textwrap.fill(line, letters) for line in lines))
            yield text


def data_of(cells: pd.DataFrame, *values: str) -> pd.DataFrame:
    return cells[[*CELL_KEY, "status", "evidence", *values]]


def dodge(name: str, names: Sequence[str], width: float) -> float:
    """The offset that spreads the marks of `names` evenly over `width`."""
    return width * ((names.index(name) + 0.5) / len(names) - 0.5)


def device_colours(view: View) -> dict[str, str]:
    return dict(zip(view.devices, itertools.cycle(_DEVICE_COLOURS)))


def scheme_colours(view: View) -> dict[str, str]:
    return colours_of(view.schemes)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(_SCHEME_COLOURS)))


def markers(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(_MARKERS)))


def dot(colour: str, marker: str, *, measured: bool) -> dict[str, Any]:
    """The arguments of `plot` for marks with no line: filled if measured, or else hollow."""
    face = colour if measured else "white"
    return {"color": colour, "marker": marker, "mfc": face, "mec": colour, "mew": 1.2, "ls": "none"}


def time_text(row: Any) -> str:
    """A cell's time, for a title. An estimate says that it is one."""
    is_estimate = missing(row.latency_ms)
    return f"an estimated {estimate(row.estimate_ms)} ms" if is_estimate else f"{latency(row)} ms"


def key(label: str, **look: Any) -> Line2D:
    """A legend entry. The space keeps Matplotlib from hiding a label that starts with `_`."""
    return Line2D([], [], label=f" {shorten(label, max(int(80 * room()), 22))}", **look)


def shorten(text: str, most: int | None = None) -> str:
    flat, most = " ".join(printable(text).split()), most or max(int(60 * min(room(), 1.5)), 22)
    return flat if len(flat) <= most else f"{flat[: most // 2 - 1]}…{flat[-most // 2 :]}"


def told_apart(names: Sequence[str]) -> list[str]:
    """Shortened, without losing the words in which they differ."""
    short = list(map(shorten, names))
    if len(set(short)) == len(set(names)):
        return short
    words = [re.split(r"(?<=[ _/.-])", name) for name in names]
    common = set.intersection(*map(set, words))
    return [
        shorten(re.sub("…+", "…", "".join("…" if w in common else w for w in own))) for own in words
    ]


def row_names(view: View, rows: pd.DataFrame, places: pd.Series) -> list[str]:
    """Each row's model and place, without the workload's name or the place if all rows share it."""
    labels = rows["label"]
    name = view.names.settings if labels.map(view.names.title).nunique() == 1 else view.names.tag
    tags = labels.map(lambda label: name(label, bare=["rewrites"])) if labels.nunique() > 1 else ""
    names = (tags + " " + rows["scheme"]).str.strip()
    return list(names + " on " + places if places.nunique() > 1 else names)


def gate(axes: Axes, min_snr_db: float) -> Line2D:
    """Draw the error gate. Returns its legend entry."""
    line: dict[str, Any] = {"color": INK, "linestyle": ":", "linewidth": 1.2}
    axes.axhline(min_snr_db, **line)
    return key(f"error gate, {min_snr_db:g} dB", **line)


def head(axes: Axes, title: str, *, measured: bool) -> None:
    axes.set_title(title, style="normal" if measured else "italic")
    if not measured:
        axes.set_facecolor("#f6f4ee")


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), told_apart(names))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")


def stacked_bars(
    axes: Axes, lengths: pd.DataFrame, colours: Mapping[str, str], hatched: Sequence[bool]
) -> list[Artist]:
    """One bar for each row of `lengths`, in a piece for each column. Returns the legend."""
    left = pd.Series(0.0, index=lengths.index)
    legend: list[Artist] = []
    for name, colour in colours.items():
        if name not in lengths or not (own := lengths[name]).any():
            continue
        bars = axes.barh(range(len(left)), own, 0.7, left, color=colour, edgecolor="white")
        hollow: dict[str, Any] = {
            "facecolor": "white",
            "edgecolor": colour,
            "hatch": "////" if len(legend) % 2 else "\\\\\\\\",
        }
        for bar in itertools.compress(bars, hatched):
            bar.set(**hollow, linewidth=1.0 if bar.get_width() else 0)
        look: dict[str, Any] = hollow if all(hatched) else {"color": colour}
        legend.append(Patch(label=f" {name}", **look))
        left += own
    name_rows(axes, list(lengths.index))
    return legend


def cut_note(shown: int, total: int) -> str:
    """A sentence for the caption, if the figure has no room for everything."""
    return f" The first {shown} of {total} are shown." if total > shown else ""
