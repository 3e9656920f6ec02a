"""A published time, accounted for: what is known, what is only likely, and how to settle it."""

from collections.abc import Iterator

import pandas as pd

from npubench.analysis import imported_time
from npubench.analysis.imported_time import ARITHMETIC, HOST, REST, Account
from npubench.analysis.names import chip_title, imported_title
from npubench.analysis.prose.ladder import is_same_work
from npubench.analysis.prose.point import Point, point
from npubench.analysis.view import View
from npubench.analysis.words import capitalized, latency, listing, number
from npubench.config.scenarios import BACK_TO_BACK
from npubench.store.results import Imported

# Two machines of one kind differ too, so only a larger factor says anything of the software.
_CLEAR_FACTOR = 2


def claim(account: Account) -> str:
    """It is the figure's title too."""
    item, total = account.item, account.total_ms
    what = imported_title(item.workload)
    chip = f"a {chip_title(item.chip)}" if item.chip else item.device
    text = f"Others measured {total:g} ms for {what} on {chip}"
    if least := account.ms.get(ARITHMETIC):
        share = f"{number(100 * least / total, 2)}% of that"
        text += (
            f". At its advertised peak the arithmetic would take {share}, or {number(least, 2)} ms"
        )
    return text


def lesson(view: View) -> Iterator[Point]:
    for account in imported_time.accounts(view.study)[:1]:
        unproved = "The cause is not proved." if account.item.likely_cause else ""
        here = _measured_here(view, account)
        yield point(f"{claim(account)}.", f"By their profile, {_spent(account)}.", here or unproved)


def explained(view: View) -> list[Point]:
    if not (accounts := imported_time.accounts(view.study)):
        return []
    first, items = accounts[0], [account.item for account in accounts]
    points = [
        point(
            "What is known.",
            f"{claim(first)}.",
            f"That is for {item.label}." if (item := first.item).params else "",
            (_known(view, account) for account in accounts),
            _meanings(first),
            f"The figures are from {listing(item.source.rstrip('.') for item in items)}.",
        ),
        point("What is only likely.", dict.fromkeys(item.likely_cause for item in items)),
        point("What this study measured.", (_measured_here(view, own) for own in accounts)),
    ]
    if not points[-1].text:
        points.append(point("How to settle it.", dict.fromkeys(i.how_to_check for i in items)))
    return [own for own in points if own.text]


def _spent(account: Account) -> str:
    parts = [(what, ms) for what, ms in account.ms.items() if what != ARITHMETIC]
    (what, ms), *others = sorted(parts, key=lambda part: -part[1])
    words = [f"{number(ms, 2)} ms went to {what}"]
    return listing([*words, *(f"{number(ms, 2)} ms to {what}" for what, ms in others)], 6)


def set_up(view: View, item: Imported) -> str:
    """Such as `in 8-bit integers throughout (u8_io)`."""
    cells = view.all_cells[view.all_cells["scheme"] == item.scheme]
    if not cells.empty:
        return view.names.explained_scheme(cells.iloc[0])
    return f"in {item.scheme}" if item.scheme else f"on {item.device}"


def _known(view: View, account: Account) -> str:
    opening = capitalized(set_up(view, account.item))
    return f"{opening} it took {account.total_ms:g} ms: {_spent(account)}."


def _meanings(account: Account) -> Iterator[str]:
    for what in account.ms:
        if what.startswith(REST):
            yield f'The profile does not show what the chip did in "{what}".'
    if HOST in account.ms:
        yield (
            "The host CPU calls the accelerator and copies the buffers. Its part is rough, since "
            "the profile and the published time are of different runs."
        )


def _measured_here(view: View, account: Account) -> str:
    if (row := _same_on_this_chip(view, account.item)) is None:
        return ""
    factor = account.total_ms / row.latency_ms
    here = f"Here {view.names.cell(row)} took {latency(row)} ms, against {account.total_ms:g}."
    if factor >= _CLEAR_FACTOR:
        return f"{here} So the chip was not the limit: their software or its settings were."
    return f"{here} That is not {_CLEAR_FACTOR} times as fast, so this software is no cure."


def _same_on_this_chip(view: View, item: Imported) -> pd.Series | None:
    """The first such step of a ladder, which starts from the published set-up, or else the best."""

    def alike(cells: pd.DataFrame) -> pd.DataFrame:
        cells = view.eligible(cells[cells["scenario"].isin((BACK_TO_BACK, "copied"))])
        cells = cells[(cells["chip"] == item.chip) & (cells["scheme"] == item.scheme)]
        cells = cells[cells["latency_ms"].notna() & ~cells["falls_back"]]
        return cells.loc[[is_same_work(item, row) for row in cells.itertuples()]]

    if not (steps := alike(view.ladder)).empty:
        return steps.iloc[0]
    return None if (swept := alike(view.swept)).empty else view.best(swept)
