"""Do the job of one rule by hand. `snakemake -n -p` shows the command for each.

python scripts/step.py prepare|build|check PLAN RECORD
python scripts/step.py time|advise|index|tabulate|plot|report PLAN
"""

import sys
from pathlib import Path

from npubench.errors import InputError, StoppedError, choose, in_words
from npubench.execution.launcher import Launcher
from npubench.planning.plan import read_plan
from npubench.store.store import Store
from npubench.workflow.by_rule import STEPS
from npubench.workflow.context import WRITE_PLAN, Context
from npubench.workflow.progress import Progress


def main(rule: str = "", plan_file: str = "", *record: str) -> None:
    step = STEPS[choose("rule", rule, STEPS)]
    if not Path(plan_file).is_file():
        raise InputError(f"the second argument must be a plan's file. {WRITE_PLAN}")
    plan, store = read_plan(Path(plan_file)), Store()
    store.lock()
    with Launcher() as launcher:
        step(Context(plan, store, launcher, Progress(plan)), *record)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (InputError, StoppedError, OSError) as error:
        sys.exit(f"error: {in_words(error)}")
