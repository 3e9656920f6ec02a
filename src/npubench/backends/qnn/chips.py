"""Qualcomm's chips, with a source for every peak rate.

A new chip's published times go in calibrated/published.csv. Qualcomm publishes no float times for
the 7 Gen 4, the QCM6690 or the QCS6490.
"""

from dataclasses import dataclass

from npubench.backends.vendor import Chip


@dataclass(frozen=True, kw_only=True)
class Snapdragon(Chip):
    # Qualcomm's number for the chip. Its compiler ignores some of the names.
    soc_model: int
    # On-chip memory, as that compiler assumes it by default.
    vtcm_mb: int
    # The chip whose cost model gives time estimates for this one: itself, or a near relative.
    estimated_as: str | None = None
    # Plugins before 2.6 estimate only cycles. This is their ratio to microseconds in plugin 2.7.
    clock_mhz: int | None = None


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
    "qcs9075": Snapdragon(
        title="QCS9075",
        soc_model=77,
        vtcm_mb=8,
        pattern="QCS9075",
        estimated_as="qcs9075",
        clock_mhz=1498,
    ),
    "sa8255": Snapdragon(
        title="SA8255",
        soc_model=52,
        vtcm_mb=8,
        pattern="SA8255",
        estimated_as="sa8255",
        clock_mhz=1498,
    ),
    # To the compiler this is a QCS9075.
    "qcs9100": Snapdragon(
        title="QCS9100",
        soc_model=77,
        vtcm_mb=8,
        pattern="QCS9100",
        estimated_as="qcs9100",
        predicted_as="qcs9075",
        clock_mhz=1498,
    ),
    "sa8540": Snapdragon(
        title="SA8540",
        soc_model=62,
        vtcm_mb=8,
        pattern="SA8540",
        estimated_as="sa8540",
        clock_mhz=1287,
    ),
    "sa8797": Snapdragon(
        title="SA8797",
        soc_model=72,
        vtcm_mb=16,
        pattern="SA8797",
        estimated_as="sa8797",
        clock_mhz=1708,
    ),
}
# The chip whose estimates predict the time on all the others.
FITTED_TO = "sa8255"
DEFAULT_CHIP = "x_elite"
