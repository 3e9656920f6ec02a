"""On a real Snapdragon, have each of npubench's assumptions tested."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from npubench.analysis.fallbacks import failure_words
from npubench.analysis.wording import catalog as wording
from npubench.backends.catalog import BACKENDS
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.privacy import redact_all
from npubench.specs import Host
from npubench.worker.assumptions import ASSUMPTIONS, AssumptionJob, Tried
from npubench.worker.jobs import ASSUMPTION


@dataclass(frozen=True)
class Assumption:
    name: str
    # None where this machine can't tell.
    holds: bool | None
    detail: str


def tested(
    launcher: Launcher, chip: str | None, timeout_s: float, host: Host
) -> Iterator[Assumption]:
    """One at a time, since some are timed, and each in a worker of its own, since any may crash."""
    say("Found a real NPU. Testing what npubench assumes of it.")
    yield Assumption("The chip is a known one", chip is not None, chip or "")
    backend = BACKENDS["qnn"]
    target = replace(backend.validate(None, backend.best_options), silicon=True, chip=chip)
    for name in ASSUMPTIONS:
        job = AssumptionJob(name, target)
        found, _ = launcher.run(Task(ASSUMPTION, job, timeout_s, host.python), Tried, host)
        # A failure after the answer came from closing the device.
        if found.failure and not found.span_unix_s:
            yield Assumption(name, False, redact_all(failure_words(found.failure)))
        else:
            detail = wording.in_full(found.finding) or found.detail
            yield Assumption(name, found.holds, redact_all(detail))
