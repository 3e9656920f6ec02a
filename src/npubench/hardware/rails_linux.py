"""Linux's energy sensors: powercap, hwmon and batteries."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from npubench.hardware import sysfs
from npubench.hardware.rail import Rail, Reach


def rails(root: Path) -> Iterator[Rail]:
    yield from _powercap(root / "class/powercap")
    yield from _batteries(root)
    yield from _hwmon(root / "class/hwmon")


def _micro(path: Path) -> float:
    return int(path.read_text(encoding="ascii")) / 1e6


def _powercap(folder: Path) -> Iterator[Rail]:
    # A zone `x:0:1` lies inside `x:0`, and a package may be listed again under `x-mmio`.
    for zone in sorted(folder.glob("*:*"), key=lambda zone: ("mmio" in zone.name, zone.name)):
        if not (zone / "energy_uj").exists():
            continue
        name = sysfs.text(zone / "name") or zone.name
        reach = Reach.SYSTEM if name == "psys" else Reach.UNKNOWN
        if zone.name.count(":") > 1:
            outer = sysfs.text(folder / zone.name.rpartition(":")[0] / "name")
            name, reach = f"{outer}/{name}", Reach.PART
        elif name.startswith("package"):
            reach = Reach.PROCESSOR
        yield Rail(
            name=f"powercap:{name}",
            reach=reach,
            read=functools.partial(_micro, zone / "energy_uj"),
            wraps_at_j=(sysfs.number(zone / "max_energy_range_uj") or 0) / 1e6,
        )


def _batteries(root: Path) -> Iterator[Rail]:
    def watts(supply: Path) -> float:
        if sysfs.text(supply / "status") != "Discharging":
            raise ValueError("a battery shows the machine's power only while it is unplugged")
        # Drivers disagree on the sign of a discharge.
        if (supply / "power_now").exists():
            return abs(_micro(supply / "power_now"))
        return abs(_micro(supply / "current_now") * _micro(supply / "voltage_now"))

    for supply in sysfs.batteries(root):
        read = functools.partial(watts, supply)
        yield Rail(name=f"battery:{supply.name}", reach=Reach.SYSTEM, read=read, is_gauge=True)


def _hwmon(folder: Path) -> Iterator[Rail]:
    for chip in sorted(folder.glob("*")):
        # A battery or a charger is listed here too, and shows power while it charges.
        if "POWER_SUPPLY_NAME" in sysfs.text(chip / "device/uevent"):
            continue
        for pattern in ("energy*_input", "power*_average", "power*_input"):
            for file in sorted(chip.glob(pattern)):
                yield _channel(file, functools.partial(_micro, file))
        # An INA3221 has only millivolts and milliamperes. Its higher numbers are no rails.
        if sysfs.text(chip / "name") == "ina3221":
            for current in sorted(chip.glob("curr[1-3]_input")):
                voltage = current.with_name(current.name.replace("curr", "in"))
                if voltage.exists():
                    yield _channel(voltage, functools.partial(_product, voltage, current))


def _product(millivolts: Path, milliamperes: Path) -> float:
    return _micro(millivolts) * _micro(milliamperes) * 1e6


def _channel(file: Path, read: Callable[[], float]) -> Rail:
    channel = file.name.partition("_")[0]
    chip = sysfs.text(file.with_name("name")) or file.parent.name
    label = sysfs.text(file.with_name(f"{channel}_label")) or channel
    return Rail(
        name=f"hwmon:{chip}/{label}",
        # The supply of a whole Jetson module.
        reach=Reach.SYSTEM if label == "VDD_IN" else Reach.UNKNOWN,
        read=read,
        is_gauge=not channel.startswith("energy"),
    )
