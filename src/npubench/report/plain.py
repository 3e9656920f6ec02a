"""Plain ASCII text for a terminal, a pipe or a bug report."""

import re
import textwrap
from collections.abc import Container, Iterable, Sequence

from tabulate import tabulate

from npubench.analysis.wording.catalog import with_cost
from npubench.finding import Finding

_WIDTH, _CELL_WIDTH = 100, 70


def grid(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    right: Container[int] = (),
    most: int = _CELL_WIDTH,
) -> str:
    body = [["\n".join(textwrap.wrap(printable(cell), most)) for cell in row] for row in rows]
    aligns = ["right" if index in right else "left" for index in range(len(header))]
    return tabulate(body, header, colalign=aligns if body else None, disable_numparse=True)


def paragraphs(texts: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    # A command in backticks stays on one line, to be copied. `printable` leaves no NUL of its own.
    whole = (re.sub("`.*?`", lambda m: m[0].replace(" ", "\0"), printable(t)) for t in texts)
    return "\n".join(map(wrapper.fill, whole)).replace("\0", " ")


def ranked(findings: Iterable[Finding]) -> str:
    return paragraphs(f"{rank}. {with_cost(finding)}" for rank, finding in enumerate(findings, 1))


def printable(text: str) -> str:
    """A name from a model must not be able to send the terminal escape codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
