"""Run Snakemake for one of the commands.

It runs in the command's own process. So killing the command ends the run, and a plan that the
command has made is not made again.
"""

import contextlib
import json
import logging
import signal
import sys
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npubench.execution.children import STOPPED
from npubench.execution.launcher import Launcher
from npubench.paths import SNAKEFILE
from npubench.planning import aliases
from npubench.planning.plan import Plan
from npubench.store import outputs
from npubench.store.store import Store
from npubench.workflow import freshness

# A `--config` key that is no part of a study. It names a study file without having Snakemake parse
# it, which takes only strict YAML.
STUDY_KEY = "study"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class Request:
    """What a command and the Snakefile share."""

    store: Store
    launcher: Launcher
    plan: Plan | None = None
    # The texts beside the report to print at the end.
    texts: Sequence[str] = ("summary",)
    # Set by the run: the marker that says the outputs are complete, and why it stopped, if it did.
    closed: Path | None = None
    stop_reason: str | None = None

    def show(self) -> None:
        """Print the results once, if they are complete."""
        encoding = sys.stdout.encoding or "utf-8"
        for name in self.texts if self.closed and self.closed.exists() else ():
            assert self.closed
            text = (self.closed.parents[1] / f"{name}.txt").read_text(encoding="utf-8")
            print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)
        self.texts = ()

    def stop_on_signals(self) -> None:
        """Snakemake alone would let the running job finish, and timing may take hours."""
        for number in _SIGNALS:
            before = signal.getsignal(number)

            def handle(number: int, frame: Any, before: Any = before) -> None:
                self.stop_reason = STOPPED
                self.launcher.children.stop()
                if callable(before):
                    before(number, frame)

            # Only the main thread may, and another program may run Snakemake in one of its own.
            with contextlib.suppress(ValueError):
                signal.signal(number, handle)


REQUEST: ContextVar[Request] = ContextVar("request")


def write_study(study: Mapping[str, Any], folder: Path) -> Path:
    """Keep a command's study beside its outputs, for the user to edit and run."""
    freshness.require_own_folder(folder)
    with outputs.draft_in(folder) as draft:
        (draft / "study.yaml").write_text(aliases.study_text(study), encoding="utf-8")
        outputs.publish(draft, folder)
    return folder / "study.yaml"


def invoke(request: Request, study: Path, flags: Sequence[str], *, quiet: bool = True) -> int:
    """Returns the exit status. With `quiet`, Snakemake's own lines about its jobs are left out."""
    from snakemake import cli
    from snakemake.logging import logger

    def worth_showing(record: logging.LogRecord) -> bool:
        notable = record.levelno > logging.INFO or str(record.msg).startswith("Nothing to be done")
        # A run that has said why it stops needs no second account.
        return not quiet or (notable and not request.stop_reason)

    with contextlib.ExitStack() as stack:
        for number in _SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(REQUEST.reset, REQUEST.set(request))
        stack.callback(logger.removeFilter, worth_showing)
        logger.addFilter(worth_showing)
        try:
            cli.main(["--snakefile", str(SNAKEFILE), *_with_study(study, list(flags))])
        except SystemExit as end:
            if isinstance(end.code, str):
                raise
            if end.code:
                return end.code
    # With nothing to do, Snakemake calls no handler that would have printed them.
    request.show()
    return 0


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
