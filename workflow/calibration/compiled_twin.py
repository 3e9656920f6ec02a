"""A row of twins.csv."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator

from npubench.finding import Finding
from npubench.store.records import PredictorInputs


def _stated(text: object) -> object:
    return Finding.of("stated", detail=text) if isinstance(text, str) else text


@dataclass(frozen=True, kw_only=True)
class Twin(PredictorInputs):
    """A published network with random weights, as the compiler sees it."""

    network: str
    family: str
    kind: str
    precision: str
    computed_in: str | None = None
    withheld: Annotated[Finding | None, BeforeValidator(_stated)] = None
