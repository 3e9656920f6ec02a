"""The study's answers, as sentences computed from its rows."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from npubench.analysis import ceilings, details, gate, outlook, parts, speed
from npubench.analysis.causes import DOUBLED_DB
from npubench.analysis.llm import answers as llm
from npubench.analysis.speed import MOST_WORKLOADS
from npubench.analysis.status import NO_RESULT, other_precision, why_no_estimate
from npubench.analysis.view import View
from npubench.analysis.words import counted, decibels, estimate, listing, number
from npubench.hardware.chips import CHIPS

_NOTABLE_SHARE_PCT = 20
_ACTIONABLE = ("too_fast", "conversion", "io", "spill", "slower_than_expected", "slow_part")


@dataclass(frozen=True)
class Headline:
    question: str
    answer: str


# The pages and the terminal's text both ask.
@functools.lru_cache(maxsize=1)
def headlines(view: View) -> dict[str, Headline]:
    """The questions that the study can answer, by topic."""
    topics: dict[str, tuple[str, Callable[[View], Iterator[str]]]] = {
        "placement": (f"Did it run on the {view.accelerator}?", _placement),
        "accuracy": ("Was it right?", _accuracy),
        "quality": ("Does it still say the same?", llm.quality),
        "speed": ("How fast?", speed.fastest),
        "tokens": ("How many tokens a second?", llm.speed),
        "expected": ("Is that to be expected?", llm.expectation),
        "predictions": ("How fast would a real chip be?", outlook.predictions),
        "normal": ("Is this machine normal?", outlook.normality),
        "verdict": ("Which is faster?", speed.verdicts),
        "warnings": ("Can the times be trusted?", speed.timing_warnings),
        "energy": ("How much energy?", speed.energy),
        "estimates": ("What does the compiler expect?", _estimates),
        "ceilings": ("What is the most that it can do?", _ceilings),
        "costs": ("Where does the time go?", _costs),
        "parts": ("Where does the estimate go?", _parts),
        "repairs": ("What went wrong?", _repairs),
        "advice": ("What should change?", _advice),
        "missing": ("What did not run?", _missing),
    }
    found = {topic: Headline(asked, " ".join(say(view))) for topic, (asked, say) in topics.items()}
    return {topic: headline for topic, headline in found.items() if headline.answer}


def chip_title(chip: Any) -> str:
    return CHIPS[chip].title if chip in CHIPS else "NPU"


def _placement(view: View) -> Iterator[str]:
    rows = view.all_checks[view.all_checks["accelerated"] & ~view.all_checks["predict_only"]]
    # A device's other settings and chips get the same answer, or the tables tell them apart.
    families = rows["device"].map(lambda name: view.devices[name].family or name)
    for name, own in rows.groupby(families, sort=False):
        placed = own[own["device_ops"].notna()]
        if placed.empty:
            yield f"No: nothing ran on {name}."
            continue
        device = view.devices[placed["device"].iloc[0]]
        whole = ((placed["cpu_ops"] == 0) & (placed["device_ops"] > 0)).sum()
        share = f"{whole} of {counted(len(own), 'model')}"
        chips = listing(map(chip_title, placed["chip"].dropna()))
        where = f"{name} ({chips})" if chips else name
        if device.target.silicon and (placed["evidence"] == "compiled").all():
            yield f"Nothing was run. {where} compiles {share} wholly for the {device.accelerator}."
        elif device.target.silicon:
            yield f"On {where}, {share} ran wholly on the {device.accelerator}."
        else:
            stand_in = device.traits.stand_in + (f" for the {chips}" if chips else "")
            yield (
                f"Not on real hardware: {name} used {stand_in}, which puts {share} wholly on "
                f"the {device.accelerator}."
            )
        if not (split := placed[placed["cpu_ops"] > 0]).empty:
            names = split["model"]
            if split["series"].nunique() > 1:
                names = names + " on " + split["series"]
            counts = (
                f"{name} ({r.cpu_ops} of {r.cpu_ops + r.device_ops})"
                for name, r in zip(names, split.itertuples(), strict=True)
            )
            yield f"Operators fall back to the CPU in {listing(counts)}."
        if not (large := placed[placed["fits"].eq(False)]).empty:
            names = large["model"] + " on " + large["series"]
            yield f"The memory is too small for {listing(names)}."


def _accuracy(view: View) -> Iterator[str]:
    compared = view.all_checks.dropna(subset="snr_db")
    unchecked = view.all_checks[
        (view.all_checks["unchecked"] != "") & ~view.all_checks["predict_only"]
    ]
    compared = compared[(compared["unchecked"] == "") | (compared["status"] == "inaccurate")]
    if not compared.empty:
        yield from _errors(compared, gate.describe(view.study.gate))
    if not unchecked.empty:
        first = unchecked.iloc[0]
        scope = "" if compared.empty else f" in {counted(len(unchecked), 'other check')}"
        example = f"{first['model']} on {first['device']}"
        yield f"Nothing was compared{scope}. For {example}: {first['unchecked']}"
    if not compared.empty or not unchecked.empty:
        yield from _precisions(view)


def _errors(rows: pd.DataFrame, limits: str) -> Iterator[str]:
    wrong, worst = rows[rows["status"] == "inaccurate"], rows.loc[rows["least_snr_db"].idxmin()]
    in_part = " in part of an output" if worst["least_snr_db"] < worst["snr_db"] else ""
    passed = f"{len(rows) - len(wrong)} of {counted(len(rows), 'check')}"
    yield (
        f"{passed} passed the error gate of {limits}. The least accurate is {worst['model']} "
        f"on {_where(worst)}, at {decibels(worst['least_snr_db'])} dB{in_part}."
    )
    # Below 40 dB: a float scheme's tiny error can double without mattering.
    lost = (rows["scheme_snr_db"] - rows["snr_db"])[rows["snr_db"] < 40].dropna()
    if not lost.empty and lost.max() > DOUBLED_DB:
        row = rows.loc[lost.idxmax()]
        yield (
            f"The device matters too: {_where(row)} loses {decibels(lost.max())} dB more on "
            f"{row['model']} than the scheme's own rounding explains."
        )


def _precisions(view: View) -> Iterator[str]:
    swaps: dict[str, dict[str, list[str]]] = {}
    for row in view.checks.itertuples():
        if used := other_precision(row.result):
            swaps.setdefault(row.device, {}).setdefault(used, []).append(row.scheme)
    clauses = [
        f"{device} computes " + ", ".join(f"{listing(names)} {how}" for how, names in uses.items())
        for device, uses in swaps.items()
    ]
    if clauses:
        yield f"Not every scheme is what it says: {'; '.join(clauses)}."


def _estimates(view: View) -> Iterator[str]:
    rows = view.checks[view.checks["status"].isin(["ok", "unchecked"])].dropna(subset="estimate_ms")
    groups = list(view.in_focus(rows).groupby("label", sort=False))
    for name, group in groups[:MOST_WORKLOADS]:
        label = f"one decoded token of {name}" if group["is_llm"].any() else name
        by_chip = group.groupby("estimate_for", sort=False)["estimate_ms"].min()
        if len(by_chip) > 1:
            times = (f"{estimate(ms)} ms on the {chip_title(c)}" for c, ms in by_chip.items())
            yield f"For {label} the best estimates are {listing(times, 8)}."
            continue
        best = group.loc[group["estimate_ms"].idxmin()]
        worst = group.loc[group["estimate_ms"].idxmax()]
        names = [best["scheme"], worst["scheme"]]
        if best["series"] != worst["series"]:
            names = [f"{row['scheme']} on {row['series']}" for row in (best, worst)]
        chip, ms = chip_title(best["estimate_for"]), estimate(best["estimate_ms"])
        text = f"For {label} on the {chip} it estimates {ms} ms in {names[0]}"
        if len(group) > 1:
            ratio = number(worst["estimate_ms"] / best["estimate_ms"], 2)
            text += f" and {estimate(worst['estimate_ms'])} ms in {names[1]}, {ratio}x as long"
        yield f"{text}."
    borrowed = rows[rows["estimate_for"] != rows["chip"]]
    if not borrowed.empty:
        stand_in, chip = map(chip_title, borrowed.iloc[0][["estimate_for", "chip"]])
        yield (
            f"The {stand_in} stands in for the {chip}, "
            "which has the same NPU architecture but no cost model."
        )
    if rows["backend"].nunique() > 1:
        yield "Different vendors' compilers don't estimate in the same way."
    if groups:
        yield "Use estimates to rank set-ups: they are not measurements, nor predictions of one."
    reasons = view.checks["result"].map(why_no_estimate)
    yield from outlook.without(view.checks.assign(why=reasons), "why", "estimate")


def _costs(view: View) -> Iterator[str]:
    for device, rows in view.measured_profiles.groupby("device", sort=False):
        top = details.time_by(rows, ["device"], ["op_type"]).iloc[0]
        models = len(rows.drop_duplicates(["label", "scheme"]))
        scope = f", summed over {models} models" if models > 1 else ""
        yield (
            f"On {device}, {top['op_type']} takes the most: {top['share_pct']:.0f}% of the "
            f"profiled time{scope}."
        )
        overhead = rows[rows["kind"] != "compute"].groupby(["label", "scheme"])["share_pct"].sum()
        if not overhead.empty and overhead.max() > _NOTABLE_SHARE_PCT:
            yield (
                f"Converting and moving data takes {overhead.max():.0f}% of "
                f"{' '.join(overhead.idxmax())}."
            )


def _parts(view: View) -> Iterator[str]:
    checks = view.in_focus(view.checks)
    said = {
        f"{row.model} on {row.device}": text
        for row in checks.itertuples()
        if (text := " ".join(parts.sentences(row.result.check)))
    }
    for name, text in list(said.items())[:MOST_WORKLOADS]:
        yield f"For {name}: {text}"
    if "parts" not in view.study.config and checks["predicted_ms"].notna().any():
        yield "To estimate each part of the graph, add --parts, or `parts: true` in the study."


def _ceilings(view: View) -> Iterator[str]:
    shown = view.single_runs.drop_duplicates("series")
    for row in shown.head(2 * MOST_WORKLOADS).itertuples():
        if ceiling := ceilings.of(view.study, row.result):
            parts = [
                f"{number(gops)} GOPS in {precision}" for precision, gops in ceiling.gops.items()
            ]
            if ceiling.gb_per_s:
                parts.append(f"{number(ceiling.gb_per_s)} GB/s")
            if ceiling.floor_ms:
                floor = (number if row.silicon else estimate)(ceiling.floor_ms)
                parts.append(f"{floor} ms for a trivial call")
            how = "Measured on" if row.silicon else "Estimated, not measured, for"
            yield f"{how} {row.series}: {listing(parts, 6) or 'nothing'}."


def _repairs(view: View) -> Iterator[str]:
    """For the cells that are wrong or that fell back, whose reasons say this too."""
    found = view.in_focus(view.findings)
    wrong = found["status"] == "inaccurate"
    fallen = found[~wrong & found["kind"].isin(("unused", "fallback"))]
    yield from _next_steps(pd.concat([found[wrong & (found["rank"] == 1)], _costliest(fallen)]))


def _costliest(found: pd.DataFrame) -> pd.DataFrame:
    """After any reason to distrust a time, which has no cost."""
    return found.sort_values("cost_pct", ascending=False, na_position="first", kind="stable")


def _next_steps(found: pd.DataFrame) -> Iterator[str]:
    for row in found.drop_duplicates("kind").head(MOST_WORKLOADS).itertuples():
        yield f"For {row.model} on {row.series}: {row.detail} {row.next_step}"


def _advice(view: View) -> Iterator[str]:
    found = view.in_focus(view.findings[view.findings["status"] != "inaccurate"])
    actionable = found[found["kind"].isin(_ACTIONABLE) & (found["cost_pct"].fillna(100) >= 20)]
    yield from _next_steps(_costliest(actionable))
    steps = view.ladder[view.ladder["status"] != "inaccurate"].dropna(subset="ms")
    if len(steps) > 1:
        first, best = steps.iloc[0], steps.iloc[steps["ms"].argmin()]
        clock = "time" if pd.notna(best["latency_ms"]) else "estimate"
        asks = f", which asks for: {best['demands']}" if pd.notna(best["demands"]) else ""
        form = number if clock == "time" else estimate
        span = f"from {form(first['ms'])} to {form(best['ms'])} ms"
        yield f"The ladder takes the {clock} {span}{asks}."


def _missing(view: View) -> Iterator[str]:
    for status in NO_RESULT:
        rows = view.all_cells[view.all_cells["status"] == status]
        if not rows.empty:
            first = rows.iloc[0]
            example = "" if len(rows) == 1 else "first "
            yield (
                f"{counted(len(rows), 'cell')} {status}, {example}{first['model']} on "
                f"{first['series']}: {first['reason']}"
            )


def _where(row: Any) -> str:
    return str(row["device"]) + ("" if row["evidence"] == "measured" else f" ({row['evidence']})")
