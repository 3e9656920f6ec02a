"""Write docs/operators.md from a run of the study `operators`.

npubench run operators
python docs/generate_operators.py results/operators
"""

import sys
import textwrap
from pathlib import Path

from npubench.analysis.prose import operators as prose
from npubench.analysis.prose import scope
from npubench.analysis.view import View
from npubench.backends.qnn.session import compiler_version
from npubench.hardware.machine import version
from npubench.report import markup, operators
from npubench.store import archive


def page(view: View) -> str:
    versions = view.study.versions
    # A run records the package's version, and only the package knows its compiler's.
    if versions["onnxruntime-qnn"] != version("onnxruntime-qnn"):
        sys.exit("That run used another onnxruntime-qnn than this Python has. Run the study again.")
    packages = (f"{name} {versions[name]}" for name in ("onnxruntime-qnn", "onnxruntime", "onnx"))
    template = Path(__file__).with_name("operators.md.in").read_text(encoding="utf-8")
    return template.format(
        evidence=_wrapped(" ".join(scope.measured(view))),
        versions=f"The compiler is QNN {compiler_version()}, with {', '.join(packages)}.",
        learned="\n".join(_wrapped(f"- {point.lead}", "  ") for point in prose.learned(view)),
        method=f"{_wrapped(prose.SCOPE)}\n\n{_wrapped(prose.method(view))}",
        tables="\n".join(
            f"## {table.title}\n\n{markup.markdown_table(table)}"
            for table in operators.tables(view)
        ),
    )


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 105, subsequent_indent=indent)


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    text = page(View(archive.load(Path(folder))))
    Path(__file__).with_name("operators.md").write_text(text, encoding="utf-8", newline="\n")
