"""Speed against error, where every cell does the same work."""

from npubench.analysis.best import unbeaten
from npubench.analysis.view import View
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

_FEWEST_CELLS, _MOST_PLACES = 4, 8


def frontier(view: View) -> Drawn | None:
    cells = view.single_runs[view.single_runs["snr_db"].notna()]
    measured = bool(cells["latency_ms"].notna().any())
    column = "latency_ms" if measured else "estimate_ms"
    cells = cells.dropna(subset=column)
    same_work = cells["workload"].nunique() == 1 and cells["macs"].nunique() <= 1
    # Two vendors' compilers don't estimate in the same way.
    comparable = measured or cells["backend"].nunique() == 1
    # A search has the figure of its winner instead.
    if view.study.start_and_winner or not same_work or not comparable or len(cells) < _FEWEST_CELLS:
        return None
    best = cells.iloc[unbeaten(list(zip(cells["ms"], cells["least_snr_db"], strict=True)))]
    figure, (ax,) = style.canvas(3.6)
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    dashes, legend = "-" if measured else "--", []
    ax.step(best["ms"], best["least_snr_db"], dashes, where="post", color=style.MUTED)
    places = list(cells["series"].unique())
    # A few devices and modes get a marker each. More would only crowd the legend.
    by_place = style.markers(places) if 1 < len(places) <= _MOST_PLACES else {}
    for (scheme, place), rows in cells.groupby(["scheme", "series"], sort=False):
        look = style.dot(colours[scheme], by_place.get(place, markers[scheme]), measured=measured)
        ax.plot(rows["ms"], rows["least_snr_db"], **look)
    for scheme in cells["scheme"].unique():
        look = style.dot(colours[scheme], markers[scheme], measured=measured)
        if by_place:
            look = {"color": colours[scheme], "linewidth": 5}
        legend.append(style.key(scheme, **look))
    for place, marker in by_place.items():
        legend.append(style.key(place, **style.dot(style.MUTED, marker, measured=measured)))
    legend.append(style.gate(ax, view.study.gate.min_snr_db))
    log_axis(ax, "x")
    ax.set_xlabel("Measured ms per run" if measured else "Estimated ms per run")
    ax.set_ylabel("Signal-to-error ratio, dB")
    heading = "measured" if measured else "not measured: the compiler's estimates"
    style.head(ax, heading, measured=measured)
    right = view.eligible(cells).sort_values(["ms", "least_snr_db"], ascending=[True, False])
    title = "No set-up passes the error gate"
    if not right.empty:
        first = view.best(right)
        time = style.time_text(first)
        title = f"The best set-up within the error gate, at {time}, is {view.names.cell(first)}"
    caption = (
        "One mark per set-up. The line joins those that no other beats in both speed and error."
    )
    data = style.data_of(cells, column, "snr_db", "part_snr_db")
    return style.finish(figure, title, caption, data, legend)
