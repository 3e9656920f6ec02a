"""`npubench inspect`: a model in numbers, without running it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from npubench.cli import flags


def inspect(
    model: Annotated[
        str,
        typer.Argument(
            help="A model's file, a repository's folder, hf://owner/repo[/file], or a workload."
        ),
    ],
    dim: flags.Dims = None,
    shape: flags.Shapes = None,
    dtype: flags.Types = None,
    outputs: flags.Outputs = None,
    pin: flags.Pins = None,
    bound: flags.Bounds = None,
    after: flags.After = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every number as JSON.")] = False,
    dot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the graph; also as SVG, with Graphviz."),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="BACKEND[:CHIP]", help="Compile for it and show placement."),
    ] = None,
) -> None:
    """Count a model's operators, parameters, arithmetic and memory."""
    from npubench.commands.inspect import facts as inspection
    from npubench.commands.inspect.text import describe
    from npubench.models.graph.statistics import statistics
    from npubench.models.workloads.dimensions import signature

    spec, graph, notes = inspection.open_graph(
        model,
        flags.pairs("--dim", dim),
        flags.edits(shape, dtype, outputs, pin, bound, after),
        generated=flags.is_workload(model),
    )
    facts = {"model": spec.name, **statistics(graph), "notes": notes}
    named = signature(graph.model)
    facts["inputs"] = [port | {"shape": named[port["name"]]} for port in facts["inputs"]]
    placement = inspection.place(spec, graph, device, *flags.device(device)) if device else None
    if placement:
        facts["placement"] = placement
    if dot:
        inspection.draw(spec, graph, placement, dot)
    print(json.dumps(facts, indent=2) if as_json else describe(facts))
