"""A ladder: one cell, changed one step at a time. Each step becomes a sweep of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npubench.config.document import Key
from npubench.config.schema import Sweep


@dataclass(frozen=True)
class Located:
    sweep: Sweep
    # Where the study file says it.
    key: Key
    # Set for a ladder's step.
    label: str | None = None


def unrolled(sweeps: Sequence[Sweep], *, predict_only: bool = False) -> Iterator[Located]:
    """`predict_only` is the study's, which holds for each of its sweeps of language models."""
    for index, sweep in enumerate(sweeps):
        if predict_only and sweep.llm:
            sweep = sweep.model_copy(update={"predict_only": True})
        if sweep.ladder is None:
            yield Located(sweep, ("sweeps", index))
        for number, step in enumerate(sweep.ladder or ()):
            changes = {
                "params": sweep.params | {name: [value] for name, value in step.params.items()},
                "options": sweep.options | {name: [value] for name, value in step.options.items()},
                "schemes": [step.scheme] if step.scheme else sweep.schemes,
                "rewrites": [step.rewrites] if step.rewrites else sweep.rewrites,
                "modes": [step.mode] if step.mode else sweep.modes,
            }
            sweep = sweep.model_copy(update=changes)
            yield Located(sweep, ("sweeps", index, "ladder", number), step.label)
