"""The steps of workflow/calibration/Snakefile, as `python -m calibration BACKEND STEP ...`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import typer

from calibration import compiling, decoders, fitting, networks, validation
from calibration.compiled_twin import Twin
from calibration.cross_checks import psnr
from calibration.vendors import VENDORS
from npubench.analysis import published
from npubench.analysis.fit import Fit
from npubench.analysis.llm.published import PublishedRates
from npubench.analysis.published import Published
from npubench.analysis.wording import catalog as wording
from npubench.store.store import adapter

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_TWIN_COLUMNS = (
    *("network", "family", "kind", "precision", "computed_in", "compiler", "ms", "macs"),
    *("io_bytes", "depth", "batch", "attention", "uncosted_kernels", "uncosted_products"),
    *("uncosted_in", "withheld"),
)


@app.callback()
def for_backend(context: typer.Context, backend: str) -> None:
    context.obj = VENDORS[backend]


@app.command()
def twin(listed: Path, network: str, folder: Path) -> None:
    networks.write_twin(networks.read(listed)[network], folder)


@app.command()
def quantize(
    context: typer.Context, listed: Path, source: Path, network: str, precision: str, folder: Path
) -> None:
    rules = context.obj.vendor.rules
    networks.write_model(networks.read(listed)[network], source, precision, folder, rules)


@app.command("compile")
def compile_twin(
    context: typer.Context, listed: Path, source: Path, network: str, precision: str, table: Path
) -> None:
    model, own = source / networks.MODEL_FILE, networks.read(listed)[network]
    write_twins([compiling.compiled(context.obj, network, own, precision, model)], table)


@app.command()
def gather(table: Path, parts: list[Path]) -> None:
    write_twins([one for part in parts for one in published.read(part, Twin)], table)


@app.command()
def fit(context: typer.Context, twins: Path, measured: Path, coefficients: Path) -> None:
    found = fitting.fitted(context.obj, _cases(twins, measured))
    coefficients.write_bytes(adapter(Fit).dump_json(found, indent=2) + b"\n")


@app.command()
def validate(context: typer.Context, twins: Path, measured: Path, table: Path, page: Path) -> None:
    vendor, cases = context.obj, _cases(twins, measured)
    rows = validation.frame(fitting.left_out(vendor, cases))
    rows.to_csv(table, index=False, lineterminator="\n", float_format="%.5g")
    text = validation.page_of(vendor, cases, rows)
    page.write_text(text, encoding="utf-8", newline="\n")


@app.command("psnr")
def emulate(data: Path, table: Path) -> None:
    rows = pd.DataFrame(asdict(psnr.emulated(name, data)) for name in psnr.listed())
    rows.to_csv(table, index=False, lineterminator="\n")


@app.command()
def llm(measured: Path, coefficients: Path) -> None:
    rows = published.read(measured, PublishedRates)
    found = decoders.fitted(rows)
    coefficients.write_bytes(adapter(type(found)).dump_json(found, indent=2) + b"\n")


@app.command()
def plot(context: typer.Context, table: Path, picture: Path) -> None:
    from calibration.figure import draw

    draw(context.obj, pd.read_csv(table), picture)


def write_twins(twins: Sequence[Twin], path: Path) -> None:
    rows = pd.DataFrame(map(asdict, twins), columns=_TWIN_COLUMNS, dtype=object)
    rows["withheld"] = [wording.in_full(twin.withheld) for twin in twins]
    rows.to_csv(path, index=False, lineterminator="\n")


def _cases(twins: Path, measured: Path) -> list[fitting.Case]:
    return fitting.cases_of(published.read(twins, Twin), published.read(measured, Published))


if __name__ == "__main__":
    app()
