"""A spreadsheet runs a cell such as `=cmd()` as a formula, unless an apostrophe comes first.

Where a cell starts depends on the separators that the spreadsheet is set to, so the guard goes
wherever one could start. A text that has an apostrophe there gets a second one, so `unguarded`
always gives the text back.
"""

import re

# The separators within one value, whose commas a CSV writer will quote, and within a whole file.
IN_VALUE, IN_FILE = ";\t\r\n", ",;\t\r\n"
# A sign after a space is left alone: sentences have those, and spreadsheets take them for text.
_FORMULA = r"(?=[=@]|(?<! )[+-])"


def guarded(text: str, separators: str) -> str:
    return re.sub(rf"{_start(separators)}{_FORMULA}|^(?=[\t\r])", r"\1'", text)


def unguarded(text: str, separators: str) -> str:
    if "'" not in text:
        return text
    return re.sub(rf"{_start(separators)}'{_FORMULA}|^'(?=[\t\r])", r"\1", text)


def _start(separators: str) -> str:
    """What may come before a cell's first letter. The guard goes inside any quotes."""
    return rf"""((?:^|(?<=[{separators}]))["' ]*)"""
