"""`llm --ship`: hand over a language model's best set-up, as a folder for onnxruntime-genai."""

import importlib.util
from dataclasses import replace
from pathlib import Path

from npubench.analysis.names import chip_title
from npubench.analysis.status import status_of
from npubench.backends.catalog import BACKENDS
from npubench.commands.studies import Study, planned
from npubench.console import say
from npubench.errors import InputError
from npubench.execution.launcher import Launcher
from npubench.hardware import machine
from npubench.models.decoder import sizes
from npubench.models.schemes.catalog import summary_of
from npubench.specs import Cell
from npubench.store import outputs
from npubench.store.index import study_of
from npubench.store.results import Result
from npubench.worker.jobs import SHIP, ShipJob, Shipped
from npubench.workflow import steps
from npubench.workflow.context import check_job

_GENAI = "onnxruntime-genai"
_README = """\
# {name} for the NPU of the {chip}

    pip install -r requirements.txt
    python chat.py

It is {scheme} ({summary}), with a context of {context:,} tokens.

- It chose the float model's next token {kept:.1%} of the time ({evidence}, on {tokens:,} tokens).
- {verified}
- The graphs are compiled for that chip and those versions. They can't fall back to the CPU.
- The model's own licence applies to its weights.

## In your own program

`chat.py` shows how: register the plugin, and give this folder to `onnxruntime_genai.Model`.

- An answer ends when the context is full. A prompt that doesn't fit raises an error.
- Leave `max_length` as it is: it counts a prompt's padding, and so is far above the context.
  To limit an answer, stop your loop.
- You may append the next turn to a generator whose answer has ended. If you cut an answer short,
  make a new one: genai would leave out that answer's last token.
- One sequence runs at a time, and `rewind_to` is not supported.
"""


def require_possible(study: Study, launcher: Launcher, folder: Path) -> None:
    """Raises InputError, before the study has taken any time."""
    _require_free(folder)
    if importlib.util.find_spec("onnxruntime_genai") is None:
        raise InputError(
            f"--ship tries the folder with {_GENAI}. Run "
            '`pip install -c envs/pins.txt -e ".[genai]"` in the npubench checkout.'
        )
    entries = [e for e in planned(study, launcher).plan.cells if _can_ship(e.cell)]
    if not entries:
        names = [name for name, b in BACKENDS.items() if b.shipping and b.shipping.genai_stages]
        raise InputError(f"--ship needs an NPU to compile for. Add --device {' or '.join(names)}.")
    if len({(entry.cell.workload.digest, entry.cell.device.name) for entry in entries}) > 1:
        raise InputError("--ship makes one folder. Give one model, context, chunk and NPU.")
    if entries[0].compile_only or entries[0].predict_only:
        raise InputError("--ship hands over only a model whose answers were checked. Let it run.")
    if (spec := entries[0].cell.workload).tokenizer is None:
        raise InputError(
            f"--ship needs the whole of {spec.name}, with its trained weights and its tokenizer."
            + (" This machine's memory holds only a part." if sizes.is_partial(spec) else "")
        )


def ship(study: Study, launcher: Launcher, folder: Path) -> int:
    """The study has run. Returns the exit status."""
    context = planned(study, launcher)
    plan, store = context.plan, context.store
    stored = study_of(plan.stored_index(store), store.read)
    good = [
        (entry, result)
        for entry, result in zip(plan.cells, stored.results, strict=True)
        if _can_ship(entry.cell) and status_of(result, stored.gate) == "ok"
    ]
    if not good:
        say("Nothing is shipped, since no set-up ran wholly on the NPU and passed the gate.")
        return 1
    # Memory decides which models a laptop holds, and how fast a large one generates.
    entry, result = min(good, key=lambda pair: pair[1].model.least_bytes or 0)
    say(f"Shipping {entry.cell.scheme}. On an emulator, that takes minutes.")
    with outputs.draft_in(folder.absolute().parent) as draft, steps.stopping_on_trouble(launcher):
        job = ShipJob(
            checked=check_job(plan, store, entry),
            spec=entry.cell.workload,
            mode=entry.cell.mode,
            folder=draft,
        )
        task = replace(
            context.task(SHIP, job), hear=lambda words: say(f"  {words}") if words else None
        )
        shipped, log = launcher.run(task, Shipped)
        if shipped.failure:
            (log_file := store.root / "logs" / plan.name / "ship.log").write_bytes(log.encode())
            say(f"Nothing is shipped. {shipped.failure.reason} Log: {log_file.as_posix()}")
            return 1
        packages = (_GENAI, *BACKENDS[entry.cell.device.target.backend].packages)
        pins = "".join(f"{name}=={machine.version(name)}\n" for name in packages)
        (draft / "requirements.txt").write_bytes(pins.encode())
        (draft / "README.md").write_bytes(_readme(result, shipped).encode())
        _require_free(folder)
        folder.mkdir(exist_ok=True)
        outputs.publish(draft, folder)
    for message, answer in shipped.answers.items():
        say(f"  {message} {answer!r}")
    say(f"{_verified(shipped)}\nTo chat: python {(folder / 'chat.py').as_posix()}")
    return 0


def _can_ship(cell: Cell) -> bool:
    shipping = BACKENDS[cell.device.target.backend].shipping
    return bool(shipping and shipping.genai_stages)


def _require_free(folder: Path) -> None:
    """An earlier shipment may be replaced. What a user changed in it is then kept beside it."""
    is_ours = (folder / outputs.WRITTEN / "chat.py.json").exists()
    if folder.exists() and not is_ours and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder.as_posix()} is in use. Give --ship a new or an empty folder.")


def _verified(shipped: Shipped) -> str:
    place = "the emulator, and not on a real NPU" if shipped.emulated else "the NPU"
    return (
        f"In a chat of two turns, {_GENAI} gave the same {shipped.tokens} tokens as npubench's own "
        f"loop. That was on {place}."
    )


def _readme(result: Result, shipped: Shipped) -> str:
    cell, accuracy = result.cell, result.check.accuracy
    assert accuracy
    chip = cell.device.target.chip
    return _README.format(
        name=cell.workload.name,
        chip=chip_title(chip) if chip else machine.processor(),
        scheme=cell.scheme,
        summary=summary_of(cell),
        context=sizes.window_of(cell.workload).context,
        kept=accuracy.value("top1_agreement"),
        tokens=accuracy.tokens,
        evidence=result.check.evidence,
        verified=_verified(shipped),
    )
