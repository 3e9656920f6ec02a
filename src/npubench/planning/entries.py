"""Multiply each sweep's axes out into cells, and name each cell's records in the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from npubench.backends.catalog import BACKENDS
from npubench.config.schema import Config, Sweep
from npubench.kinds import SINGLE_RUN
from npubench.models.rewrites.catalog import REWRITES, with_revisions
from npubench.models.schemes.catalog import AUTO, REPLACING_RULES, own_rules, scheme_of, settings
from npubench.planning import devices
from npubench.planning.environments import Environments
from npubench.planning.schemes import Named
from npubench.planning.sweeps import Axes, Expanded
from npubench.specs import Cell, Device, UserFunction, WorkloadSpec
from npubench.store import keys
from npubench.store.index import Entry
from npubench.store.migrations.rounds import carry_over
from npubench.store.store import Store


@dataclass(frozen=True)
class Entries:
    """All that a cell's keys depend on, beside the cell and its sweep."""

    config: Config
    function: UserFunction | None
    # The versions of the packages that build the models.
    builders: Sequence[str | None]
    environments: Environments
    store: Store

    def of_study(self, sweeps: Sequence[Axes]) -> tuple[list[Entry], list[list[int]]]:
        """Each cell once, and the positions of each sweep's cells."""
        entries: dict[object, tuple[int, Entry]] = {}
        positions: dict[Axes, list[int]] = {axes: [] for axes in sweeps}
        for axes in sorted(sweeps, key=_rank):
            probed = [devices.probed(d, self.environments, axes.sweep) for d in axes.devices]
            npu = next((v.device for v in probed if not v.device.on_cpu), None)
            for workload, scheme, variant in product(axes.workloads, axes.schemes, probed):
                if npu and variant.device.on_cpu and "replace_ops" in workload.spec.rewrites:
                    variant = replace(variant, device=_replacing_as(npu, variant.device))
                for cell in _cells(workload.spec, scheme, variant, axes.scenarios):
                    identity, entry = self.entry(cell, workload, axes.sweep)
                    if (refusal := workload.failure or variant.failure) and not entry.predict_only:
                        entry = Entry(cell=cell, refusal=refusal)
                    position, _ = entries.setdefault(identity, (len(entries), entry))
                    positions[axes].append(position)
        return [entry for _, entry in entries.values()], list(positions.values())

    def entry(self, cell: Cell, workload: Expanded, sweep: Sweep) -> tuple[object, Entry]:
        """What tells the cell from any other, and its entry."""
        config, spec, target = self.config, cell.workload, cell.device.target
        if sweep.predict_only:
            return repr(cell), Entry(cell=cell, predict_only=True)
        compile_only, held_out = bool(sweep.compile_only), sweep.split == "held_out"
        # A cell that is only compiled shares its model with one that runs.
        samples = config.most_samples(spec)
        workload_key = keys.workload(spec.digest, self.builders, samples, workload.reference_digest)
        fused = spec.kind.can_be_fused(spec, scheme_of(cell), BACKENDS[target.backend])
        recipe = keys.fingerprint(self._recipe(cell), "fused") if fused else self._recipe(cell)
        model = keys.model(workload_key, recipe, held_out=held_out)
        environment = self.environments.key(cell.device)
        parts_s = config.parts_s if cell.device.accelerator else 0
        checked = 0 if compile_only else samples
        emulated = config.accuracy.device_samples if spec.processor and checked else None
        check = keys.check(model, target, environment, checked, self.function, parts_s, emulated)

        def session(recipe: str) -> str:
            return keys.session(spec.digest, self.builders, recipe, target, environment)

        timing = keys.timing(session(recipe), cell, config.sampling)
        numbers = range(1, config.timing.rounds + 1) if cell.scenario else ()
        metering = config.metering if cell.scenario not in (None, "cold") else None
        advice = None
        if config.advice and spec.kind.tries_advice:
            rewrites = with_revisions(list(REWRITES))
            advice = keys.advice(check, timing, config.gate, config.advice.seconds, rewrites)
        entry = Entry(
            cell=cell,
            compile_only=compile_only,
            held_out=held_out,
            fused=fused,
            workload=f"workloads/{workload_key}/workload.json",
            model=f"models/{model}/model.json",
            check=f"checks/{check}.json",
            rounds=tuple(f"rounds/{timing}-{number}.json" for number in numbers),
            energy=f"energy/{keys.energy(timing, metering)}.json" if metering else None,
            advice=f"advice/{advice}.json" if advice else None,
        )
        carry_over(
            self.store,
            entry,
            recipe,
            session=session,
            op_types=lambda: _op_types(spec),
            sampling=config.sampling,
            metering=metering,
        )
        return (spec.name, workload.reference_digest, timing), entry

    def _recipe(self, cell: Cell) -> str:
        spec, definition, function = cell.workload, cell.definition, self.function
        gate = {k: v for k, v in vars(self.config.gate).items() if v or k != "min_agreement"}
        aim = [gate, self.config.most_samples(spec), function and vars(function), keys.WIDENING]
        recipe = keys.recipe(
            settings(definition) if definition else cell.scheme,
            with_revisions(spec.rewrites),
            *(rewrite.source for rewrite in spec.own_rewrites),
            *(aim if definition and AUTO in definition.wider else ()),
        )
        return keys.fingerprint(recipe, rules) if (rules := own_rules(cell)) else recipe


def _replacing_as(npu: Device, cpu: Device) -> Device:
    """By its own rules the baseline may have nothing to replace, and would have no result."""
    own = {name: getattr(npu.traits.rules, name) for name in REPLACING_RULES}
    return replace(cpu, traits=replace(cpu.traits, rules=replace(cpu.traits.rules, **own)))


def _op_types(spec: WorkloadSpec) -> Sequence[str]:
    """The types of the operators in a user's model file."""
    if spec.file is None or spec.kind is not SINGLE_RUN:
        return ()
    # Imported here, so that a run doesn't wait for onnx to load.
    from npubench.models.workloads.load import load_summary

    return load_summary(spec, spec.file).op_types


def _cells(
    spec: WorkloadSpec, scheme: Named, variant: devices.Variant, scenarios: Sequence[str]
) -> Iterator[Cell]:
    name, definition = scheme
    for mode, scenario in product(variant.modes, scenarios if variant.is_timed else [None]):
        cell = Cell(
            workload=spec,
            scheme=name,
            definition=definition,
            device=variant.device,
            mode=mode,
            scenario=scenario,
        )
        yield replace(cell, device=devices.in_cell(cell))


def _rank(axes: Axes) -> tuple[bool, ...]:
    """The first sweep that has a cell decides, so one that runs it precedes one that compiles it.

    A ladder's step comes late, to leave the cell its sweep's name.
    """
    return bool(axes.sweep.predict_only), bool(axes.sweep.compile_only), axes.label is not None
