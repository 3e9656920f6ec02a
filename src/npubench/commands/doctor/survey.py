"""Try every backend's devices side by side, each in a worker, and sum up what came back."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from npubench.backends.catalog import BACKENDS
from npubench.commands.doctor.privacy import scrub
from npubench.execution.launcher import run_worker
from npubench.hardware import machine
from npubench.hardware.drivers import Driver, system_drivers
from npubench.planning import environments
from npubench.specs import HERE, Host
from npubench.store.records import Check, Evidence, Failure, Probe, Site
from npubench.worker.probe import SelfTest, SelfTestJob

_Outcome = tuple[SelfTest, Failure | None]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One device of one backend."""

    backend: str
    options: Mapping[str, str]
    installed: bool
    versions: Mapping[str, str | None]
    status: Literal["ok", "inaccurate", "unsupported", "unavailable", "failed"]
    # The cause and the cure.
    reason: str | None
    accelerator: str | None
    silicon: bool | None
    stand_in: str | None
    chip: str | None
    seen: Sequence[str]
    evidence: Evidence | None
    device_ops: int | None
    cpu_ops: int | None
    precision: str | None
    remarks: Sequence[str]

    @property
    def name(self) -> str:
        return " ".join([self.backend, *self.options.values()])


@dataclass(frozen=True, kw_only=True)
class Survey:
    npu_used: bool
    answer: str
    machine: Mapping[str, str | int]
    versions: Mapping[str, str | None]
    drivers: Sequence[Driver]
    backends: Sequence[Finding]


def survey(backends: Sequence[str], timeout_s: float, host: Host = HERE) -> Survey:
    site = environments.described(host, backends)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:

        def attempt(job: SelfTestJob) -> _Outcome:
            trial, failure = run_worker(
                "probe", job, scratch=Path(scratch), timeout_s=timeout_s, host=host
            )
            return trial or SelfTest(options=job.options or {}), failure

        def visit(backend: str) -> list[Finding]:
            first = attempt(SelfTestJob(backend))
            with ThreadPoolExecutor() as pool:
                rest = pool.map(attempt, [SelfTestJob(backend, more) for more in first[0].others])
                return [_finding(backend, site, *outcome) for outcome in (first, *rest)]

        with ThreadPoolExecutor(len(backends)) as pool:
            findings = [finding for found in pool.map(visit, backends) for finding in found]
    drivers = system_drivers()
    npu_used, answer = conclude(findings, drivers)
    return Survey(
        npu_used=npu_used,
        answer=answer,
        machine=site.described or machine.describe(),
        versions={"npubench": machine.version("npubench"), "python": site.python or None},
        drivers=drivers,
        backends=findings,
    )


def conclude(findings: Sequence[Finding], drivers: Sequence[Driver]) -> tuple[bool, str]:
    """Whether a real NPU ran the model, and that in words."""
    npus = [finding for finding in findings if finding.accelerator == "NPU"]
    if real := [finding for finding in npus if finding.evidence == "measured"]:
        wrong = "".join(f" But {f.name} gave a wrong answer." for f in real if f.status != "ok")
        return True, f"Yes: a real NPU ran a model, through {_names(real)}.{wrong}"
    # A provider that was named without its hardware chose for itself, and may have chosen an NPU.
    silent = [
        finding
        for finding in findings
        if finding.silicon and finding.device_ops and list(finding.options) == ["provider"]
    ]
    sentences = ["No." if npus else "Not by the backends that were tried."]
    if silent:
        sentences = [f"Perhaps: {_names(silent)} ran a model, but doesn't say on what hardware."]
    sentences += [f"{f.name} used {f.stand_in}." for f in npus if f.evidence]
    sentences += [f"The system does have one: {d.name}." for d in drivers if d.kind == "NPU"]
    if broken := [finding for finding in npus if not finding.evidence]:
        sentences.append(f"The cause and the cure are below for {_names(broken)}.")
    return False, " ".join(sentences)


def _names(findings: Sequence[Finding]) -> str:
    return ", ".join(finding.name for finding in findings)


def _finding(name: str, site: Site, trial: SelfTest, failure: Failure | None) -> Finding:
    backend, probe, check = BACKENDS[name], trial.probe or Probe(), trial.check or Check()
    versions = site.packages.get(name) or dict.fromkeys(backend.packages)
    reason = _explained(failure, list(versions)) if failure else None
    if not failure and not trial.right:
        reason = "The tiny model's answer is wrong. Update the device's driver and the runtime."
    # What the run itself showed outranks the probe.
    silicon = check.evidence == "measured" if trial.check else probe.silicon
    return Finding(
        backend=name,
        options=trial.options,
        installed=bool(trial.probe) or all(versions.values()),
        versions=versions,
        status=failure.status if failure else "ok" if trial.right else "inaccurate",
        reason=reason and scrub(reason),
        accelerator=trial.accelerator,
        silicon=silicon if trial.probe else None,
        stand_in=backend.stand_in if trial.probe and not silicon else None,
        chip=probe.chip,
        seen=[scrub(line) for line in probe.seen],
        evidence=check.evidence,
        device_ops=check.device_ops if trial.check else None,
        cpu_ops=check.cpu_ops if trial.check else None,
        precision=check.precision,
        remarks=[scrub(remark) for remark in check.remarks],
    )


def _explained(failure: Failure, packages: Sequence[str]) -> str:
    """A backend that knows the cause gives the cure too. A crash or a hang has none yet."""
    if failure.timed_out_s:
        return (
            f"It gave no answer in {failure.timed_out_s:g} s. Try again with a longer --timeout; "
            "if it still hangs, update the device's driver."
        )
    if failure.status == "failed":
        return f"{failure.reason} Reinstall {', '.join(packages)}, and update the device's driver."
    return failure.reason
