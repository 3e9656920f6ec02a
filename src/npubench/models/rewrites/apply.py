"""Apply rewrites to a model's file."""

import pkgutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npubench.models.graph.editor import Editor
from npubench.models.graph.simplify import simplified
from npubench.models.rewrites.catalog import REWRITES
from npubench.models.runtime import Samples
from npubench.specs import Rules


@dataclass
class Rewritten:
    path: Path
    # The rewrites that found nothing to change.
    idle: list[str] = field(default_factory=list)
    # As in Editor.
    channels_last: set[str] = field(default_factory=set)
    continues: dict[str, int] = field(default_factory=dict)


def starting_form(source: Path, scratch: Path) -> Path:
    # That fusion puts two Reshapes around every linear layer, so `simplify` does it last.
    return simplified(source, scratch, ["MatMulAddFusion"])


def rewrite(
    start: Path,
    names: Sequence[str],
    samples: Samples,
    scratch: Path,
    rules: Rules,
    *,
    quantizes: bool = False,
) -> Rewritten:
    """`start` is a model in its `starting_form`. The result lies somewhere in `scratch`."""

    def edited(name: str, model: Path) -> Editor:
        editor = Editor(model, samples, rules, quantizes=quantizes)
        _apply(name, editor)
        return editor

    done = Rewritten(start)
    for name in names:
        if not (editor := edited(name, done.path)).changed:
            # An earlier one may have done its work, as `rescale_values` does with a Pow.
            if done.path == start or not edited(name, start).changed:
                done.idle.append(name)
            continue
        done.path = Path(tempfile.mkdtemp(dir=scratch)) / "rewritten.onnx"
        editor.save(done.path)
        done.channels_last |= editor.channels_last
        done.continues |= editor.continues
    return done


def changed_by(
    name: str, start: Path, rules: Rules, samples: Samples = lambda: iter(())
) -> set[str]:
    """The names of the nodes that a rewrite would replace or rewire. Nothing is saved."""
    editor = Editor(start, samples, rules)

    def wiring() -> dict[str, list[str | None]]:
        return {node.name or "": [x.name for x in node.inputs if x] for node in editor.graph}

    before = wiring()
    _apply(name, editor)
    editor.drop_unused()
    after = wiring()
    return {node for node in before if before[node] != after.get(node)}


def _apply(name: str, editor: Editor) -> None:
    function = pkgutil.resolve_name(f"npubench.models.rewrites.{REWRITES[name].function}")
    function(editor, **REWRITES[name].settings)
