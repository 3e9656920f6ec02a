"""A user's TFLite file as a workload. It is copied as it is, beside an outline of its graph."""

import shutil
from pathlib import Path

from npubench.models import runtime
from npubench.models.formats import STORED_TFLITE, Encodings
from npubench.models.tflite.outline import read_outline
from npubench.models.workloads import dimensions
from npubench.models.workloads.draft import Answer, Draft


def draft(file: Path) -> Draft:
    outline = read_outline(file)
    dimensions.require_tensors(outline)

    def copy(folder: Path) -> None:
        shutil.copyfile(file, folder / STORED_TFLITE)

    return Draft(model=outline, write_weights=copy)


def reference(stored: Path) -> tuple[Answer | None, str]:
    from npubench.models.tflite.interpreter import Interpreter

    try:
        lite = Interpreter(stored.with_name(STORED_TFLITE), "reference")
    except (RuntimeError, ValueError) as error:
        return None, f"LiteRT alone can't run the file ({runtime.plain_message(error)})"

    def answer(feed: runtime.Feed) -> list[runtime.Array]:
        lite.native.reset_all_variables()
        return lite.run(feed.values())

    return answer, "LiteRT's reference kernels"


def encodings(stored: Path) -> Encodings:
    from ai_edge_litert.interpreter import Interpreter

    lite = Interpreter(model_content=stored.with_name(STORED_TFLITE).read_bytes())
    ports = (*lite.get_input_details(), *lite.get_output_details())
    return {port["name"]: port["quantization"] for port in ports if port["quantization"][0]}
