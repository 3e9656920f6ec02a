"""Copy the rounds that an earlier release stored under another key, so that none is timed again.

A key is a hash, so it can be translated only for a known cell. That happens when a study first
plans the cell. The earlier files stay, since that release's results folders name them. A round of
a model that is now converted in another way is timed again, and a copy is kept in `replaced/`.
"""

import functools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from npubench.config.scenarios import BACK_TO_BACK
from npubench.specs import Cell, Metering, Sampling
from npubench.store import keys
from npubench.store.index import Entry, kind_of
from npubench.store.migrations.folders import upgrade_all
from npubench.store.records import Failure
from npubench.store.store import Store

_FORMAT_1 = b'"format_version": 1,'
_UNCONVERTED, _WITH_NORM = ("as_is", "fp32"), "transformer_block"
_OUTDATED = Failure("failed", "Its rounds timed an earlier conversion.", transient=True)


def carry_over(
    store: Store,
    entry: Entry,
    recipe: str,
    *,
    session: Callable[[str], str],
    op_types: Callable[[], Collection[str]],
    sampling: Sampling,
    metering: Metering | None,
) -> None:
    """`session` makes a key of a recipe. `op_types` reads the user's file, which takes time."""
    cell, marked = entry.cell, keys.fingerprint(recipe, "Log")
    valid = functools.cache(lambda: _still_valid(cell, recipe, op_types()))
    wanted = {name for name in entry.timings if not (store.root / name).exists()}
    # The first release marked no recipe, so today's key may name a round of another model.
    if recipe not in _UNCONVERTED and (cell.workload.file or cell.workload.name == _WITH_NORM):
        for name in set(entry.timings) - wanted:
            if _FORMAT_1 in (store.root / name).read_bytes() and valid() != recipe:
                # That release's folders get their own copy of it first.
                upgrade_all(store.root.parent)
                store.write_later(name, kind_of(name)(failure=_OUTDATED))
                wanted.add(name)
    spellings = (recipe, *(keys.fingerprint(each, cell.scheme) for each in (recipe, marked)))
    for spelling in spellings if wanted else ():
        for timing in _timing_keys(cell, session(spelling), sampling):
            names = [f"rounds/{timing}-{number + 1}.json" for number in range(len(entry.rounds))]
            if metering and entry.energy:
                names.append(f"energy/{keys.energy(timing, metering)}.json")
            for old, new in zip(names, entry.timings, strict=True):
                record = store.recall(old, kind_of(old)) if new in wanted else None
                if record and spelling == valid():
                    store.write_later(new, record)
                    wanted.remove(new)


def _still_valid(cell: Cell, recipe: str, op_types: Collection[str]) -> str:
    """The spelling of the recipe whose rounds timed the model that is built today.

    A release marked a recipe when it began to convert such a model in another way.
    """
    converts = recipe not in _UNCONVERTED
    if converts and {"Softmax", "Log"} <= set(op_types):
        # That Log was once taken for a mask, and left out.
        recipe = keys.fingerprint(recipe, "Log")
    # A softmax was once flattened, with its mask as it was, and a norm's gain had other types.
    affected = any(re.search("Softmax|Normalization|ReduceMean", name) for name in op_types)
    generated = cell.workload.name == _WITH_NORM and recipe == "a16w16"
    marked = generated or (affected and converts) or cell.definition
    return keys.fingerprint(recipe, cell.scheme) if marked else recipe


def _timing_keys(cell: Cell, session: str, how: Sampling) -> Iterator[str]:
    """Timing protocol 1 had only three settings, with fixed values where a study gave none."""
    only_those = replace(how, warmup=None, iterations=None, seconds=None) == Sampling()
    if cell.scenario == BACK_TO_BACK and only_those:
        settings = {
            "warmup": 2 if how.warmup is None else how.warmup,
            "iterations": how.iterations,
            "seconds": how.seconds or 0.25,
        }
        yield keys.fingerprint(1, session, cell.device.name, cell.mode, settings)
    # The name of a study's own scheme was in the recipe, and not in this key.
    yield keys.timing(session, replace(cell, definition=None), how)
