"""Run a script with this copy of the package, in a Python that need not have it installed.

The package's parent can't go on the path: it may hold another interpreter's numpy.
"""

import importlib.util
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"npubench needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    # This folder's modules must not shadow installed ones.
    sys.path[:] = [
        entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent
    ]
    package = Path(__file__).parents[1]
    spec = importlib.util.spec_from_file_location(package.name, package / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    runpy.run_path(sys.argv[1], run_name="__main__")
