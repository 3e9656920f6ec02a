"""Write the winner's folder: the model, and a program that runs it wherever it is copied."""

import itertools
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.analysis.summary import demands
from npubench.backends.catalog import BACKENDS
from npubench.config.schema import Limits
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.models.graph import files, precompiled
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array
from npubench.models.workloads import matmul
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.load import load_draft
from npubench.store import outputs
from npubench.store.records import Port
from npubench.store.results import Result
from npubench.worker import jobs, tensors
from npubench.worker.accuracy.snr import comparable
from npubench.worker.context import CompiledContext, ContextJob
from npubench.worker.jobs import MODEL_FILE, CheckJob, float_model

_SHIPPED = Path(__file__).with_name("shipped")
_CONTEXT_FILE = "context.onnx"
_TENSORS = """\
# The original model's tensors, with their types and shapes.
INPUTS = {inputs}
OUTPUTS = {outputs}
# What model.onnx asks of its caller. `load()` does the conversions.
ASKS_THE_CALLER_FOR = {demands!r}
INPUT_PORTS = {input_ports}
OUTPUT_PORTS = {output_ports}
# For each integer input and output: real value = (integer - zero point) * scale.
SCALE_AND_ZERO_POINT = {encodings}"""
_TUNED = """\
# The operators that `tune` saw on the CPU. None where the CPU is the device.
CPU_OPERATORS = {cpu_operators!r}
# context.onnx is used only where all of this holds.
CONTEXT_MADE_FOR = {made_for}"""


def write_winner(
    job: CheckJob,
    result: Result,
    mode: str,
    study_folder: Path,
    launcher: Launcher,
    texts: Mapping[str, str],
) -> Path:
    """Returns its folder. An earlier winner that the user has changed is left whole.

    `texts` are further files for the folder, by name.
    """
    job = replace(job, target=job.target.without(result.check.dropped_options))
    with outputs.draft_in(study_folder) as draft:
        folder, numbers = draft / "winner", itertools.count(2)
        _write(job, result, mode, folder, launcher)
        for name, text in texts.items():
            (folder / name).write_bytes(text.encode())
        while changed := outputs.in_the_way(draft, study_folder):
            say(f"{changed[0].as_posix()} was changed, so that folder is left as it is.")
            folder = folder.rename(draft / f"winner-{next(numbers)}")
        outputs.publish(draft, study_folder)
    return study_folder / folder.name


def _write(job: CheckJob, result: Result, mode: str, folder: Path, launcher: Launcher) -> None:
    folder.mkdir()
    model = files.read_model(job.model_file)
    files.copy_weights(model, job.model_file, folder)
    files.write_model(model, folder / MODEL_FILE)
    if not any(files.stored_tensors(model)):
        (folder / files.WEIGHTS_FILE).unlink()
    inputs = tensors.load(job.workload_folder, "inputs")
    np.savez(folder / "inputs.npz", *tensors.encode(job.model.inputs, inputs).values())

    backend, parts = BACKENDS[job.target.backend], {}
    if job.workload.crop:
        # The original of every form of the MatMul is its plain form.
        spec = result.cell.workload
        form = matmul.Form.of({**WORKLOADS[spec.name].defaults, **spec.params})
        plain = {**spec.params, "form": "batched", "pad": 1}
        original = Graph(load_draft(replace(spec, params=plain)).model)
        inputs = form.plain_operands(inputs)
        parts = {"to_form": form.code_for_inputs(), "from_form": form.code_for_outputs()}
    else:
        original = Graph(files.read_model(float_model(job.workload_folder)))
    named = dict(zip(original.inputs, inputs, strict=True))
    answers = _answers(job, original)
    _write_sample(job, result, named, answers, folder / "sample.npz")
    made_for = _write_context(job, result, folder, launcher) if backend.name == "qnn" else {}
    on_cpu = Counter(operator.op_type for operator in result.check.operators if operator.on_cpu)
    parts |= {
        "tensors": _tensors(job, result, original, named, answers),
        "tuned": _TUNED.format(
            cpu_operators=dict(on_cpu) if result.cell.device.accelerator else None,
            made_for=_table(made_for),
        ),
        "set_up": backend.program(job.target, mode),
    }
    shipped = {name: _filled(name, parts) for name in ("run.py", "device.py", "check.py")}
    for name, content in {**shipped, **backend.program_files(job.target)}.items():
        (folder / name).write_bytes(content)


def _answers(job: CheckJob, original: Graph) -> dict[str, tuple[Array, Array]]:
    """For the first sample: each right output, and its positions that are no padding."""
    if job.workload.uncompared:
        return {}
    expected, real = tensors.load_expected(job.workload_folder, 0)
    if job.workload.crop:
        # The MatMul's reference is stored without the leading axis.
        expected = [expected[0][np.newaxis]]
    return dict(zip(original.outputs, zip(expected, real, strict=True), strict=True))


def _write_sample(
    job: CheckJob,
    result: Result,
    inputs: Mapping[str, Array],
    answers: Mapping[str, tuple[Array, Array]],
    path: Path,
) -> None:
    """By position: a tensor's name may hold anything."""
    max_error = result.check.accuracy.max_error if result.check.accuracy else None
    arrays = {f"input_{index}": array for index, array in enumerate(inputs.values())}
    arrays["input_names"] = np.array(list(inputs), str)
    arrays["tuned_max_error"] = np.array(math.inf if max_error is None else max_error)
    for index, (expected, real) in enumerate(answers.values()):
        if job.workload.outputs[index].compared:
            arrays[f"expected_{index}"] = expected
            # Also without the infinite and the deeply masked values.
            arrays[f"compared_{index}"] = real & comparable(expected, expected)
    np.savez(path, allow_pickle=False, **arrays)


def _write_context(
    job: CheckJob, result: Result, folder: Path, launcher: Launcher
) -> dict[str, str]:
    """Returns what the context was made for, which is empty if there is none."""
    model, host = (folder / MODEL_FILE).absolute(), result.cell.device.host
    if precompiled.contexts(files.read_model(model)):
        say("The winner is precompiled already, so it has no separate context.")
        return {}
    if result.check.cpu_ops:
        reason = "Some of its operators run on the CPU."
    elif host.ssh:
        reason = "Its device is on another machine."
    else:
        asked = ContextJob(target=job.target, model=model, context=model.with_name(_CONTEXT_FILE))
        task = Task(jobs.CONTEXT, asked, Limits().timeout_s, python=host.python)
        compiled, _ = launcher.run(task, CompiledContext)
        if compiled.failure is None:
            return compiled.made_for
        asked.context.unlink(missing_ok=True)
        reason = compiled.failure.reason
    say(f"The winner has no precompiled context, so it compiles whenever it is loaded. {reason}")
    return {}


def _tensors(
    job: CheckJob,
    result: Result,
    original: Graph,
    inputs: Mapping[str, Array],
    answers: Mapping[str, tuple[Array, Array]],
) -> str:
    def output(name: str) -> tuple[str, tuple[int, ...] | None]:
        tensor = original.tensor(name)
        # A file may declare a shape that its graph doesn't give.
        is_right = name not in answers or answers[name][0].shape == tensor.shape
        return tensor.dtype, tensor.shape if is_right else None

    ports = (*job.model.inputs, *job.model.outputs)
    return _TENSORS.format(
        inputs=_table({name: (array.dtype.name, array.shape) for name, array in inputs.items()}),
        outputs=_table({name: output(name) for name in original.outputs}),
        demands=demands(result),
        input_ports=_listed(map(_port, job.model.inputs), "[]"),
        output_ports=_listed(map(_port, job.model.outputs), "[]"),
        encodings=_table({p.name: (p.scale, p.zero_point) for p in ports if p.scale is not None}),
    )


def _port(port: Port) -> str:
    arguments = [repr(port.name), repr(port.dtype)]
    if port.channels_last:
        arguments.append("channels_last=True")
    if port.continues is not None:
        arguments.append(f"continues={port.continues}")
    return f"Port({', '.join(arguments)})"


def _table(values: Mapping[str, object]) -> str:
    return _listed((f"{key!r}: {value!r}" for key, value in values.items()), "{}")


def _listed(items: Iterable[str], brackets: str) -> str:
    """On one line if that is short, and else on a line each."""
    texts, opening, closing = list(items), brackets[0], brackets[1]
    if len(line := ", ".join(texts)) <= 70:
        return f"{opening}{line}{closing}"
    return "\n".join([opening, *(f"    {text}," for text in texts), closing])


def _filled(file: str, parts: Mapping[str, str]) -> bytes:
    """A shipped file with these parts in place of its own, and without the marks around them."""

    def part(found: re.Match[str]) -> str:
        indent, name, own = found.groups()
        return textwrap.indent(f"{parts[name]}\n", indent) if name in parts else own

    template = re.sub(r"  # noqa: \w+", "", (_SHIPPED / file).read_text(encoding="utf-8"))
    return re.sub(r"(?ms)^( *)# <(\w+)>\n(.*?)^ *# </\2>\n", part, template).encode()
