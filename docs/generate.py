"""Write the manual's pages that come from the code: python docs/generate.py"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import typer
from pydantic.fields import FieldInfo

from npubench.analysis import columns
from npubench.analysis.columns import Column
from npubench.backends.catalog import BACKENDS
from npubench.cli.app import app
from npubench.config.schema import Config, Section, section_in
from npubench.models.rewrites.catalog import REWRITES
from npubench.models.schemes.catalog import SCHEMES, SUMMARIES
from npubench.models.tflite.operators.catalog import FORMS
from npubench.models.workloads.catalog import WORKLOADS
from npubench.paths import ready_studies
from npubench.report.tables import SHEETS

_MADE = "<!-- Written by docs/generate.py. To change it, edit {} and run that. -->"
_KEYS = """\
# Config keys

Every key that a study file may hold. [Study files](config.md) explains how they fit together.
Where a key takes a list, one value can stand for it."""
_COLUMNS = """\
# Columns

Every column of the CSV files under [a study's outputs](outputs.md). What is not known is empty,
never 0. New columns are added at the end of a table."""
_FIRST = """\
It has one row for each cell, and then one for each imported result. Its first columns are
`workload` and the workloads' parameters. A parameter with another column's name gets `param_`
in front."""


def pages() -> dict[str, str]:
    keys = [_MADE.format("config/schema.py"), _KEYS, *_sections(Config, "")]
    listed = [
        *(_MADE.format("analysis/columns.py"), _COLUMNS),
        *("## `summary.csv`", _FIRST, _columns(columns.SUMMARY)),
        *(
            "## The other tables",
            "They use the columns above, and these.",
            _columns(columns.OTHERS),
        ),
        *("## Language models", "In `llm.csv` and its relatives.", _columns(columns.LLM)),
    ]
    parts = {
        "keys.md": keys,
        "columns.md": listed,
        "commands.md": [_MADE.format("cli/"), "# Commands", *_commands()],
        "catalog.md": [_MADE.format("the code's own lists"), "# Catalog", *_catalog()],
    }
    return {name: "\n\n".join(own) + "\n" for name, own in parts.items()}


def _commands() -> Iterator[str]:
    for name, command in typer.main.get_group(app).commands.items():
        context = typer.Context(command, info_name=f"npubench {name}", terminal_width=100)
        yield f"## {name}\n\n```text\n{command.get_help(context)}\n```"


def _catalog() -> Iterator[str]:
    def about(study: Path) -> str:
        lines = study.read_text(encoding="utf-8").splitlines()
        return " ".join(line[2:] for line in itertools.takewhile(lambda t: t[:1] == "#", lines))

    def sizes(name: str) -> str:
        return ", ".join(f"`{key}` {value}" for key, value in WORKLOADS[name].defaults.items())

    vendors = {name: backend.vendor for name, backend in BACKENDS.items() if backend.vendor}
    words = {"case": "the best case", "mode": "the mode that was measured"}
    words |= {"publisher": "the vendor", "runtime": "the vendor's runtime"}
    tables = {
        "Ready studies": (
            ("Name", "What it runs"),
            ((name, about(path)) for name, path in ready_studies().items()),
        ),
        "Schemes": (
            ("Name", "Activations", "Weights", "What it is"),
            ((n, own.activations, own.weights, SUMMARIES[n]) for n, own in SCHEMES.items()),
        ),
        "Rewrites": (("Name", "What it gives"), ((n, own.summary) for n, own in REWRITES.items())),
        "Workloads": (
            ("Name", "What it is", "Parameters, with their defaults"),
            (
                (n, ": ".join(filter(None, (w.title, w.about))), sizes(n))
                for n, w in WORKLOADS.items()
            ),
        ),
        "Chips": (
            ("Name", "Backend", "Chip", "Peak"),
            (
                (name, f"`{backend}`", chip.title, chip.peak_source)
                for backend, vendor in vendors.items()
                for name, chip in vendor.chips.items()
            ),
        ),
        "Tables": (("Name", "Holds"), ((n, s.title.format_map(words)) for n, s in SHEETS.items())),
    }
    for title, (header, rows) in tables.items():
        yield f"## {title}\n\n" + _table(header, ((f"`{name}`", *rest) for name, *rest in rows))
    yield f"## Operators that convert to TFLite\n\n{', '.join(sorted(FORMS))}."


def _sections(section: type[Section], path: str) -> Iterator[str]:
    fields = section.model_fields
    inner = {name: found for name in fields if (found := section_in(fields[name].annotation))}

    def row(name: str, field: FieldInfo) -> tuple[str, str, str]:
        key = f"[`{name}`](#{path.replace('.', '')}{name})" if name in inner else f"`{name}`"
        default = "" if name in inner and not field.is_required() else _default(field)
        return key, default, field.description or ""

    yield f"## `{path.removesuffix('.')}`" if path else "## At the top level"
    yield _table(("Key", "Default", "Meaning"), (row(*pair) for pair in fields.items()))
    for name, found in inner.items():
        yield from _sections(found, f"{path}{name}.")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "*required*"
    values = field.default if isinstance(field.default, list) else [field.default]
    shown = (str(one).lower() if isinstance(one, bool) else str(one) for one in values)
    return "" if field.default in (None, {}) else ", ".join(shown)


def _columns(listed: Sequence[Column]) -> str:
    rows = ((f"`{one.name}`", one.quantity.unit, one.meaning) for one in listed)
    return _table(("Column", "Unit", "Meaning"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
