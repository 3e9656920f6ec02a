"""Write the manual's two pages that come from the code: python docs/generate.py"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from npubench.analysis import columns
from npubench.analysis.columns import Column
from npubench.config.schema import Config, Section, section_in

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
    return {"keys.md": "\n\n".join(keys) + "\n", "columns.md": "\n\n".join(listed) + "\n"}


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
