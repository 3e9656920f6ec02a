"""Draw every figure that the study has data for."""

import functools
import itertools
import json
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from npubench.analysis.view import View
from npubench.report.csv_files import write_csv
from npubench.report.figures import (
    error,
    frontier,
    imported_time,
    ladder,
    llm,
    operators,
    own,
    parts,
    predictions,
    ranking,
    releases,
    roofline,
    scenarios,
    shares,
    speed,
    status,
    style,
    timeline,
    verdicts,
    winner,
)
from npubench.report.figures.style import Drawn
from npubench.store.results import Study

Draw = Callable[[View], Drawn | None]

FIGURES: dict[str, Draw] = {
    "winner": winner.winner,
    "verdicts": verdicts.verdicts,
    "llm": llm.llm,
    "latency": lambda view: ranking.ranking(view) or speed.latency(view),
    "chips": predictions.chips,
    "predictions": predictions.predictions,
    "frontier": frontier.frontier,
    "error": error.error,
    "placement": shares.placement,
    "time": shares.time,
    "timeline": timeline.timeline,
    "parts": parts.parts,
    "traffic": shares.traffic,
    "modes": verdicts.modes,
    "scenarios": scenarios.scenarios,
    "sustained": scenarios.sustained,
    "ladder": ladder.ladder,
    "imported_time": imported_time.imported_time,
    "releases": releases.releases,
    "roofline": roofline.roofline,
    "status": status.status,
}
# Without dates and versions, so that the same records give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def draw_figures(study: Study, folder: Path) -> None:
    view, report, figures = View(study), study.config["report"], folder / "figures"
    figures.mkdir(exist_ok=True)
    style.use_theme(report)
    # A name in a script that the font lacks is drawn as boxes; the tables have it whole.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    # The pages need a format that a browser shows.
    formats = dict.fromkeys(
        ["png", "pdf"] if set(report["formats"]) == {"pdf"} else report["formats"]
    )
    shown = "png" if "png" in formats else "svg"
    if "pdf" in formats:
        _embed_fonts_without_layout_tables()
    captions = []
    for name, kind, draw in _wanted(view):
        if (drawn := draw(view)) is None:
            continue
        style.lay_out(drawn.figure, report["dpi"])
        for suffix in formats:
            path = figures / f"{name}.{suffix}"
            drawn.figure.savefig(path, dpi=report["dpi"], metadata=_METADATA[suffix])
        write_csv(drawn.data, figures / f"{name}.csv")
        caption = f"{drawn.title}.\n{drawn.caption}\n"
        (figures / f"{name}.txt").write_text(caption, encoding="utf-8", newline="\n")
        words = {"name": name, "title": drawn.title, "caption": drawn.caption}
        captions.append(words | {"kind": kind, "file": f"{name}.{shown}"})
    text = json.dumps(captions, indent=2, ensure_ascii=False)
    (figures / "captions.json").write_text(text + "\n", encoding="utf-8", newline="\n")


@functools.cache
def _embed_fonts_without_layout_tables() -> None:
    """A PDF places each glyph itself, so it needs none of these tables, which are slow to cut."""
    from fontTools import subset  # type: ignore[import-untyped]

    def load_font(*arguments: Any, load: Any = subset.load_font, **options: Any) -> Any:
        font = load(*arguments, **options)
        for table in {"GDEF", "GPOS", "GSUB", "MATH", "kern"}.intersection(font.keys()):
            del font[table]
        return font

    # Matplotlib has no setting for this, and fontTools reads even the tables that it is to drop.
    subset.load_font = load_font


def _wanted(view: View) -> Iterator[tuple[str, str, Draw]]:
    """Each figure's file name, its kind, and what draws it."""
    taken = {*FIGURES, "captions"}

    def free(words: str) -> str:
        stem = "_".join(re.findall("[a-z0-9]+", words.lower()))[:40] or "figure"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        return name

    if view.is_about_operators:
        yield free("operators"), "operators", operators.operators
    else:
        for rank, sweep in enumerate(view.sweeps):
            name = free(f"throughput {sweep.name if rank else ''}")
            yield name, "throughput", functools.partial(speed.throughput, sweep=sweep)
        yield from ((name, name, draw) for name, draw in FIGURES.items())
    for asked in view.study.config["report"].get("figures", ()):
        name = free(asked.get("name") or f"{asked['y']} by {asked['x']}")
        yield name, "own", functools.partial(own.own, asked=asked)
