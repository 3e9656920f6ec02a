"""What a column is: its type, its unit, and how a table or an axis shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npubench.analysis import words


@dataclass(frozen=True)
class Quantity:
    """A column's pandas type, its unit in a CSV file, and how a table shows one value."""

    dtype: str
    unit: str = ""
    format: Callable[[Any], str] = words.number
    # The unit on a figure's axis, if that is another, and how many of `unit` make one.
    axis_unit: tuple[str, float] | None = None


TEXT = Quantity("object", format=words.text)
FLAG = Quantity("object", format=lambda value: "yes" if value else "no")
COUNT = Quantity("Int64", format=words.text)
BYTES = Quantity("Int64", "bytes", lambda size: words.number(size / 1e6), ("MB", 1e6))
REAL = Quantity("float64")
MS = Quantity("float64", "ms")
ESTIMATE = Quantity("float64", "ms", words.estimate)
PREDICTION = Quantity("float64", "ms", words.predicted)
QUOTED_MS = Quantity("float64", "ms", lambda ms: "" if words.missing(ms) else f"{ms:.6g}")
GOPS = Quantity("float64", "GOPS")
PERCENT = Quantity("float64", "%", lambda share: words.number(share, 2))
SHARE = Quantity("float64", "%", words.decibels)
DECIBELS = Quantity("float64", "dB", words.decibels)
NEAR_ONE = Quantity("float64", format=words.fraction)
SCORE = Quantity("float64", format=lambda score: words.number(score, 4))
JOULES = Quantity("float64", "J")
WATTS = Quantity("float64", "W")
NATS = Quantity("float64", "nats", lambda nats: words.number(nats, 2))
TOKENS_PER_S = Quantity("float64", "tokens/s")


@dataclass(frozen=True)
class Column:
    name: str
    quantity: Quantity
    # Empty for a column that only the CSV files have.
    title: str
    meaning: str
    # For text that depends on more of the row than this column.
    row_format: Callable[[Any], str] | None = None
    # True for a number that is not this study's measurement even in the row of a real chip.
    planned: bool = False
    # What a figure calls it, without the unit. By default its title.
    noun: str = ""

    @property
    def numeric(self) -> bool:
        return self.quantity.dtype != "object"

    @property
    def subject(self) -> str:
        return self.noun or self.title or self.name.replace("_", " ").capitalize()

    @property
    def axis(self) -> tuple[str, float]:
        """An axis label, and what to divide the values by."""
        unit, size = self.quantity.axis_unit or (self.quantity.unit, 1)
        return f"{self.subject}, {unit}" if unit else self.subject, size

    def cell(self, row: Any) -> str:
        if self.row_format:
            return self.row_format(row)
        return self.quantity.format(getattr(row, self.name))
