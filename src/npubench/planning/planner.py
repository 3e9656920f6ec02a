"""From a study file to its plan: the cells, and the names of their records in the store."""

import contextlib
import platform
from collections.abc import Iterable, Sequence
from dataclasses import replace

from npubench import privacy
from npubench.config.document import Document
from npubench.config.schema import Config, parse_config
from npubench.errors import InputError, choose
from npubench.execution.launcher import Launcher
from npubench.hardware import machine
from npubench.paths import HUB_PREFIX, study_folder
from npubench.planning import (
    aliases,
    ceilings,
    checkpoints,
    hub,
    report_settings,
    repositories,
    sources,
)
from npubench.planning.contents import Files
from npubench.planning.entries import Entries
from npubench.planning.environments import Environments
from npubench.planning.exports import Exports
from npubench.planning.imports import read_imports
from npubench.planning.plan import Plan
from npubench.planning.sweeps import expand_sweeps
from npubench.planning.user_function import read_function
from npubench.specs import HERE, SHIPPING_SNR_DB, Device, Gate, WorkloadSpec
from npubench.store.store import Store
from npubench.tasks import TASKS

_BUILD_PACKAGES = ("numpy", "onnx", "onnxruntime")


def study_name(document: Document) -> str:
    name = parse_config(document).name or (document.file.stem if document.file else "study")
    with document.at("name"):
        return study_folder(name).name


def builders() -> list[str | None]:
    """The versions of the packages that build the models."""
    return list(map(machine.version, _BUILD_PACKAGES))


def make_plan(document: Document, store: Store, launcher: Launcher, cluster: str = "") -> Plan:
    """Raises InputError for any mistake in the study, before a device is touched."""
    data = privacy.map_paths(document.data, aliases.resolved, privacy.FILE_KEYS)
    document = replace(document, data=data)
    config, name = parse_config(document), study_name(document)
    files = Files(store, Exports(store, launcher, config))
    sweeps = expand_sweeps(config, document, files)
    with document.at("accuracy"):
        config = _gated(
            config, [w.spec for axes in sweeps for w in axes.workloads if not w.failure]
        )
    imported = list(read_imports(config.imported or (), document))
    with document.at("accuracy", "function"):
        text = config.accuracy.function
        function = read_function(text, document.file) if text else None
    with document.at("baseline"):
        baseline = _baseline(config.baseline, [v.device for axes in sweeps for v in axes.devices])
    parameters = [name for axes in sweeps for w in axes.workloads for name in w.spec.params]
    parameters += [name for row in imported for name in row.params]
    report = report_settings.validate(config.report, parameters, document)
    config = config.model_copy(update={"report": report})

    environments = Environments(store, launcher, cluster)
    entries, by_sweep = Entries(config, function, builders(), environments, store).of_study(sweeps)
    winners = [own[0] for axes, own in zip(sweeps, by_sweep, strict=True) if axes.sweep.winner]
    steps = [(axes.label, own) for axes, own in zip(sweeps, by_sweep, strict=True)]
    swept = {position for label, own in steps if label is None for position in own}
    ceiling_names = ceilings.names_of((entry.cell for entry in entries), environments)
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
        start_and_winner=(by_sweep[0][0], winners[0]) if winners else None,
        by_sweep=by_sweep,
        ceiling_names=ceiling_names,
        files=files.seen,
        function=function,
        retry_failed=config.retry_failed,
        cluster=cluster,
    )


def plan_offline(document: Document, store: Store, launcher: Launcher, cluster: str = "") -> Plan:
    """Download nothing, for a dry run and whatever else only looks at a study.

    A cell's keys hash its files. So if any is missing, the plan has `downloads` and no cells.
    """
    with hub.from_cache_only() as missing:
        with contextlib.suppress(hub.NotCachedError):
            plan = make_plan(document, store, launcher, cluster)
            if not missing:
                return plan
        config = parse_config(document)
        # Planning stopped at the first.
        for sweep in config.sweeps:
            for text in (*(sweep.model or ()), *(sweep.llm or ()), sweep.reference or ""):
                with contextlib.suppress(hub.NotCachedError):
                    if hub.names_repository(text) and not sweep.llm:
                        repositories.find(text, None)
                    elif text.startswith(HUB_PREFIX):
                        (checkpoints.find if sweep.llm else sources.find_models)(text, None)
    return Plan(
        name=study_name(document),
        config=config.model_dump(exclude_none=True),
        machine={},
        versions={},
        cells=[],
        downloads=list(dict.fromkeys(missing)),
    )


def _gated(config: Config, specs: Sequence[WorkloadSpec]) -> Config:
    """Raw data that has no task to score is held to the SNR of a model that is to be shipped."""
    accuracy, processors = config.accuracy, [spec.processor for spec in specs if spec.processor]
    tasks = [TASKS[processor.task] for processor in processors if processor.task]
    if accuracy.min_score is not None and accuracy.function is None and specs:
        if not tasks:
            raise InputError("min_score needs a `function` (--function FILE.py:NAME) to give it.")
        if any(task.counts_errors for task in tasks):
            raise InputError("a lower error rate is better. Use min_agreement, not min_score.")
    # That one judges only whole numbers, so the other outputs still need the default.
    gates = accuracy.model_fields_set & vars(Gate()).keys() - {"min_exact_agreement"}
    is_given = any(getattr(accuracy, key) is not None for key in gates)
    if is_given or len(tasks) == len(processors):
        return config
    strict = accuracy.model_copy(update={"min_snr_db": SHIPPING_SNR_DB})
    return config.model_copy(update={"accuracy": strict})


def _versions(used: Iterable[Device], environments: Environments) -> dict[str, str | None]:
    """The packages' versions. Those of a device with its own Python go by its name."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    versions |= {name: machine.version(name) for name in ("npubench", *_BUILD_PACKAGES)}
    for device in {(d.family, d.host, d.target.backend): d for d in used}.values():
        site = environments.site(device)
        name = device.name if device.versions else device.family
        prefix = "" if device.host == HERE else f"{name}: "
        own = {"python": site.python or None, **site.versions(device.target.backend)}
        versions |= {prefix + name: version for name, version in own.items()}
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
