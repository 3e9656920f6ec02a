"""`npubench tune`: find a workload's best set-up on one device."""

from typing import Annotated

import typer

from npubench.backends.catalog import BACKENDS, USUAL_NPU
from npubench.cli import flags
from npubench.cli.flags import listed, repeated
from npubench.errors import CellError, InputError, choose
from npubench.models.rewrites.catalog import REWRITES
from npubench.models.schemes.catalog import SCHEMES
from npubench.models.workloads.catalog import WORKLOADS
from npubench.specs import TUNING_TASK_SNR_DB


def tune(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            help="An ONNX file, a repository's folder, hf://owner/repo[/file], or a workload."
        ),
    ],
    device: Annotated[str, repeated("--device", "BACKEND[:CHIP]", f"[default: {USUAL_NPU}]")] = "",
    min_snr_db: flags.MinSnr = None,
    min_cosine: flags.MinCosine = None,
    min_top1_agreement: flags.MinTop1 = None,
    min_top5_agreement: flags.MinTop5 = None,
    min_exact_agreement: flags.MinExact = None,
    function: flags.Function = None,
    min_score: flags.MinScore = None,
    min_agreement: flags.MinAgreement = None,
    max_samples: flags.MaxSamples = None,
    device_samples: flags.DeviceSamples = None,
    budget: Annotated[
        float, typer.Option(help="Seconds after which no new set-up is tried.")
    ] = 600,
    scheme: Annotated[flags.Words, repeated("--scheme", "SCHEME", "Try only these.")] = None,
    mode: Annotated[flags.Words, repeated("--mode", "MODE", "Try only these.")] = None,
    allow: Annotated[
        flags.Words,
        repeated("--allow", "CHANGE", "Of integer_edges, channels_last and split_outputs."),
    ] = None,
    dim: flags.Dims = None,
    shape: flags.Shapes = None,
    dtype: flags.Types = None,
    outputs: flags.Outputs = None,
    pin: flags.Pins = None,
    bound: flags.Bounds = None,
    after: flags.After = None,
    reference: flags.Reference = None,
    inputs: flags.Inputs = None,
    calibration: flags.Calibration = None,
    processor: flags.Processor = None,
    task: flags.Task = None,
    publish_samples: flags.PublishSamples = False,
    name: flags.Name = None,
) -> None:
    """Search rewrites, schemes, forms, options and modes, and write the winner, ready to ship.

    A form given with --dim stays fixed. The matmul's B stays live unless --dim weights=constant.
    """
    from npubench.execution.launcher import Launcher

    # Before the other imports, so that the worker does its own meanwhile.
    launcher = context.with_resource(Launcher(workers=1))
    from npubench.commands import folders
    from npubench.commands.tune.handover import Handover
    from npubench.commands.tune.prospects import LIKELY_SCHEMES
    from npubench.commands.tune.space import ALLOWANCES, Space
    from npubench.commands.tune.trial import Trials
    from npubench.commands.tune.tuner import Tuner
    from npubench.config.document import from_values, without_empty
    from npubench.paths import study_folder
    from npubench.planning.planner import make_plan
    from npubench.report.plain import paragraphs
    from npubench.specs import Gate
    from npubench.store.store import Store
    from npubench.worker.protocol import UNTIMED
    from npubench.workflow import slots, steps

    backend, chip = flags.device(device or flags.usual_npu())
    if not BACKENDS[backend].shipping:
        raise InputError(f"tune can't search {backend}. Sweep its schemes and options in a study.")
    for_files = flags.edits(shape, dtype, outputs, pin, bound, after)
    for_files |= {"reference": reference, "processor": processor, "task": task}
    (base,) = without_empty(flags.sweeps([model], dim, inputs, calibration, for_files))
    # The search divides the real samples, so it has no use for noise beside them.
    if "model" in base and "calibration" in base and "inputs" not in base:
        base["inputs"] = base.pop("calibration")
    if "model" in base or "inputs" in base:
        base["split"] = "search"
    accuracy = without_empty(flags.accuracy(context, [base]))
    entry = without_empty({"name": backend, "backend": backend, "chip": chip})
    start = {"sweeps": [base], "devices": [entry], "accuracy": accuracy}
    launcher.pool.start_ahead(None, UNTIMED, slots.usual_total())
    plan = make_plan(from_values(start), store := Store(), launcher)
    if len(plan.cells) != 1:
        raise InputError("tune takes one model, with one value of each dimension.")
    prepared_by = plan.cells[0].cell.workload.processor
    if prepared_by and prepared_by.task and accuracy.keys().isdisjoint(vars(Gate())):
        accuracy["min_snr_db"] = TUNING_TASK_SNR_DB
    # A float model is the same in both, and only `as_is` takes one that is already quantized.
    plain, twin = ("as_is", "fp32") if "model" in base else ("fp32", "as_is")
    every = [word for word in dict.fromkeys([plain, *LIKELY_SCHEMES, *SCHEMES]) if word != twin]
    generator = WORKLOADS.get(model.lower()) if "workload" in base else None
    forms = generator.forms if generator else {}
    fixed = {given.lower() for given in base.get("params", ())}
    known = BACKENDS[backend].modes
    modes = [*map(known.validate, listed(mode))] or known.names[: known.tuned]
    space = Space(
        schemes=[choose("scheme", word, SCHEMES) for word in listed(scheme)] or every,
        # An emulator has no modes.
        modes=modes if plan.cells[0].cell.mode else modes[:1],
        forms={key: form for key, form in forms.items() if key not in fixed},
        backend=BACKENDS[backend],
        # A generator's forms are its rewrites.
        rewrites=() if forms else REWRITES,
        mixable=() if scheme else LIKELY_SCHEMES,
        accelerator=bool(plan.cells[0].cell.device.accelerator),
        allowed=[choose("change", word, ALLOWANCES) for word in listed(allow)],
    )
    folder = folders.for_search(name or flags.folder_name("tune", [model]), start, exact=bool(name))
    # The probe, which the search then need not repeat.
    store.flush()
    trials = Trials(
        name=context.with_resource(folder),
        base=base,
        device=entry,
        measured=plan.cells[0].cell.device.target.silicon,
        accuracy=accuracy,
        report={"samples": True} if publish_samples else {},
        budget_s=budget,
        launcher=launcher,
    )
    try:
        with trials.background:
            least_db = accuracy.get("min_snr_db", Gate.min_snr_db)
            handover = Handover(study_folder(trials.name), launcher, least_db)
            tuner = Tuner(space, trials, handover)
            story = tuner.hand_over(outcome := tuner.run())
            places = [
                f"Model and program: {(handover.folder / 'run.py').as_posix()}",
                f"Report: {outcome.searched.report}",
            ]
        print(f"\n{story.lead()}", flush=True)
        steps.show(outcome.final.plan.folder, ())
        print(f"\n{story.details()}\n{paragraphs(places)}", flush=True)
        if failure := story.failure():
            raise CellError("failed", paragraphs([failure]))
    except CellError as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from error
