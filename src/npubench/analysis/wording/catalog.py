"""The one way from a finding to its words.

A kind has a template for what was found, and may have a second for what to do. In a template:

    {name}, {name:format}  A value, in a format of Python's or of `_FORMATS`. `#noun` counts.
    [first|second]         The first choice whose values the finding has, or else nothing.
    {name?}                Prints nothing, but its choice needs that value.
    {causes}               The same words of the finding's causes.
    {schemes}, {remedies}  Its remedies of one key, or all of them. No template spells one out, so
                           words and remedies can't disagree.
"""

import re
import shlex
import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from npubench.analysis import words
from npubench.analysis.wording import (
    accuracy,
    attempts,
    estimates,
    operators,
    placement,
    speed,
    tasks,
)
from npubench.finding import Finding, Remedy
from npubench.grouping import grouped

WORDS = {
    **accuracy.WORDS,
    **attempts.WORDS,
    **estimates.WORDS,
    **operators.WORDS,
    **placement.WORDS,
    **speed.WORDS,
    **tasks.WORDS,
    # Words that came finished: from a record of format 1, or from the reader of another's log.
    "stated": ("[{detail}]", "[{advice}]"),
}
_FORMATS: dict[str, Callable[[Any], str]] = {
    "number": words.number,
    "rough": lambda value: words.number(value, 2),
    "estimate": words.estimate,
    "times": words.times,
    "db": words.decibels,
    "list": words.listing,
    "commas": ", ".join,
    "tight": lambda names: shlex.quote(",".join(names)),
    "sentence": words.sentence,
    "pins": lambda names: " ".join(f"--pin {shlex.quote(f'{name}=VALUE')}" for name in names),
    "clock": lambda evidence: "estimated time" if evidence == "compiled" else "time",
    **accuracy.FORMATS,
}
_REMEDIES = {
    "rewrites": "the rewrite {}",
    "schemes": "the scheme {}",
    "outputs": "--outputs {}",
    "after": "--after {}",
    "options": "the options {}",
}
_COSTS = {"macs": "MACs", "traffic": "memory traffic", "call": "the profiled call"}


def detail(finding: Finding) -> str:
    """What was found."""
    return _filled(finding, _templates(finding)[0], detail)


def advice(finding: Finding) -> str:
    """What to do. It names each remedy, even one that a backend added and no template expects."""
    template = _templates(finding)[1]
    named = _fields(template)
    rest = [remedy for remedy in finding.remedies if named.isdisjoint((remedy.key, "remedies"))]
    return f"{_filled(finding, template, advice)} {f'Try {_named(rest)}.' if rest else ''}".strip()


def untried(finding: Finding) -> str:
    """The advice, where nothing has put its remedies to the test."""
    has_remedies = any(part.remedies for part in finding.walk())
    return advice(Finding.of("tried.not", finding) if has_remedies else finding)


def details(findings: Iterable[Finding]) -> str:
    return " ".join(map(detail, findings))


def in_full(finding: Finding | None) -> str:
    return f"{detail(finding)} {advice(finding)}".strip() if finding else ""


def with_cost(finding: Finding, next_step: str | None = None) -> str:
    cost_pct = finding.get("cost_pct")
    cost = "" if cost_pct is None else f"[{cost_pct:.0f}% of {_cost_of(finding)}] "
    step = untried(finding) if next_step is None else next_step
    return f"{cost}{detail(finding)} {step}".strip()


def row(finding: Finding) -> dict[str, Any]:
    """As tables/findings.csv and `explain --json` give it."""
    remedies = grouped((remedy for part in finding.walk() for remedy in part.remedies), repr)
    return {
        "kind": finding.topic,
        "cost_pct": finding.get("cost_pct"),
        "cost_of": _cost_of(finding),
        "evidence": finding.get("evidence"),
        "detail": detail(finding),
        "next_step": untried(finding),
        "remedies": [{remedy.key: remedy.value} for remedy, *_ in remedies],
    }


def advice_key(finding: Finding) -> frozenset[str]:
    """Equal for findings that lead to the same advice, whatever else differs."""
    return frozenset(
        repr((template, [part.get(name) for name in sorted(_fields(template))], part.remedies))
        for part in finding.walk()
        if (template := _templates(part)[1]) or part.remedies
    )


def _cost_of(finding: Finding) -> str | None:
    whole = finding.get("cost_of")
    clock = _FORMATS["clock"](finding.get("evidence"))
    return clock if whole == "time" else _COSTS.get(whole, whole)


def _templates(finding: Finding) -> Sequence[str]:
    entry = WORDS.get(finding.kind, "{unknown_kind}")
    return (entry, "") if isinstance(entry, str) else entry


def _fields(template: str) -> set[str]:
    return set(re.findall(r"{(\w+)", template))


class _Formatter(string.Formatter):
    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Any) -> Any:
        return "" if str(key).endswith("?") else kwargs[key]

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return words.counted(value, format_spec[1:])
        return (
            _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
        )


def _filled(finding: Finding, template: str, of_cause: Callable[[Finding], str]) -> str:
    causes = " ".join(dict.fromkeys(filter(None, map(of_cause, finding.causes))))
    values = {**finding.values, "causes": causes, "remedies": _named(finding.remedies)}
    values |= {own[0].key: _either(own) for own in grouped(finding.remedies, lambda r: r.key)}
    given = {name for name, v in values.items() if v not in (None, "", ()) and v is not False}

    def chosen(choices: re.Match[str]) -> str:
        return next((text for text in choices[1].split("|") if _fields(text) <= given), "")

    # Values go in last, so nothing in a model's names can pass for part of a template.
    try:
        return _Formatter().vformat(re.sub(r"\[(.*?)\]", chosen, template), (), values).strip()
    except (ArithmeticError, LookupError, TypeError, ValueError):
        # An export may be damaged, or come from a later release.
        return f"This npubench has no words for the finding {finding.kind[:40]!r}."


def _named(remedies: Iterable[Remedy]) -> str:
    groups = grouped(remedies, lambda remedy: remedy.key)
    return " or ".join(_REMEDIES.get(own[0].key, "{}").format(_either(own)) for own in groups)


def _either(remedies: Iterable[Remedy]) -> str:
    def shown(remedy: Remedy) -> str:
        value = remedy.value
        if isinstance(value, dict) and remedy.key in ("pin", "bound"):
            return " ".join(f"--{remedy.key} {shlex.quote(f'{n}={v}')}" for n, v in value.items())
        if isinstance(value, dict):
            return ", ".join(f"{name}: {setting}" for name, setting in value.items())
        return value if isinstance(value, str) else _FORMATS["tight"](value)

    return words.listing(map(shown, remedies), last="or")
