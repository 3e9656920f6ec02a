"""The compiler's estimate by part of the graph."""

from npubench.analysis.columns import CHECK_KEY
from npubench.analysis.parts import slowest
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_MOST_MODELS = 4


def parts(view: View) -> Drawn | None:
    every = [own for _, own in view.in_focus(view.parts).groupby(level=0, sort=False)]
    if not every:
        return None
    models = every[:_MOST_MODELS]
    heights = [style.rows_height(len(own)) for own in models]
    figure = style.blank(sum(heights))
    axes = figure.subplots(len(models), height_ratios=heights, squeeze=False, sharex=True)[:, 0]
    for own, ax in zip(models, axes, strict=True):
        names = own["part"].astype(str) + ": from " + own["first_op"]
        bars = own[["estimate_pct"]].set_axis(names).set_axis(["share of the estimate"], axis=1)
        legend = style.stacked_bars(ax, bars, {bars.columns[0]: "#33415c"}, [True] * len(own))
        ax.plot(own["macs_pct"], range(len(own)), **style.BAR_MARK)
        first = own.iloc[0]
        heading = view.names.opening(first.label, view.names.check(first))
        style.head(ax, style.wrapped(heading, 1, 1.3), measured=False)
    axes[-1].set_xlabel("Share, % (estimated by the compiler, not measured)")
    check = view.all_cells.loc[models[0].index[0], "result"].check
    title = f"Estimated, not measured. {wording.detail(slowest(check))}"
    caption = "Each part is a run of consecutive operators, compiled alone."
    caption += style.cut_note(len(models), len(every))
    shown = view.parts.loc[[own.index[0] for own in models]]
    data = shown[[*CHECK_KEY, "part", "first_op", "estimate_pct", "macs_pct"]]
    legend.append(style.key("share of the MACs", **style.BAR_MARK))
    return style.finish(figure, title, caption, data, legend)
