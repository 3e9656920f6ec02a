"""The flags that describe a workload, which `bench` and `inspect` share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from npubench.backends.catalog import BACKENDS
from npubench.errors import InputError, choose, unknown
from npubench.workloads.catalog import WORKLOADS


def repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Dims = Annotated[
    list[str] | None,
    repeated("--dim", "NAME=N", "A symbolic dimension, or a workload's parameter."),
]
Shapes = Annotated[
    list[str] | None, repeated("--shape", "INPUT=1x3x224x224", "Replace an input's whole shape.")
]
Types = Annotated[
    list[str] | None, repeated("--type", "INPUT=TYPE", "Take an input in another element type.")
]


def listed(values: list[str] | None) -> list[str]:
    """A flag may be repeated, or hold several values with commas between them."""
    return [item.strip() for value in values or () for item in value.split(",")]


def pairs(flag: str, values: list[str] | None, separators: str = ",") -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for value in values or ():
        name, _, items = value.rpartition("=")
        if not name or not items:
            raise InputError(f"{flag} takes NAME=VALUE, not '{value}'.")
        found.setdefault(name, []).extend(re.split(f"[{separators}]", items))
    return found


def shapes_and_types(shapes: list[str] | None, types: list[str] | None) -> dict[str, Any]:
    return {
        "shapes": pairs("--shape", shapes, "x,"),
        "types": {name: values[-1] for name, values in pairs("--type", types).items()},
    }


def device(text: str) -> tuple[str, str | None]:
    """The backend and the chip in `qnn:8gen3`. `npu` is the default study's name for `qnn`."""
    backend, _, chip = text.partition(":")
    return choose("device", "qnn" if backend.lower() == "npu" else backend, BACKENDS), chip or None


def is_workload(model: str) -> bool:
    """Whether an argument names a generated workload. A file of that name comes first."""
    if Path(model).is_file() or not re.fullmatch(r"[\w-]+", model):
        return False
    if model.lower() not in WORKLOADS and not Path(model).is_dir():
        raise InputError(
            f"there is no such file, and it is an {unknown('workload', model, WORKLOADS)}"
        )
    return model.lower() in WORKLOADS
