"""Where each published time went."""

import pandas as pd

from npubench.analysis import imported_time as parts
from npubench.analysis.prose.imported_time import claim, set_up
from npubench.analysis.view import View
from npubench.analysis.words import capitalized, listing, number
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_MOST = 3
_ARITHMETIC_COLOUR, _OTHER_COLOUR = "#D55E00", "#33415c"


def _label(spent_on: str) -> str:
    if spent_on == parts.ARITHMETIC:
        return "The arithmetic, calculated at peak"
    return capitalized(spent_on) + (", unexplained" if spent_on.startswith(parts.REST) else "")


def imported_time(view: View) -> Drawn | None:
    if not (accounts := parts.accounts(view.study)):
        return None
    shown = accounts[:_MOST]
    ms = pd.DataFrame([account.ms for account in shown]).fillna(0)
    order = list(dict.fromkeys([*shown[0].ms, *ms.columns]))
    figure, axes = style.canvas(
        style.rows_height(len(order)) + 0.7, len(shown), beside=0.3, sharey=True, sharex=True
    )
    for ax, account, (_, own) in zip(axes, shown, ms[order].iterrows(), strict=True):
        colours = [_ARITHMETIC_COLOUR if w == parts.ARITHMETIC else _OTHER_COLOUR for w in order]
        bars = ax.barh(range(len(own)), own, 0.65, fc="white", ec=colours, hatch="////")
        texts = [f"{number(part, 2)} ms" if part else "not listed" for part in own]
        ax.bar_label(bars, texts, padding=4)
        heading = f"{account.total_ms:g} ms {set_up(view, account.item)}"
        style.head(ax, style.wrapped(heading, len(shown), 0.6), measured=False)
        ax.set(xlabel="Published time per run, ms", xlim=(0, 1.22 * ms.to_numpy().max()))
        style.name_rows(ax, list(map(_label, order)))
    sources = listing(account.item.source.rstrip(".") for account in shown)
    caption = (
        f"Not measured by this study, but worked out from the profiles of {sources}. The time on "
        "the accelerator is shared among the operators in proportion to their cycles, and the "
        "host has what is left."
    )
    caption += style.cut_note(len(shown), len(accounts))
    return style.finish(figure, claim(shown[0]), caption, parts.frame(view.study))
