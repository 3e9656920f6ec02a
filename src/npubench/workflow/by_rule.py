"""The step that each of the workflow's rules does."""

import functools
from collections.abc import Callable

from npubench.workflow import steps
from npubench.workflow.advising import advise
from npubench.workflow.rounds import time_cells

STEPS: dict[str, Callable[..., None]] = {
    **steps.FOR_ONE_RECORD,
    "time": time_cells,
    "advise": advise,
    "index": steps.write_index,
    "tabulate": functools.partial(steps.publish, wanted=["tables"]),
    "plot": functools.partial(steps.publish, wanted=["figures"]),
    "report": functools.partial(steps.publish, wanted=["pages"]),
}
