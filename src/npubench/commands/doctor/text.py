"""What `doctor` prints for a person."""

import textwrap
from collections.abc import Iterator, Mapping

from npubench.analysis.words import placement
from npubench.commands.doctor.survey import DeviceStatus, Survey

_WIDTH = 100
_HOLDS = {True: "holds", False: "FAILS", None: "untested"}


def text(survey: Survey) -> str:
    about = survey.machine
    lines = [
        _wrapped(f"Is an NPU being used? {survey.answer}", ""),
        "",
        f"{about['processor']}, {about['cores']} cores, {about['memory_gib']} GiB",
        f"{about['system']} ({about['python_platform']}), {_versions(survey.versions)}",
        *(f"{d.kind} driver: {d.name} {d.version or ''}".strip() for d in survey.drivers),
    ]
    for device in survey.backends:
        lines += ["", f"{device.name}: {_state(device)}"]
        lines += [_wrapped(words, f"  {label:<10}") for label, words in _details(device)]
    if survey.assumptions:
        lines += ["", "What npubench assumes of this chip:"]
    for claim in survey.assumptions:
        lines.append(_wrapped(f"{claim.name}. {claim.detail}", f"  {_HOLDS[claim.holds]:<10}"))
    return "\n".join(lines)


def _state(device: DeviceStatus) -> str:
    if device.status != "ok":
        return device.status if device.installed else f"{device.status}, not installed"
    if device.silicon:
        return "ok, on real hardware"
    return f"ok, but not on real hardware: it used {device.stand_in}"


def _details(device: DeviceStatus) -> Iterator[tuple[str, str]]:
    yield "packages", _versions(device.versions)
    if device.chip:
        yield "chip", device.chip
    for line in device.seen:
        yield "device", line
    if device.evidence:
        words = ["right answer" if device.status == "ok" else "wrong answer", device.evidence]
        if device.precision:
            words.append(f"in {device.precision}")
        if device.accelerator:
            counts = device.device_ops or 0, device.cpu_ops or 0
            words.append(placement(device.accelerator, *counts))
        yield "tiny run", ", ".join(words)
    if device.remarks:
        yield "note", " ".join(device.remarks)
    if device.reason:
        yield "why", device.reason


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
