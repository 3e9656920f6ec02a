"""The entry point of every worker. It loads this copy of the package into any Python 3.11 or later.

The package's parent can't go on the path: it may hold another interpreter's numpy.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        # protocol.OLD_PYTHON, which this Python may be unable to import.
        sys.exit(78)
    here = Path(__file__).resolve().parent
    # This folder's modules must not shadow installed ones.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("npubench", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    from npubench.worker.serve import serve

    serve(sys.argv[1])
