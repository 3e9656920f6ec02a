"""The chips that we know, with a source for every peak rate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Chip:
    title: str
    peak_gops: Mapping[str, float] = field(default_factory=dict)
    memory_gb_per_s: float | None = None
    peak_source: str = ""


@dataclass(frozen=True, kw_only=True)
class Snapdragon(Chip):
    # Qualcomm's number for the chip. Its compiler ignores some of the names.
    soc_model: int
    # On-chip memory, as that compiler assumes it by default.
    vtcm_mb: int
    # Matches the processor's name as the operating system gives it.
    pattern: str
    # The chip whose cost model gives time estimates for this one: itself, or a near relative.
    estimated_as: str | None = None


@dataclass(frozen=True, kw_only=True)
class EthosU(Chip):
    """A design that chip makers license and clock as they choose, so it has no one peak."""

    family: str


SNAPDRAGONS = {
    "x_elite": Snapdragon(
        title="Snapdragon X Elite",
        soc_model=60,
        vtcm_mb=8,
        pattern=r"\bX1[EP-]?\d|SC8380",
        # The same NPU architecture (v73) and the same on-chip memory.
        estimated_as="sa8255",
        peak_gops={"int8": 45_000},
        memory_gb_per_s=135,
        peak_source="Qualcomm's advertised 45 TOPS and 135 GB/s",
    ),
    "x2_elite": Snapdragon(
        title="Snapdragon X2 Elite",
        soc_model=88,
        vtcm_mb=8,
        pattern=r"\bX2[EP-]?\d|SC8480",
        peak_gops={"int8": 80_000},
        peak_source="Qualcomm's advertised 80 TOPS",
    ),
    "8gen1": Snapdragon(title="Snapdragon 8 Gen 1", soc_model=36, vtcm_mb=8, pattern="SM8450"),
    "8gen2": Snapdragon(
        title="Snapdragon 8 Gen 2", soc_model=43, vtcm_mb=8, pattern="SM8550|QC[SM]8550"
    ),
    "8gen3": Snapdragon(title="Snapdragon 8 Gen 3", soc_model=57, vtcm_mb=8, pattern="SM8650"),
    "8elite": Snapdragon(title="Snapdragon 8 Elite", soc_model=69, vtcm_mb=8, pattern="SM8750"),
    "8elite_gen5": Snapdragon(
        title="Snapdragon 8 Elite Gen 5", soc_model=87, vtcm_mb=8, pattern="SM8850"
    ),
    "7gen4": Snapdragon(title="Snapdragon 7 Gen 4", soc_model=86, vtcm_mb=4, pattern="SM7750"),
    "qcs6490": Snapdragon(title="QCS6490", soc_model=93, vtcm_mb=2, pattern="QC[SM]6490"),
    "qcm6690": Snapdragon(title="QCM6690", soc_model=78, vtcm_mb=2, pattern="QC[SM]6690"),
    "qcs8275": Snapdragon(title="QCS8275", soc_model=82, vtcm_mb=8, pattern="QCS8275|QCS8300"),
    # To the compiler this is a QCS9100.
    "qcs9075": Snapdragon(
        title="QCS9075", soc_model=77, vtcm_mb=8, pattern="QCS9075", estimated_as="qcs9075"
    ),
    "sa8255": Snapdragon(
        title="SA8255", soc_model=52, vtcm_mb=8, pattern="SA8255", estimated_as="sa8255"
    ),
    "qcs9100": Snapdragon(
        title="QCS9100", soc_model=77, vtcm_mb=8, pattern="QCS9100", estimated_as="qcs9100"
    ),
    "sa8540": Snapdragon(
        title="SA8540", soc_model=62, vtcm_mb=8, pattern="SA8540", estimated_as="sa8540"
    ),
    "sa8797": Snapdragon(
        title="SA8797", soc_model=72, vtcm_mb=16, pattern="SA8797", estimated_as="sa8797"
    ),
}
# The chip whose estimates predict the time on all the others.
FITTED_TO = "sa8255"
# Each family's sizes, in multiply-adds per cycle.
_ETHOS_SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
ETHOS_US = {
    f"ethos-{family}-{size}": EthosU(title=f"Ethos-{family.upper()}-{size}", family=family)
    for family, sizes in _ETHOS_SIZES.items()
    for size in sizes
}
CHIPS: dict[str, Chip] = {**SNAPDRAGONS, **ETHOS_US}


def identify(processor: str) -> str | None:
    """The chip that a processor's name belongs to, if we know it."""
    return next(
        (name for name, chip in SNAPDRAGONS.items() if re.search(chip.pattern, processor)), None
    )
