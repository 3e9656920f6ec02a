"""Run Snakemake for `npubench run`, in the same process, so that killing that ends the run."""

import contextlib
import json
import signal
from collections.abc import Sequence
from pathlib import Path

from npubench.paths import SNAKEFILE
from npubench.workflow import adapter
from npubench.workflow.run import SESSION, SIGNALS, STUDY_KEY, Session


def invoke(study: Path, flags: Sequence[str]) -> int:
    """Returns the exit status. Only who passes Snakemake's flags gets its lines about the jobs."""
    session = Session()

    def shows(is_notable: bool) -> bool:
        # A run that has said why it stops needs no second account.
        return bool(flags) or (is_notable and not session.stop_reason)

    with session.launcher, contextlib.ExitStack() as stack:
        for number in SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(SESSION.reset, SESSION.set(session))
        arguments = ["--snakefile", str(SNAKEFILE), *_with_study(study, list(flags))]
        status = adapter.main(arguments, shows)
    if not status:
        # With nothing to do, Snakemake calls no handler that would have printed them.
        session.show_results()
    return status


def _with_study(study: Path, flags: list[str]) -> list[str]:
    # A second --config would replace the first, so ours joins the user's.
    given = next((flag for flag in ("--config", "-C") if flag in flags), None)
    if given is None:
        flags.append(given := "--config")
    moved = any(flag == "-d" or flag.startswith("--directory") for flag in flags)
    # As a list, because Snakemake would read a bare name such as `1.10` as a number.
    value = json.dumps([(study.absolute() if moved else study).as_posix()], ensure_ascii=False)
    flags.insert(flags.index(given) + 1, f"{STUDY_KEY}={value}")
    return flags
