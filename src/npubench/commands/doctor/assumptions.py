"""On a real NPU, run its vendor's self-tests of what npubench assumes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from npubench.analysis.fallbacks import failure_words
from npubench.analysis.wording import catalog as wording
from npubench.backends.catalog import BACKENDS
from npubench.backends.vendor import Tried
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.privacy import redact_all
from npubench.specs import Host
from npubench.worker.jobs import METER


@dataclass(frozen=True)
class Assumption:
    name: str
    # None where this machine can't tell.
    holds: bool | None
    detail: str


def tested(
    launcher: Launcher, name: str, chip: str | None, timeout_s: float, host: Host
) -> Iterator[Assumption]:
    """One at a time, since some are timed, and each in a worker of its own, since any may crash."""
    backend = BACKENDS[name]
    if not (backend.vendor and backend.vendor.self_tests):
        return
    say("Found a real NPU. Testing what npubench assumes of it.")
    yield Assumption("The chip is a known one", chip is not None, chip or "")
    target = replace(backend.validate(None, backend.options.best), silicon=True, chip=chip)
    for claim, test in {**backend.vendor.self_tests, "The energy meter ticks": METER}.items():
        tried, _ = launcher.run(Task(test, target, timeout_s, host.python), Tried, host)
        # A failure after the answer came from closing the device.
        if tried.failure and not tried.span_unix_s:
            yield Assumption(claim, False, redact_all(failure_words(tried.failure)))
        else:
            detail = wording.in_full(tried.finding) or tried.detail
            yield Assumption(claim, tried.holds, redact_all(detail))
