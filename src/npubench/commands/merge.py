"""One study from several machines' archives."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from npubench.errors import InputError, choose
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.specs import WorkloadSpec
from npubench.store import outputs
from npubench.store.migrations.folders import upgrade
from npubench.store.records import Ceiling
from npubench.store.results import Result, Study


def merged(archives: Mapping[str, Study], name: str, baseline: str | None) -> Study:
    """Each device goes by its archive's name and its own. The first archive's settings hold."""
    first = next(iter(archives.values()))
    digests: dict[str, set[str]] = defaultdict(set)
    for spec in (result.cell.workload for study in archives.values() for result in study.results):
        digests[_settings(spec)] |= {spec.digest} - {""}

    def device_name(source: str, device: str) -> str:
        return f"{source} {device}" if len(archives) > 1 else device

    results: list[Result] = []
    ladder: list[tuple[str, int]] = []
    ladder_only: set[int] = set()
    ceilings: dict[tuple[str, str | None], Ceiling] = {}
    for source, study in archives.items():
        offset = len(results)
        for result in study.results:
            cell, workload = result.cell, result.cell.workload
            device = replace(
                cell.device,
                name=device_name(source, cell.device.name),
                family=device_name(source, cell.device.family),
            )
            # Two machines' `model.onnx` may be different models, and those must not be compared.
            if len(digests[_settings(workload)]) > 1:
                tag = workload.digest[:4] or source
                workload = replace(workload, name=f"{workload.name} ({tag})")
            results.append(replace(result, cell=replace(cell, device=device, workload=workload)))
        ceilings |= {(device_name(source, d), m): c for (d, m), c in study.ceilings.items()}
        ladder_only |= {offset + position for position in study.ladder_only}
        # One ladder is drawn: that of the first machine which has one.
        ladder = ladder or [(label, offset + position) for label, position in study.ladder]
    devices = dict.fromkeys(result.cell.device.name for result in results)
    bases = [device_name(next(iter(archives)), device) for device in first.baseline]
    versions: dict[str, dict[str, str | None]] = defaultdict(dict)
    for source, archive in archives.items():
        for package, version in archive.versions.items():
            versions[package][source] = version
    imported = {repr(item): item for a in archives.values() for item in a.imported}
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
    """Raises InputError, and then has written nothing."""
    if folder.exists() and not (folder / outputs.MERGED).exists():
        raise InputError(f"{folder} is there already, and is no merge. Choose another --name.")
    upgrade(folder)
    with outputs.draft_in(folder.parent) as draft:
        try:
            write_tables(study, draft)
            draw_figures(study, draft)
            write_pages(study, draft)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"an archive holds numbers that no run gives ({error!r}).") from error
        for path in outputs.in_the_way(draft, folder):
            raise InputError(
                f"{path.as_posix()} was changed since the last merge. Move it away, or choose "
                "another --name."
            )
        folder.mkdir(exist_ok=True)
        (folder / outputs.MERGED).touch()
        outputs.publish(draft, folder)


def _settings(spec: WorkloadSpec) -> str:
    """What a study says of a workload, whatever its file holds."""
    interface = sorted(spec.params.items()), spec.shapes, spec.types, spec.cuts
    return repr((spec.name, interface, spec.seed, spec.inputs, spec.calibration))


def _agreed(versions: Mapping[str, str | None]) -> str | None:
    if len(set(versions.values())) == 1:
        return next(iter(versions.values()))
    return ", ".join(f"{version or 'absent'} on {source}" for source, version in versions.items())
