"""`npubench explain`: the breakdown and findings for another tool's profile or log."""

from pathlib import Path
from typing import Annotated

import typer


def explain(
    file: Annotated[Path, typer.Argument(help="A profile or log, recognised by its content.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every number as JSON.")] = False,
) -> None:
    """Say where the time goes in another tool's profile or log, and what to change.

    It reads QNN and Genie profiles, QHAS summaries, ONNX Runtime traces, Vela's CSVs and console
    text, LiteRT and logcat output, Tengine and ncnn logs, and the output of
    onnxruntime_perf_test, OpenVINO's benchmark_app and llama-bench.
    """
    from npubench.commands.explain import explanation

    print(explanation(file, as_json=as_json))
