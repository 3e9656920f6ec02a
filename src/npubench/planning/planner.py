"""From a study file to its plan: the cells, and the names of their records in the store."""

import itertools
import math
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from npubench import privacy
from npubench.backends.catalog import BACKENDS
from npubench.config import limits, scenarios
from npubench.config.document import Document
from npubench.config.schema import Config, parse_config
from npubench.errors import choose
from npubench.execution.launcher import Launcher
from npubench.hardware import machine
from npubench.models.decoder.forms import can_be_fused
from npubench.models.schemes.catalog import AUTO, SCHEMES, settings
from npubench.paths import study_folder
from npubench.planning import aliases, ceilings, devices, report_settings, schemes
from npubench.planning.contents import Files
from npubench.planning.environments import Environments
from npubench.planning.imports import read_imports
from npubench.planning.ladder import Located, unrolled
from npubench.planning.plan import Plan
from npubench.planning.sweeps import Expanded, expand_sweeps
from npubench.planning.user_function import FileNames, file_names, read_function
from npubench.specs import HERE, Cell, Device, UserFunction, WorkloadSpec
from npubench.store import keys, migrations
from npubench.store.index import Entry
from npubench.store.results import Imported
from npubench.store.store import Store

_BUILD_PACKAGES = ("numpy", "onnx", "onnxruntime")
# A sweep's schemes, scenarios and devices.
_Axes = tuple[list[schemes.Named], list[str], list[devices.Variant]]


def study_name(document: Document) -> str:
    name = parse_config(document).name or (document.file.stem if document.file else "study")
    with document.at("name"):
        return study_folder(name).name


def make_plan(document: Document, store: Store, launcher: Launcher, cluster: str = "") -> Plan:
    """Raises InputError for any mistake in the study, before a device is touched."""
    data = privacy.map_paths(document.data, aliases.resolved, privacy.FILE_KEYS)
    document = replace(document, data=data)
    config, name, files = parse_config(document), study_name(document), Files(store)
    named = devices.by_name(config, document)
    sweeps = list(unrolled(config.sweeps, predict_only=config.predict_only))
    known = schemes.by_name(config, document)
    functions = file_names((one.sweep for one in sweeps), document.file)
    axes = [_axes(one, known, named, functions, document) for one in sweeps]
    # Before the sizes are multiplied out, and again once the files of each pattern are known.
    _limit_cells([math.prod(map(len, one.sweep.params.values())) for one in sweeps], axes, document)
    tflite = any(BACKENDS[placed.entry.backend].reads_tflite for placed in named.values())
    workloads = expand_sweeps(sweeps, document, files, functions, tflite=tflite)
    _limit_cells(list(map(len, workloads)), axes, document)
    imported = list(read_imports(config.imported or (), document))
    with document.at("accuracy", "function"):
        text = config.accuracy.function
        function = read_function(text, document.file) if text else None
    with document.at("baseline"):
        baseline = _baseline(config.baseline, [d.device for _, _, listed in axes for d in listed])
    for one, group, own in zip(sweeps, workloads, axes, strict=True):
        if one.label and len(group) * _cells_of(own) != 1:
            message = "a step must be one cell: one size, scheme, device, chip, mode and scenario."
            raise document.error(one.key, message)

    given: list[WorkloadSpec | Imported] = [
        *(one.spec for group in workloads for one in group),
        *imported,
    ]
    report = report_settings.validate(
        config.report, (name for one in given for name in one.params), document
    )
    config = config.model_copy(update={"report": report})

    environments = Environments(store, launcher, cluster)
    entries: list[Entry] = []
    positions: dict[object, int] = {}
    by_sweep: list[list[int]] = [[] for _ in sweeps]
    only_compiled = [config.compile_only or bool(one.sweep.compile_only) for one in sweeps]
    # The first sweep that has a cell decides. So one that runs it comes before one that only
    # compiles it, and a ladder's step comes late, to leave the cell its sweep's name.
    order = [
        (bool(one.sweep.predict_only), only, one.label is not None)
        for only, one in zip(only_compiled, sweeps, strict=True)
    ]
    for index in sorted(range(len(sweeps)), key=order.__getitem__):
        (forms, ways, listed), compile_only = axes[index], only_compiled[index]
        held_out = sweeps[index].sweep.split == "held_out"
        if sweeps[index].sweep.predict_only:
            found = _predicted(workloads[index], forms, listed, environments)
        else:
            probed = [devices.probed(one, environments, timed=not compile_only) for one in listed]
            found = itertools.chain.from_iterable(
                _entries(
                    *parts, compile_only, held_out, ways, config, function, environments, store
                )
                for parts in itertools.product(workloads[index], forms, probed)
            )
        for identity, entry in found:
            if identity not in positions:
                positions[identity] = len(entries)
                entries.append(entry)
            by_sweep[index].append(positions[identity])
    steps = [(one.label, own) for one, own in zip(sweeps, by_sweep, strict=True)]
    swept = {position for label, own in steps if label is None for position in own}
    ceiling_names = _ceiling_names(entries, environments)
    given_keys = config.model_dump(exclude={"retry_failed"}, exclude_none=True)
    return Plan(
        name=name,
        config=privacy.map_paths(
            given_keys,
            lambda p: aliases.from_working_directory(p, document.file),
            privacy.FILE_KEYS,
        ),
        machine=machine.describe(),
        versions=_versions((entry.cell.device for entry in entries), environments),
        cells=entries,
        ceilings=ceilings.stored(ceiling_names, store),
        ladder=[(label, own[0]) for label, own in steps if label is not None],
        ladder_only=sorted(set(range(len(entries))) - swept),
        imported=imported,
        baseline=baseline,
        by_sweep=by_sweep,
        ceiling_names=ceiling_names,
        files=files.seen,
        function=function,
        retry_failed=config.retry_failed,
        cluster=cluster,
    )


def _cells_of(axes: _Axes) -> int:
    """For each of a sweep's workloads."""
    forms, ways, listed = axes
    return len(forms) * len(ways) * sum(len(device.modes) for device in listed)


def _limit_cells(workloads: Sequence[int], axes: Sequence[_Axes], document: Document) -> None:
    cells = sum(count * _cells_of(own) for count, own in zip(workloads, axes, strict=True))
    with document.at("sweeps"):
        limits.require(cells, limits.MOST_CELLS, "these make {} cells", "Split the study.")


def _axes(
    located: Located,
    known: Mapping[str, list[schemes.Named]],
    named: Mapping[str, devices.Placed],
    functions: FileNames,
    document: Document,
) -> _Axes:
    sweep, key = located.sweep, located.key
    with document.at(*key, "schemes"):
        forms = schemes.of_sweep(sweep, known, document.file, functions)
    with document.at(*key, "devices"):
        chosen = [named[choose("device", name, named)] for name in sweep.devices or named]
    with document.at(*key, "scenarios"):
        ways = scenarios.of_sweep(sweep.scenarios, llm=bool(sweep.llm))
    listed = [one for entry in chosen for one in devices.variants(entry, sweep, document, key)]
    return forms, ways, listed


def _versions(used: Iterable[Device], environments: Environments) -> dict[str, str | None]:
    """Those of a device with its own Python go by its name."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    versions |= {name: machine.version(name) for name in ("npubench", *_BUILD_PACKAGES)}
    for device in {(d.family, d.host, d.target.backend): d for d in used}.values():
        site, prefix = (
            environments.site(device),
            "" if device.host == HERE else f"{device.family}: ",
        )
        found = {"python": site.python or None, **site.versions(device.target.backend)}
        versions |= {prefix + name: version for name, version in found.items()}
    return versions


def _baseline(name: str | None, used: Sequence[Device]) -> list[str]:
    """A device of that name, or else all the combinations of that entry's settings."""
    if name is None:
        family = next((d for d in used if d.target.backend == "cpu"), used[0]).family
    else:
        names = dict.fromkeys(word for device in used for word in (device.name, device.family))
        family = choose("device", name, names)
        if any(device.name == family for device in used):
            return [family]
    return list(dict.fromkeys(device.name for device in used if device.family == family))


def _ceiling_names(entries: Iterable[Entry], environments: Environments) -> ceilings.Names:
    names = []
    for cell in {(e.cell.device.name, e.cell.mode): e.cell for e in entries}.values():
        target, environment = cell.device.target, environments.key(cell.device)
        per_options = BACKENDS[target.backend].options_choose_hardware
        key = keys.ceiling(target, cell.mode, environment, per_options=per_options)
        names.append((cell.device.name, cell.mode, f"ceilings/{key}.json"))
    return names


def _predicted(
    workloads: Sequence[Expanded],
    forms: Sequence[schemes.Named],
    listed: Sequence[devices.Variant],
    environments: Environments,
) -> Iterator[tuple[object, Entry]]:
    """Cells with no records. Only a device that names no chip is asked what it is."""
    known = [
        (one if one.device.target.chip else devices.probed(one, environments, timed=False)).device
        for one in listed
    ]
    for workload, (name, definition), device in itertools.product(workloads, forms, known):
        spec = workload.spec
        cell = Cell(
            workload=spec,
            scheme=name,
            definition=definition,
            device=device,
            mode=None,
            scenario=None,
        )
        yield repr(cell), Entry(cell=cell, predict_only=True)


def _entries(
    workload: Expanded,
    scheme: schemes.Named,
    variant: devices.Variant,
    compile_only: bool,
    held_out: bool,
    ways: Sequence[str],
    config: Config,
    function: UserFunction | None,
    environments: Environments,
    store: Store,
) -> Iterator[tuple[object, Entry]]:
    """Each cell of a model on a device, after what tells it from any other cell."""
    builders = [machine.version(package) for package in _BUILD_PACKAGES]
    # A cell that is only compiled shares its model with one that runs.
    digest, most_samples = workload.spec.digest, config.most_samples(workload.spec)
    samples = 0 if compile_only else most_samples
    workload_key = keys.workload(digest, builders, most_samples, workload.reference_digest)
    name, definition = scheme
    aim = [vars(config.gate), most_samples, function and vars(function)]
    recipe = keys.recipe(
        settings(definition) if definition else name,
        workload.spec.rewrites,
        *(own.source for own in workload.spec.own_rewrites),
        *(aim if definition and AUTO in definition.wider else ()),
    )
    fused = bool(
        (decoder := workload.spec.decoder)
        and BACKENDS[variant.device.target.backend].fuses_attention
        and can_be_fused(decoder, definition or SCHEMES[name])
    )
    if fused:
        recipe = keys.fingerprint(recipe, "fused")
    model_key = keys.model(workload_key, recipe, held_out=held_out)
    environment = environments.key(variant.device)
    timed = variant.device.target.silicon and not compile_only
    how, metering = config.sampling, config.metering
    parts_s = config.parts_s if variant.device.accelerator else 0
    for mode, way in itertools.product(variant.modes, ways if timed else [None]):
        device = devices.in_cell(variant.device, mode, way)
        cell = Cell(
            workload=workload.spec,
            scheme=name,
            definition=definition,
            device=device,
            mode=mode,
            scenario=way,
        )
        timed_as = migrations.timed_recipe(cell, recipe, workload.op_types)
        session = keys.session(digest, builders, timed_as, device.target, environment)
        timing = keys.timing(session, cell, how)
        identity = workload.spec.name, workload.reference_digest, timing
        if refusal := workload.failure or variant.failure:
            yield identity, Entry(cell=cell, refusal=refusal)
            continue
        first = migrations.first_timing_key(cell, session, how)
        if first and (store.root / f"rounds/{first}-1.json").exists():
            timing = first
        check = keys.check(model_key, device.target, environment, samples, function, parts_s)
        numbers = range(1, config.timing.rounds + 1) if timed else ()
        energy = keys.energy(timing, metering) if metering and timed and way != "cold" else None
        entry = Entry(
            cell=cell,
            compile_only=compile_only,
            held_out=held_out,
            fused=fused,
            workload=f"workloads/{workload_key}/workload.json",
            model=f"models/{model_key}/model.json",
            check=f"checks/{check}.json",
            rounds=tuple(f"rounds/{timing}-{number}.json" for number in numbers),
            energy=energy and f"energy/{energy}.json",
        )
        yield identity, entry
