"""One study from several machines' archives."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from npubench.commands.archive import Archive
from npubench.errors import InputError, choose
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store.records import Ceiling
from npubench.store.results import Result, Study

_MARK = ".merged"


def merged(archives: Mapping[str, Archive], name: str, baseline: str | None) -> Study:
    """Each device goes by its archive's name and its own. The first archive's settings hold."""
    first = next(iter(archives.values())).study
    workload_name = _workload_namer(archives)

    def device_name(source: str, device: str) -> str:
        return f"{source} {device}" if len(archives) > 1 else device

    results: list[Result] = []
    ladder: list[tuple[str, int]] = []
    ladder_only: set[int] = set()
    ceilings: dict[tuple[str, str | None], Ceiling] = {}
    for source, archive in archives.items():
        study, offset = archive.study, len(results)
        for listing, result in zip(archive.index.cells, study.results, strict=True):
            cell = result.cell
            device = replace(
                cell.device,
                name=device_name(source, cell.device.name),
                family=device_name(source, cell.device.family),
            )
            workload = replace(
                cell.workload, name=workload_name(source, result, listing.workload_digest)
            )
            results.append(replace(result, cell=replace(cell, device=device, workload=workload)))
        ceilings |= {(device_name(source, d), m): c for (d, m), c in study.ceilings.items()}
        ladder_only |= {offset + position for position in study.ladder_only}
        # One ladder is drawn: that of the first machine which has one.
        ladder = ladder or [(label, offset + position) for label, position in study.ladder]
    devices = dict.fromkeys(result.cell.device.name for result in results)
    bases = [device_name(next(iter(archives)), device) for device in first.baseline]
    versions: dict[str, dict[str, str | None]] = defaultdict(dict)
    for source, archive in archives.items():
        for package, version in archive.study.versions.items():
            versions[package][source] = version
    imported = {repr(item): item for a in archives.values() for item in a.study.imported}
    return replace(
        first,
        name=name,
        results=results,
        machine=first.machine if len(archives) == 1 else {},
        versions={package: _agreed(by_source) for package, by_source in versions.items()},
        ceilings=ceilings,
        ladder=ladder,
        ladder_only=frozenset(ladder_only),
        imported=list(imported.values()),
        baseline=[choose("device", baseline, devices)] if baseline else bases,
    )


def publish(study: Study, folder: Path) -> None:
    """Whole or not at all. Raises InputError."""
    if folder.exists() and not (folder / _MARK).exists():
        raise InputError(f"{folder} is there already, and is no merge. Choose another --name.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        try:
            write_tables(study, draft)
            draw_figures(study, draft)
            write_pages(study, draft, shown_as=folder)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"an archive holds figures that no run gives ({error!r}).") from error
        (draft / _MARK).touch()
        shutil.rmtree(folder, ignore_errors=True)
        draft.replace(folder)


def _workload_namer(archives: Mapping[str, Archive]) -> Callable[[str, Result, str], str]:
    """Two machines' `model.onnx` may be different models, and those must not be compared."""

    def identity(result: Result) -> str:
        spec = result.cell.workload
        return repr(
            (
                spec.name,
                sorted(spec.params.items()),
                spec.seed,
                spec.shapes,
                spec.types,
                spec.inputs,
                spec.calibration,
            )
        )

    digests: dict[str, set[str]] = defaultdict(set)
    for archive in archives.values():
        for listing, result in zip(archive.index.cells, archive.study.results, strict=True):
            digests[identity(result)] |= {listing.workload_digest} - {""}

    def name(source: str, result: Result, digest: str) -> str:
        own = result.cell.workload.name
        return f"{own} ({digest[:4] or source})" if len(digests[identity(result)]) > 1 else own

    return name


def _agreed(versions: Mapping[str, str | None]) -> str | None:
    if len(set(versions.values())) == 1:
        return next(iter(versions.values()))
    return ", ".join(f"{version or 'absent'} on {source}" for source, version in versions.items())
