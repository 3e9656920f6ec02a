"""The models that a search has built. A loser's files are deleted, and its records are kept."""

import shutil
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.commands.tune.space import Candidate
from npubench.planning.plan import Why
from npubench.store import keys
from npubench.store.index import Entry
from npubench.store.records import Model
from npubench.store.store import Store
from npubench.workflow.context import Context


@dataclass(frozen=True)
class _Item:
    candidate: Candidate
    held_out: bool
    # The name of its model's record, and the folder that it shares with builds in other schemes.
    model: str
    shared: Path


class Stock:
    def __init__(self) -> None:
        self._items: list[_Item] = []
        # What a stopped search left behind may have been chosen for another gate.
        self._id = uuid.uuid4().hex[:8]
        # Another study may have built a model, and will want to find it again.
        self._built: set[str] = set()

    def adopt(
        self, context: Context, entries: Mapping[Candidate, Entry], *, with_files: bool | None
    ) -> Context:
        """The context, with what its builds can reuse. It notes the models that they will make.

        `with_files` says whether to build discarded models again. None does if a step reads them.
        """
        store, todo = context.store, dict(context.plan.todo)
        shared, same_models = dict[str, Path](), dict[str, str]()
        for candidate, entry in ((c, entry) for c, entry in entries.items() if entry.untimed):
            record = store.recall(entry.model, Model)
            if record and record.discarded and with_files:
                todo[entry.model] = Why.DISCARDED
            elif with_files is False and todo.get(entry.model) is Why.DISCARDED:
                del todo[entry.model]
            key = keys.fingerprint(entry.workload, entry.cell.workload.rewrites)
            shared[entry.model] = (store.scratch / f"shared-{self._id}" / key).absolute()
            for other in (i for i in self._items if i.candidate == candidate and entry.held_out):
                if not other.held_out and other.model not in todo and _is_whole(store, other.model):
                    same_models[entry.model] = other.model
            self._items.append(_Item(candidate, entry.held_out, entry.model, shared[entry.model]))
        self._built |= todo.keys() & shared.keys()
        plan = replace(context.plan, todo=todo)
        return replace(context, plan=plan, shared=shared, same_models=same_models)

    def keep_only(self, candidates: Collection[Candidate], *, final: bool = False) -> None:
        """With `final`, no more will be built, so only the models that were last tested stay."""
        store = Store()
        store.lock()
        kept = [item for item in self._items if item.candidate in candidates]
        if final:
            kept = [item for item in kept if item.held_out] or kept
        in_use = set() if final else {item.shared for item in kept}
        for folder in {item.shared for item in self._items} - in_use:
            shutil.rmtree(folder, ignore_errors=True)
        for name in self._built - {item.model for item in kept}:
            _discard(store, name)


def _is_whole(store: Store, name: str) -> bool:
    record = store.recall(name, Model)
    return bool(record and record.converted and not record.failure and not record.discarded)


def _discard(store: Store, name: str) -> None:
    path, record = store.root / name, store.recall(name, Model)
    if record is None or record.discarded or not (record.converted or record.failure):
        return
    # The record first, so that no run takes a half-emptied folder for a whole one.
    if not record.failure:
        store.write(name, replace(record, discarded=True))
    for file in (file for file in path.parent.iterdir() if file != path and file.is_file()):
        file.unlink()
