"""Text and tables in Markdown and LaTeX, where a name must never be read as markup."""

import re
import textwrap
import unicodedata

from npubench.report.blocks import Table
from npubench.report.plain import printable

_LATEX_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": "{`}",
    # A command before them would take these for its own arguments.
    "[": "{[}",
    "*": "{*}",
    "…": r"\ldots{}",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}
# The accents that pdfLaTeX's default fonts have.
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308"
_ROW_END = r" \tabularnewline"
_ROWS_PER_PAGE, _LONG_TEXT, _NARROWEST = 36, 26, 14
# The letters of each size that fit across an article's page.
_SIZES = {r"\small": 74, r"\scriptsize": 90, r"\tiny": 106}


def markdown_text(text: str) -> str:
    """An underscore inside a word, as in `u8_io`, marks nothing up."""
    flat = " ".join(printable(text).split())
    escaped = re.sub(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", flat)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def markdown_table(table: Table) -> str:
    if not table.rows:
        return "This study has nothing for this table.\n"
    rule = ["--:" if column.numeric else "---" for column in table.columns]
    rows = [[column.title for column in table.columns], *table.rows]
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in rows]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]]) + "\n"


def latex_text(text: str) -> str:
    def letter(char: str) -> str:
        base, *marks = list(unicodedata.normalize("NFD", char))
        known = char.isascii() or (
            char < "\u0100" and base.isalpha() and marks and marks[0] in _ACCENTS
        )
        return _LATEX_WORDS.get(char) or (char if known else f"{{[}}U+{ord(char):04X}]")

    # Two hyphens would make a dash.
    return re.sub("-(?=-)", "-{}", "".join(map(letter, " ".join(printable(text).split()))))


def latex_table(table: Table, name: str) -> str:
    """Floats that need no package, though they look better with booktabs."""
    if not table.rows:
        return "% This study has nothing for this table.\n"
    size, widths, spec = _layout(table)
    # A title's words go one above another, so that the numbers set a column's width.
    header = " & ".join(
        rf"\shortstack[{'r' if column.numeric else 'l'}]{{{_stacked(column.title, width)}}}"
        for column, width in zip(table.columns, widths, strict=True)
    )
    pages: list[list[str]] = [[]]
    used = 0
    for row in table.rows:
        cells = list(zip(row, widths, spec, strict=True))
        height = max(
            len(textwrap.wrap(ascii(cell), width - 2)) if "{" in kind else 1
            for cell, width, kind in cells
        )
        if pages[-1] and used + height > _ROWS_PER_PAGE:
            pages, used = [*pages, []], 0
        texts = (
            (r"\raggedright " if kind.startswith("p") else "") + _breakable(latex_text(cell))
            for cell, _, kind in cells
        )
        pages[-1].append(" & ".join(texts) + _ROW_END)
        used += height
    floats = [
        "\n".join(
            [
                r"\begin{table}[htbp]",
                *(
                    rf"\providecommand{{\{rule}rule}}{{\hline}}"
                    for rule in ("top", "mid", "bottom")
                ),
                rf"\centering{size}\setlength{{\tabcolsep}}{{3pt}}",
                rf"\caption{{{latex_text(table.title)}{' (continued)' if number else ''}}}",
                *([] if number else [rf"\label{{tab:{name}}}"]),
                rf"\smallskip\begin{{tabular}}{{{''.join(spec)}}}",
                *(r"\toprule", header + _ROW_END, r"\midrule", *rows, r"\bottomrule"),
                *(r"\end{tabular}", r"\end{table}"),
            ]
        )
        for number, rows in enumerate(pages)
    ]
    return "\n\\clearpage\n".join(floats) + "\n"


def _layout(table: Table) -> tuple[str, list[int], list[str]]:
    """The font size, and each column's letters and LaTeX type. Long texts share what is left."""
    widths = [
        max(*map(len, column.title.split()), *(len(row[i]) for row in table.rows))
        for i, column in enumerate(table.columns)
    ]
    long = sum(width > _LONG_TEXT for width in widths)
    fixed = sum(width for width in widths if width <= _LONG_TEXT) + len(widths)
    size = next((s for s, most in _SIZES.items() if fixed + long * _LONG_TEXT <= most), r"\tiny")
    share = max((_SIZES[size] - fixed) // max(long, 1), _NARROWEST)
    wrapping = rf"p{{{share / _SIZES[size]:.2f}\linewidth}}"
    spec = [
        wrapping if width > _LONG_TEXT else "r" if column.numeric else "l"
        for column, width in zip(table.columns, widths, strict=True)
    ]
    return size, [share if width > _LONG_TEXT else width for width in widths], spec


def _stacked(title: str, width: int) -> str:
    return r"\\".join(rf"\strut {latex_text(line)}" for line in textwrap.wrap(title, width))


def _breakable(text: str) -> str:
    """A long name from a model has no space to break at."""
    return re.sub(
        r"\S{27,}", lambda word: re.sub(r"(?<=[/.:])|(?<=\\_)", r"\\allowbreak{}", word[0]), text
    )
