"""The steps of `npubench inspect`: open the graph, place it on a device, draw it."""

import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npubench.backends.catalog import BACKENDS
from npubench.backends.placement import Origins
from npubench.cli import flags
from npubench.config.schema import Limits
from npubench.console import say
from npubench.errors import CellError, InputError, choose, unknown, whole_number
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.models.graph import files
from npubench.models.graph.dot import to_dot
from npubench.models.graph.memory import known_sum, least_bytes
from npubench.models.graph.statistics import statistics
from npubench.models.graph.view import Graph
from npubench.models.tflite import outline
from npubench.models.tflite.files import is_tflite
from npubench.models.workloads import dimensions
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.load import load_draft
from npubench.planning import sources
from npubench.planning.sweeps import TAKEN_AS_IS, TYPES, open_dimensions
from npubench.specs import WorkloadSpec
from npubench.store.records import Check
from npubench.worker.jobs import PLACE, PlaceJob

_LAYOUT_TIMEOUT_S = 60


def open_graph(
    model: str, dims: list[str] | None, overrides: dict[str, Any]
) -> tuple[WorkloadSpec, Graph, list[str]]:
    """Also returns what would keep the model from being run."""
    sizes = {name: ",".join(values) for name, values in flags.pairs("--dim", dims).items()}
    if flags.is_workload(model):
        if any(overrides.values()):
            raise InputError(
                "--shape and --type are for files. Give a workload's sizes with --dim."
            )
        generator = WORKLOADS[model.lower()]
        given = {choose("parameter", name, generator.defaults): v for name, v in sizes.items()}
        params = generator.complete({n: generator.parse(n, value) for n, value in given.items()})
        spec = WorkloadSpec(name=model.lower(), params=params)
        return spec, Graph(load_draft(spec).model), []

    source, *more = sources.find_models(model, None)
    if more:
        raise InputError(f"'{model}' holds {len(more) + 1} models. Name one of them.")
    if is_tflite(source.path):
        if sizes or any(overrides.values()):
            raise InputError(TAKEN_AS_IS)
        spec = WorkloadSpec(name=source.hub_name or source.path.name, file=source.path)
        return spec, Graph(load_draft(spec).model), []
    skeleton = files.read_model(source.path)
    signature = dimensions.signature(skeleton)
    known = open_dimensions(signature, overrides["shapes"])
    for what, names, valid in (
        ("dimension", sizes, known),
        ("input", overrides["shapes"] | overrides["types"], list(signature)),
    ):
        for name in (name for name in names if name not in valid):
            raise InputError(unknown(what, name, valid))
    spec = WorkloadSpec(
        name=source.hub_name or source.path.name,
        file=source.path,
        params={name: whole_number(name, size) for name, size in sizes.items()},
        shapes={
            name: tuple(whole_number(f"a size of {name}", size) for size in shape)
            for name, shape in overrides["shapes"].items()
        },
        types={name: choose("type", dtype, TYPES) for name, dtype in overrides["types"].items()},
    )
    notes = [
        f"The dimension '{d}' is open. Give it with --dim {d}=N." for d in known if d not in sizes
    ]
    files.side_file_names(skeleton, source.path)
    try:
        files.side_files(skeleton, source.path)
        dimensions.require_tensors(skeleton)
    except CellError as error:
        notes.append(str(error))
    return spec, Graph(load_draft(spec).model), notes


def figures(spec: WorkloadSpec, graph: Graph) -> dict[str, Any]:
    facts = statistics(graph)
    if spec.file is None or not is_tflite(spec.file):
        return facts
    # The statistics know only ONNX's names for products.
    counts = [(n.op_type, graph.signature(n), outline.node_macs(graph, n)) for n in graph.operators]
    for rows in (facts["operators_by_type"], facts["operators_by_shape"]):
        for row in rows:
            row["macs"] = known_sum(
                macs
                for op_type, shapes, macs in counts
                if op_type == row["op_type"] and shapes == row.get("shapes", shapes)
            )
        rows.sort(key=lambda row: -(row["macs"] or 0))
    macs, least = outline.total_macs(graph), least_bytes(graph)
    intensity = 2 * macs / least if macs is not None and least else None
    return facts | {"opset": "TFLite", "macs": macs, "arithmetic_intensity": intensity}


def place(spec: WorkloadSpec, graph: Graph, device: str) -> dict[str, Any]:
    """Compile the model for a device, in a worker, since a compiler may crash or never end."""
    name, chip = flags.device(device)
    backend = BACKENDS[name]
    for tensor in (tensor for tensor in graph.inputs if graph.tensor(tensor).shape is None):
        raise InputError(f"the shape of '{tensor}' is open. Give it with --dim or --shape.")
    job = PlaceJob(spec=spec, target=backend.validate(chip, {}))
    with Launcher() as launcher:
        check, _ = launcher.run(Task(PLACE, job, Limits().timeout_s), Check)
    if check.failure:
        raise CellError(check.failure.status, check.failure.reason)
    accelerator = backend.accelerator(job.target)
    return {
        "device": device,
        "summary": check.placement(accelerator or "NPU"),
        "device_ops": check.device_ops,
        "cpu_ops": check.cpu_ops,
        "operators": [asdict(operator) for operator in check.operators],
        "accelerator": accelerator,
    }


def draw(spec: WorkloadSpec, graph: Graph, placement: dict[str, Any] | None, path: Path) -> None:
    if path.suffix.lower() not in (".dot", ".gv"):
        raise InputError(f"--dot writes a .dot or .gv file, and the SVG beside it; not '{path}'.")
    title, places = spec.name, None
    if placement:
        origins = Origins(graph)
        title += f" on {placement['device']}: {placement['summary']}"
        places = {
            node.name: "CPU" if operator["on_cpu"] else placement["accelerator"]
            for operator in placement["operators"]
            if (node := origins.find(operator["name"]))
        }
        if placement["accelerator"] is None:
            places = {node.name: "CPU" for node in graph.operators}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(to_dot(graph, title, places), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}.") from error
    if (program := shutil.which("dot")) is None:
        say(f"Wrote {path}. With Graphviz installed, an SVG is written too.")
        return
    svg = path.with_suffix(".svg")
    try:
        command = [program, "-Tsvg", "-o", str(svg.absolute()), str(path.absolute())]
        subprocess.run(command, check=True, timeout=_LAYOUT_TIMEOUT_S)
    except subprocess.SubprocessError:
        say(f"Wrote {path}. Graphviz could not lay it out within {_LAYOUT_TIMEOUT_S} s.")
    else:
        say(f"Wrote {path} and {svg}.")
