"""The report's account of how its figures were made."""

import shlex
from typing import Any

import pandas as pd
import yaml

from npubench.analysis import details
from npubench.analysis.view import View
from npubench.analysis.words import counted
from npubench.config.document import without_empty
from npubench.hardware.chips import CHIPS
from npubench.models.schemes.catalog import SCHEMES
from npubench.report import columns as c
from npubench.report.blocks import Block, Code, Paragraph, table
from npubench.store.results import Study

REPRODUCE_FILE = "reproduce.yaml"


def method(view: View) -> list[Block]:
    study, timing = view.study, view.study.config["timing"]
    warmup = (
        counted(timing["warmup"], "warm-up run")
        if "warmup" in timing
        else "a warm-up until times settle"
    )
    length = f"timed runs until the median is steady, for {timing['max_seconds']:g} s at most"
    if "iterations" in timing:
        length = counted(timing["iterations"], "timed run")
    elif "seconds" in timing:
        length = f"timed runs for {timing['seconds']:g} s"
    peaks = {
        f"{CHIPS[device.target.chip].title}: {CHIPS[device.target.chip].peak_source}"
        for device in view.devices.values()
        if device.target.chip in CHIPS and device.target.silicon and device.peak_gops
    }
    origins = details.origins(study, view.summary)
    return [
        Paragraph(
            "Measured figures come from real hardware. Emulated ones come from the vendor's "
            "emulator, which gives the chip's placement and arithmetic but not its speed. "
            "Estimates and memory traffic come from the vendor's compiler.",
            "Evidence.",
        ),
        Paragraph(
            f"Each cell is timed in {counted(timing['rounds'], 'round')}, interleaved with the "
            f"others. A round is a fresh process: {warmup}, then {length}, on bound buffers unless "
            "its scenario says otherwise. The time is the median of the rounds' medians, and the "
            "interval is taken across rounds. A verdict comes from the ratios of rounds that were "
            f"timed together, and differences within {study.same_within_pct:g}% count as none. "
            "A multiply-add is two operations."
            + "".join(f" Peak of the {peak}." for peak in sorted(peaks)),
            "Timing.",
        ),
        Paragraph(
            "SNR is the variance of the float reference over the mean squared error, for the "
            "worst output. A constant answer scores 0 dB at best, and 20 dB is an error of a "
            f"tenth of the output's spread. Below {study.min_snr_db:g} dB a cell is inaccurate.",
            "Accuracy.",
        ),
        *table(
            "Inputs",
            origins,
            [c.WORKLOAD, *(c.words(name.capitalize(), name) for name in origins.columns[1:])],
            folded=len(origins) > 6,
        ),
        *table(
            "Schemes",
            pd.DataFrame(
                {"scheme": view.schemes, "what": [SCHEMES[s].summary for s in view.schemes]}
            ),
            [c.SCHEME, c.words("Meaning", "what")],
        ),
    ]


def machines(view: View) -> list[Block]:
    study = view.study
    named = study.config["report"]["names"]
    known: list[dict[str, Any]] = [
        {"machine": name} | one.facts(with_host=named) for name, one in study.machines.items()
    ]
    rows = pd.DataFrame(known or [{"machine": study.machine.get("processor"), **study.machine}])
    titles = {
        "machine": "Processor",
        "host": "Host",
        "cores": "Cores",
        "memory_gib": "Memory GiB",
        "system": "System",
    }
    versions = "; ".join(
        f"{name} {version or 'absent'}" for name, version in study.versions.items()
    )
    return [
        *table(
            "Machines", rows, [c.words(title, key) for key, title in titles.items() if key in rows]
        ),
        *([Paragraph(f"{versions}.", "Versions.")] if versions else []),
    ]


def reproduction(view: View) -> list[Block]:
    study = view.study
    if study.command:
        return [Paragraph("This report joins exported studies:"), Code(study.command)]
    text = f"{REPRODUCE_FILE}, beside this report, holds the whole study."
    if any(result.cell.workload.file for result in study.results) or "..." in settings_text(study):
        text += " Point its paths at your own copies first."
    command = shlex.join(["npubench", "run", f"results/{study.name}/{REPRODUCE_FILE}"])
    return [Paragraph(text), Code(command), Code(settings_text(study), REPRODUCE_FILE)]


def settings_text(study: Study) -> str:
    settings = without_empty({"name": None, **study.config} | {"name": study.name})
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None)
