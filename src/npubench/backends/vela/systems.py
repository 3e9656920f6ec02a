"""The systems of Arm's vela.ini that go with each NPU. Vela itself accepts any pair."""

from dataclasses import dataclass

from npubench.backends.options import Rule, one_of, refused
from npubench.backends.vendor import Chip
from npubench.errors import InputError, whole_number
from npubench.specs import Target

MODES = ("Performance", "Size")
MODE_OPTION = "optimise"
SHORT_NAMES = {"system_config": "system", "memory_mode": "memory", "arena_cache_size": "sram"}

# Each family's sizes, in multiply-adds per cycle.
_SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
_FAMILIES = {f"ethos-{family}-{size}": family for family in _SIZES for size in _SIZES[family]}
# Chip makers license these designs and clock them as they choose, so none has one peak.
CHIPS = {name: Chip(title=name.title()) for name in _FAMILIES}
# Each family's systems, the default first, and whether the system has DRAM or else flash.
_HAS_DRAM = {
    "u55": {"Ethos_U55_High_End_Embedded": False, "Ethos_U55_Deep_Embedded": False},
    "u65": {
        "Ethos_U65_High_End": True,
        "Ethos_U65_Embedded": False,
        "Ethos_U65_Mid_End": True,
        "Ethos_U65_Client_Server": True,
    },
    "u85": {
        "Ethos_U85_SYS_DRAM_Mid": True,
        "Ethos_U85_SYS_DRAM_Low": True,
        "Ethos_U85_SYS_DRAM_High": True,
        "Ethos_U85_SYS_Flash_Low": False,
        "Ethos_U85_SYS_Flash_High": False,
    },
}
# The presets give no size where the SRAM is shared. This is a large microcontroller's.
_ASSUMED_SRAM_BYTES = 4 << 20
_SRAM_BYTES = {
    "Sram_Only": None,
    "Shared_Sram": None,
    "Dedicated_Sram": None,
    **{f"Dedicated_Sram_{size}KB": size << 10 for size in (256, 384, 512)},
}
# What the smallest NPU can address.
_MOST_BYTES = 1 << 32


@dataclass(frozen=True, kw_only=True)
class System:
    config: str
    memory_mode: str
    sram_bytes: int
    sram_is_assumed: bool
    flash_bytes: int | None
    # For Vela's command line.
    arguments: tuple[str, ...]


def rules(chip: str) -> dict[str, Rule]:
    return {
        "system_config": one_of(*_HAS_DRAM[_FAMILIES[chip]]),
        "memory_mode": one_of(*_SRAM_BYTES),
        "arena_cache_size": _size,
        "flash_size": _size,
        MODE_OPTION: refused("list it under `modes`."),
    }


def system_of(target: Target) -> System:
    """Raises InputError where the options don't make a system."""
    chip, options = target.chip or "", target.options
    systems = _HAS_DRAM[_FAMILIES[chip]]
    config = options.get("system_config", next(iter(systems)))
    mode = options.get("memory_mode", "Dedicated_Sram_384KB" if systems[config] else "Shared_Sram")
    if mode.startswith("Dedicated") and not systems[config]:
        raise InputError(
            f"{mode} keeps activations in DRAM, and {config} has only flash. "
            "Use Shared_Sram or Sram_Only."
        )
    given, flash = options.get("arena_cache_size"), options.get("flash_size")
    if mode == "Dedicated_Sram" and given is None:
        raise InputError("Dedicated_Sram needs its size in bytes, as the option arena_cache_size.")
    known = int(given) if given else _SRAM_BYTES[mode]
    return System(
        config=config,
        memory_mode=mode,
        sram_bytes=known or _ASSUMED_SRAM_BYTES,
        sram_is_assumed=known is None,
        flash_bytes=int(flash) if flash else None,
        arguments=(
            *("--accelerator-config", chip, "--config", "Arm/vela.ini"),
            *("--system-config", config, "--memory-mode", mode),
            *("--optimise", options.get(MODE_OPTION, MODES[0])),
            # Told nothing, Vela would spend more SRAM on speed than the fit is judged against.
            *("--arena-cache-size", str(known or _ASSUMED_SRAM_BYTES)),
        ),
    )


def _size(name: str, value: str) -> str:
    size = whole_number(f"{name}, in bytes,", value, least=1024)
    if size > _MOST_BYTES:
        raise InputError(f"{name} is in bytes, and can be at most {_MOST_BYTES}.")
    return str(size)
