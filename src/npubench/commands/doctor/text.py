"""What `doctor` prints for a person."""

import textwrap
from collections.abc import Iterator, Mapping

from npubench.commands.doctor.survey import Finding, Survey
from npubench.store.records import placement_line

_WIDTH = 100


def text(survey: Survey) -> str:
    about = survey.machine
    lines = [
        _wrapped(f"Is an NPU being used? {survey.answer}", ""),
        "",
        f"{about['processor']}, {about['cores']} cores, {about['memory_gib']} GiB",
        f"{about['system']} ({about['python_platform']}), {_versions(survey.versions)}",
        *(f"{d.kind} driver: {d.name} {d.version or ''}".strip() for d in survey.drivers),
    ]
    for finding in survey.backends:
        lines += ["", f"{finding.name}: {_state(finding)}"]
        lines += [_wrapped(words, f"  {label:<10}") for label, words in _details(finding)]
    return "\n".join(lines)


def _state(finding: Finding) -> str:
    if finding.status != "ok":
        return finding.status if finding.installed else f"{finding.status}, not installed"
    if finding.silicon:
        return "ok, on real hardware"
    return f"ok, but not on real hardware: it used {finding.stand_in}"


def _details(finding: Finding) -> Iterator[tuple[str, str]]:
    yield "packages", _versions(finding.versions)
    if finding.chip:
        yield "chip", finding.chip
    for line in finding.seen:
        yield "device", line
    if finding.evidence:
        words = ["right answer" if finding.status == "ok" else "wrong answer", finding.evidence]
        words += [f"in {finding.precision}"] * bool(finding.precision)
        if finding.accelerator:
            counts = finding.device_ops or 0, finding.cpu_ops or 0
            words.append(placement_line(finding.accelerator, *counts))
        yield "tiny run", ", ".join(words)
    if finding.remarks:
        yield "note", " ".join(finding.remarks)
    if finding.reason:
        yield "why", finding.reason


def _versions(versions: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name} {version or '(missing)'}" for name, version in versions.items())


def _wrapped(words: str, label: str) -> str:
    return textwrap.fill(
        words,
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
