"""What differs between the vendors whose predictions are calibrated here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from npubench.analysis.fit import Fit
from npubench.backends import intel, qnn
from npubench.backends.backend import Backend
from npubench.backends.vendor import Predictor, Vendor
from npubench.function import Function
from npubench.specs import Target

_HERE = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class Calibration:
    backend: Backend
    networks: Path
    # What the names of its results' folder and of its page in the manual end in.
    suffix: str = ""
    # From the backend's default target to the set-up that was measured.
    as_published: Callable[[Target], Target]
    # What the NPU computes in, for the precisions that were measured.
    precisions: tuple[str, ...]
    # A chip needs this many measurements, and each of its precisions this many.
    least_cases: int = 40
    least_per_precision: int = 10
    # With few families, all designs share one band, and the page has a more lenient test too.
    has_few: bool = False
    # The page and the figure show these chips in detail.
    detailed: tuple[str, ...]
    # For the page: what `float`, `w8a8` and so on mean, and what else a reader must know.
    notes: tuple[str, ...]
    # Each gives further sections of the page, from the fit.
    more_sections: tuple[Callable[[Fit], list[str]], ...] = ()

    @property
    def vendor(self) -> Vendor:
        assert self.backend.vendor
        return self.backend.vendor

    @property
    def predictor(self) -> Predictor:
        assert self.vendor.predictor
        return self.vendor.predictor


QUALCOMM = Calibration(
    backend=qnn.BACKEND,
    networks=_HERE / "networks.yaml",
    as_published=Function("npubench.backends.qnn.estimates:as_published"),
    precisions=("fp16", "int8", "int16xint8"),
    detailed=("x_elite", "8gen3", "8elite"),
    notes=(
        "`w8a8` and `w8a16` are Qualcomm's names for 8-bit weights with 8-bit or 16-bit "
        "activations.",
    ),
    more_sections=(
        Function("calibration.cross_checks.page:sections"),
        Function("calibration.decoders:sections"),
    ),
)
INTEL = Calibration(
    backend=intel.BACKEND,
    networks=_HERE / "networks_intel.yaml",
    suffix="-intel",
    as_published=lambda target: Target(backend=target.backend, chip="lunar_lake"),
    precisions=("fp16", "int8"),
    least_cases=20,
    least_per_precision=4,
    has_few=True,
    detailed=("lunar_lake",),
    notes=(
        "`float` is fp16, as Microsoft measured it. **Its files name no chip: Lunar Lake is "
        "inferred**\n  from its READMEs, which name a Core Ultra 7 258V.",
        "`w8a8` is 8-bit weights and activations, as Intel measured them on a Core Ultra 9 288V.",
    ),
)
VENDORS = {own.backend.name: own for own in (QUALCOMM, INTEL)}
