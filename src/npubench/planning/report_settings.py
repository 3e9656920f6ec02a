"""Check a study's `report` section while planning, so that a mistake shows before the run."""

from collections.abc import Iterable

from npubench.analysis import columns
from npubench.config.document import Document
from npubench.config.schema import FigureEntry, Report
from npubench.errors import InputError, choose, unknown

THEMES = ("whitegrid", "white", "ticks", "darkgrid")
FORMATS = ("png", "svg", "pdf")


def validate(report: Report, parameters: Iterable[str], document: Document) -> Report:
    """The settings with each name in its standard spelling. Raises InputError."""
    with document.at("report", "theme"):
        theme = choose("theme", report.theme, THEMES)
    with document.at("report", "formats"):
        formats = [choose("format", name.lstrip("."), FORMATS) for name in report.formats]
    with document.at("report", "font"):
        font = _font(report.font) if report.font != Report().font else report.font
    names = list(dict.fromkeys(map(columns.parameter_column, parameters)))
    figures = []
    for index, figure in enumerate(report.figures or ()):
        with document.at("report", "figures", index):
            figures.append(_figure(figure, names))
    changes = {"theme": theme, "formats": formats, "font": font, "figures": figures or None}
    return report.model_copy(update=changes)


def _font(name: str) -> str:
    # Imported here, so that a study which names no font doesn't wait for it.
    from matplotlib import font_manager

    fonts = sorted({font.name for font in font_manager.fontManager.ttflist})
    return choose("font", name, ["serif", "sans-serif", "monospace", *fonts])


def _figure(figure: FigureEntry, parameters: list[str]) -> FigureEntry:
    known = ["workload", *parameters, *columns.AFTER_PARAMETERS]

    def column(name: str) -> str:
        return name if name in known else choose("column", name, known)

    numbers = [name for name in columns.AFTER_PARAMETERS if columns.COLUMNS[name].numeric]
    if (y := column(figure.y)) not in numbers:
        raise InputError(f"y must hold numbers, so this is an {unknown('column', y, numbers)}")
    changes = {
        "x": column(figure.x),
        "y": y,
        "hue": figure.hue and column(figure.hue),
        "facets": figure.facets and list(dict.fromkeys(map(column, figure.facets))),
        "filter": {column(name): values for name, values in figure.filter.items()},
    }
    return figure.model_copy(update=changes)
