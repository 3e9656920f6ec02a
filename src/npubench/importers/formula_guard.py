"""A spreadsheet runs a cell such as `=cmd()` as a formula, unless an apostrophe comes first.

Where a cell starts depends on the separators that the spreadsheet is set to, so the guard goes
wherever one could start. A text that has an apostrophe there gets a second one, so `unguarded`
always gives the text back.
"""

import re

# The separators within one value, whose commas a CSV writer will quote, and within a whole file.
IN_VALUE, IN_FILE = ";\t\r\n", ",;\t\r\n"


def guarded(text: str, separators: str) -> str:
    return re.sub(_before_formula(separators, guard=""), r"\g<0>'", text)


def unguarded(text: str, separators: str) -> str:
    if "'" not in text:
        return text
    return re.sub(_before_formula(separators, guard="'"), lambda match: match[0][:-1], text)


def _before_formula(separators: str, guard: str) -> str:
    """A pattern for a cell's start, with any quotes and spaces, which end with the guard.

    A sign after a space doesn't count: sentences have those, and spreadsheets take them for text.
    """
    formula = rf"""(?:^|(?<=[{separators}]))["' ]*{guard}(?=[=@]|(?<! )[+-])"""
    return rf"{formula}|^'*{guard}(?=[\t\r])"
