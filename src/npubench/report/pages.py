"""report.html, report.md, gallery.html, and the text that closes a run."""

import base64
import json
import re
from pathlib import Path
from typing import Any

import jinja2

from npubench.analysis.prose import scope
from npubench.analysis.view import View
from npubench.paths import RESULTS
from npubench.report import gallery, markup, operators, terminal
from npubench.report.blocks import Page, Picture
from npubench.report.explorer import every_cell
from npubench.report.sections import sections
from npubench.store.results import Study


def write_pages(study: Study, folder: Path, figures: Path | None = None) -> None:
    """The figures must be drawn already, by default in the same folder."""
    figures = figures or folder / "figures"
    view = View(study)
    captions = json.loads((figures / "captions.json").read_bytes())

    def embedded(file: str) -> str:
        image = base64.b64encode((figures / file).read_bytes()).decode()
        return f"data:{'image/png' if file.endswith('.png') else 'image/svg+xml'};base64,{image}"

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {
        "md": markup.markdown_text,
        "md_table": markup.markdown_table,
        "embedded": embedded,
        "kind": lambda block: type(block).__name__,
        "anchor": lambda title: "-".join(re.findall(r"\w+", title.lower())),
    }
    title, outline, closing = scope.title, sections, terminal.closing
    if view.is_about_operators:
        title, outline, closing = operators.title, operators.sections, operators.closing
    words: dict[str, Any] = {
        "title": study.config["report"].get("title") or title(view),
        "subtitle": f"The npubench study called {study.name}",
        "sections": outline(view, [Picture(**entry) for entry in captions]),
    }
    blocks = (block for own in words["sections"].values() for block in own)
    words["shows_page"] = any(isinstance(block, Page) for block in blocks)
    html = templates.get_template("report.html.j2")
    texts = {
        "report.html": html.render(words | every_cell(view)),
        "gallery.html": html.render(words | gallery.page(view)),
        "report.md": templates.get_template("report.md.j2").render(words),
        "summary.txt": closing(view, RESULTS / study.name),
        "operators.txt": terminal.operators(view),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
