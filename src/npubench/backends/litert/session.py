"""The interpreter that is both checked and timed."""

from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import load_delegate

from npubench.backends.backend import Call, Runner
from npubench.backends.cpu import modes
from npubench.backends.litert import DELEGATE, EMULATED, library
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.models.tflite import files
from npubench.models.tflite.interpreter import Interpreter, Kernels
from npubench.specs import Target


def open_interpreter(target: Target, mode: str, file: Path) -> Interpreter:
    kernels: Kernels = "xnnpack" if target.options[DELEGATE] == "xnnpack" else "builtin"
    delegates = [_delegate(path, target)] if (path := library(target)) else []
    with runtime.failing_as("unsupported", "LiteRT can't load the model: {cause}."):
        return Interpreter(file, kernels, threads=modes.resolve(mode)[0], delegates=delegates)


def delegated(lite: Interpreter) -> tuple[set[int], int]:
    """The positions of the file's operators that a delegate took, and its partitions.

    LiteRT still lists every operator, followed by one node for each partition. A partition holds
    the operators between that node's inputs and its outputs.
    """
    nodes = lite.native._get_ops_details()
    partitions = [node for node in nodes if node["op_name"] == "DELEGATE"]
    producer = {t: n for n in nodes if n["op_name"] != "DELEGATE" for t in n["outputs"]}
    taken: set[int] = set()
    for partition in partitions:
        pending, edge = list(partition["outputs"]), set(partition["inputs"])
        while pending:
            node = producer.get(tensor := pending.pop())
            if node and tensor not in edge and node["index"] not in taken:
                taken.add(node["index"])
                pending.extend(node["inputs"])
    return taken, len(partitions)


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    file = files.own_file(model) or files.written_file(model, integer_edges=False)
    if not file.exists():
        # The store's models may have been cleared since the check wrote it.
        from npubench.models.graph.files import read_model
        from npubench.models.graph.view import Graph
        from npubench.models.tflite.convert import tflite_of

        tflite_of(model, Graph(read_model(model)), integer_edges=False)
    threads = modes.enter(mode)
    first = open_interpreter(target, mode, file)
    arrays, spare = first.taken(feed.values()), [first]

    def bind() -> Call:
        # An interpreter has one set of buffers.
        lite = spare.pop() if spare else open_interpreter(target, mode, file)
        lite.put(arrays)
        invoke: Call = lite.native.invoke
        return invoke

    return Runner(
        bind=bind,
        copying=lambda: first.run(arrays),
        threads=threads,
        device_nodes=len(delegated(first)[0]),
    )


def _delegate(path: str, target: Target) -> Any:
    options = {k: v for k, v in target.options.items() if k not in (DELEGATE, EMULATED)}
    name = Path(path).name
    try:
        return load_delegate(path, options)
    except OSError as error:
        cause = str(error).replace(path, name).removeprefix(f"{name}: ")
        cure = "Check its path, its processor type, and that its own libraries are found"
    except AttributeError:
        cause = "it has no tflite_plugin_create_delegate"
        cure = "Give the library that its vendor calls the external delegate"
    except ValueError as error:
        cause = str(error).partition("\n")[2] or "it refused to start, and gave no reason"
        cure = "Check its options, and that its device and driver are there"
    message = f"The delegate {name} won't load: {runtime.plain_message(cause)}. {cure}."
    raise CellError("unavailable", message)
