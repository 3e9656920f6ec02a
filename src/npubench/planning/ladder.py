"""A ladder: one cell, changed one step at a time. Each step becomes a sweep of its own."""

from collections.abc import Iterator

from npubench.config.document import Key
from npubench.config.schema import Config, Sweep


def unrolled(config: Config) -> Iterator[tuple[Sweep, Key, str | None]]:
    """Each sweep, with where the study file says it, and its label if it is a ladder's step."""
    for index, sweep in enumerate(config.sweeps):
        # The study's own switches hold for each sweep that may have them.
        for key in ("compile_only", "predict_only"):
            if getattr(config, key) and key not in sweep.kind.refused_keys:
                sweep = sweep.model_copy(update={key: True})
        if sweep.ladder is None:
            yield sweep, ("sweeps", index), None
        for number, step in enumerate(sweep.ladder or ()):
            changes = {
                "params": sweep.params | {name: [value] for name, value in step.params.items()},
                "options": sweep.options | {name: [value] for name, value in step.options.items()},
                "schemes": [step.scheme] if step.scheme else sweep.schemes,
                "rewrites": [step.rewrites] if step.rewrites else sweep.rewrites,
                "modes": [step.mode] if step.mode else sweep.modes,
            }
            sweep = sweep.model_copy(update=changes)
            yield sweep, ("sweeps", index, "ladder", number), step.label
