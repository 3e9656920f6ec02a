"""What a language model's folder gets for Qualcomm's NPU: compiled graphs, and a chat program."""

import json
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from npubench.backends.qnn import session, winner
from npubench.backends.qnn.options import MODES
from npubench.backends.sessions import assigned
from npubench.errors import CellError
from npubench.specs import Target


def stages(
    target: Target, mode: str | None, graphs: Mapping[str, Path], folder: Path
) -> list[dict[str, Any]]:
    """Compile each graph into the folder, and give its entry in genai_config.json."""
    for name, graph in graphs.items():
        # A side file has no size limit. genai loads both contexts into one, so their names differ.
        entries = {"ep.context_embed_mode": "0", "ep.context_node_name_prefix": name}
        entries = session.writing_context(folder / f"{name}.onnx") | entries
        if assigned(session.open_session(target, graph, {}, entries=entries), on_cpu=True):
            raise CellError("failed", f"The compiled {name} graph is not wholly on the NPU.")
    made_for = winner.chip_of(target) | {"onnxruntime-qnn": metadata.version("onnxruntime-qnn")}
    own = {"chat.py": Path(__file__).with_name("shipped_chat.py").read_bytes()}
    own["made_for.json"] = json.dumps(made_for, indent=2).encode()
    for name, content in (winner.files(target) | own).items():
        (folder / name).write_bytes(content)
    provider = {"backend_type": "htp", "htp_performance_mode": mode or MODES[0]}
    options = {"session.disable_cpu_ep_fallback": "1", "provider_options": [{"QNN": provider}]}
    return [{"filename": f"{name}.onnx", "session_options": options} for name in graphs]
