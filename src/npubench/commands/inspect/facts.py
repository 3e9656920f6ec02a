"""The steps of `npubench inspect`: open the graph, place it on a device, draw it."""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from npubench.analysis import fallbacks
from npubench.analysis.words import placement
from npubench.backends.catalog import BACKENDS
from npubench.backends.placement import Origins
from npubench.config.document import Document, from_values, without_empty
from npubench.config.schema import Limits, Sweep, parse_config
from npubench.console import say
from npubench.errors import CellError, InputError, choose, whole_number
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.models.graph.dot import to_dot
from npubench.models.graph.view import Graph
from npubench.models.workloads.load import load_draft, load_summary
from npubench.planning import generators, repositories, sources
from npubench.planning.contents import Files
from npubench.planning.exports import Exports
from npubench.planning.model_settings import open_dimensions, parse_pins, validate_settings
from npubench.planning.sweeps import expand_sweeps
from npubench.specs import WorkloadSpec
from npubench.store.keys import fingerprint
from npubench.store.records import Check, Record
from npubench.store.store import Store
from npubench.worker.jobs import MODEL_FILE, PLACE

_LAYOUT_TIMEOUT_S = 60
_WRITE_GRAPH = "npubench.worker.place:write_graph"
_NOT_OURS = "was not written by npubench, or has been edited since"


def open_graph(
    model: str, dims: dict[str, list[str]], overrides: dict[str, Any], *, generated: bool
) -> tuple[WorkloadSpec, Graph, list[str]]:
    """The model, its graph, and notes on what would keep it from being run."""
    sizes = {name: ",".join(values) for name, values in dims.items()}
    if generated:
        if any(overrides.values()):
            raise InputError(
                "--shape, --type, --outputs, --pin, --bound and --after are for files. Give a "
                "workload's sizes with --dim."
            )
        generator = generators.find(model, None)
        given = {choose("parameter", name, generator.parameters): v for name, v in sizes.items()}
        point = {name: generator.parse(name, value) for name, value in given.items()}
        workload, *others = generator.workloads(point)
        if others:
            raise InputError("inspect takes one model, so name one operator and one case.")
        if workload.failure:
            raise InputError(workload.failure.reason)
        spec = workload.spec
        return spec, Graph(_own_model(spec) if spec.generator else load_draft(spec).model), []

    repository = repositories.as_model(model, None, has_raw_data=False)
    if repository and not repository.float_model:
        spec = _exported(model, dims, overrides)
        return spec, Graph(load_draft(spec).model), []
    if (whole := repositories.find(model, None)) and whole.float_model:
        source = sources.Source(whole.float_model, True, whole.name)
    else:
        source = sources.only(sources.find_models(model, None), model)
    spec = WorkloadSpec(
        name=source.hub_name or source.path.name,
        file=source.path,
        outputs=tuple(dict.fromkeys(overrides["outputs"])),
        pins=parse_pins(overrides["pin"]),
        bounds={
            name: tuple(whole_number(f"a size of {name}", size) for size in shape)
            for name, shape in overrides["bound"].items()
        },
        after=tuple(dict.fromkeys(overrides["after"])),
    )
    summary = load_summary(spec, source.path)
    sweep = Sweep.model_construct(params={name: [n] for name, n in sizes.items()}, **overrides)
    values, types = validate_settings({source.path: summary.signature}, sweep, Document({}), ())
    spec = replace(
        spec,
        params={name: size for name, (size,) in values.items()},
        shapes={
            name: tuple(whole_number(f"a size of {name}", size, least=0) for size in shape)
            for name, shape in overrides["shapes"].items()
        },
        types=types,
    )
    notes = [
        f"The dimension '{dim}' is open. Give it with --dim {dim}=N."
        for dim in open_dimensions(summary.signature, [*spec.shapes, *summary.unused], sizes)
        if dim not in sizes
    ]
    if summary.problem:
        notes.append(str(summary.problem))
    return spec, Graph(load_draft(spec).model), notes


def _exported(model: str, dims: dict[str, list[str]], overrides: dict[str, Any]) -> WorkloadSpec:
    """The export that `bench` would make and keep."""
    document = from_values(
        without_empty({"sweeps": [{"model": model, "params": dims} | overrides]})
    )
    config, store = parse_config(document), Store()
    with Launcher() as launcher:
        (axes,) = expand_sweeps(config, document, Files(store, Exports(store, launcher, config)))
    store.flush()
    workload, *others = axes.workloads
    if others:
        raise InputError("inspect takes one model, so give one value of each dimension.")
    if workload.failure:
        raise CellError(workload.failure.status, workload.failure.reason)
    return workload.spec


def _own_model(spec: WorkloadSpec) -> onnx.ModelProto:
    """Build a user's workload in a worker, since it may change the working directory, or crash."""
    with tempfile.TemporaryDirectory() as folder, Launcher() as launcher:
        file = Path(folder, MODEL_FILE)
        record, _ = launcher.run(Task(_WRITE_GRAPH, (spec, file), Limits().timeout_s), Record)
        if record.failure:
            raise CellError(record.failure.status, record.failure.reason)
        return onnx.load(file, load_external_data=False)


def place(
    spec: WorkloadSpec, graph: Graph, device: str, name: str, chip: str | None
) -> dict[str, Any]:
    """Compile the model for a device, in a worker, since a compiler may crash or never end."""
    backend = BACKENDS[name]
    for tensor in (tensor for tensor in graph.inputs if graph.tensor(tensor).shape is None):
        raise InputError(f"the shape of '{tensor}' is open. Give it with --dim or --shape.")
    target = backend.validate(chip, {})
    with Launcher() as launcher:
        check, _ = launcher.run(Task(PLACE, (spec, target), Limits().timeout_s), Check)
    if check.failure:
        raise CellError(check.failure.status, fallbacks.failure_words(check.failure))
    accelerator = backend.accelerator(target)
    return {
        "device": device,
        "summary": placement(accelerator or "NPU", check.device_ops, check.cpu_ops),
        "device_ops": check.device_ops,
        "cpu_ops": check.cpu_ops,
        "operators": list(map(fallbacks.operator_row, check.operators)),
        "accelerator": accelerator,
        "cpu_macs_pct": fallbacks.cpu_macs_pct(check.operators),
        "causes": list(map(fallbacks.row, fallbacks.by_cause(check.operators))),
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
    if not _write_drawing(path, to_dot(graph, title, places), "// {}"):
        raise InputError(f"{path} {_NOT_OURS}. Remove it, or give --dot another name.")
    if (program := shutil.which("dot")) is None:
        say(f"Wrote {path}. With Graphviz installed, an SVG is written too.")
        return
    try:
        command = [program, "-Tsvg", str(path.absolute())]
        drawn = subprocess.check_output(command, timeout=_LAYOUT_TIMEOUT_S, encoding="utf-8")
    except subprocess.SubprocessError:
        say(f"Wrote {path}. Graphviz could not lay it out within {_LAYOUT_TIMEOUT_S} s.")
        return
    if _write_drawing(svg := path.with_suffix(".svg"), drawn, "<!-- {} -->"):
        say(f"Wrote {path} and {svg}.")
    else:
        say(f"Wrote {path}, but no SVG: {svg} {_NOT_OURS}.")


def _write_drawing(path: Path, text: str, comment: str) -> bool:
    """Write `text` and a comment with its checksum. False if that would destroy a user's work."""

    def signed(content: str) -> str:
        return content + comment.format(f"npubench checksum {fingerprint(content)}") + "\n"

    try:
        if path.exists():
            old = path.read_text(encoding="utf-8", errors="replace")
            without_last_line = "".join(old.splitlines(keepends=True)[:-1])
            if old not in (text, signed(without_last_line)):
                return False
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(signed(text), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}.") from error
    return True
