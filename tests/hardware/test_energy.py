"""On sensor trees made here: no reader has met real hardware."""

import os
import sys
import time
from pathlib import Path

import pytest

from npubench.errors import CellError
from npubench.hardware import power, rails_linux, rails_windows, sensors, sysfs
from npubench.hardware.rail import Meter, Rail, Reach
from npubench.specs import Metering
from npubench.worker.energy import metered

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Linux's file names hold colons")


def put(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / "new").write_text(f"{value}\n")
        (folder / "new").replace(folder / name)
    return folder


def zone(root, number, name, energy_uj=0):
    folder = root / "class/powercap" / number
    return put(folder, name=name, energy_uj=energy_uj, max_energy_range_uj=10**8)


def chosen(root, name=None):
    return sensors.choose(rails_linux.rails(root), name)


def test_nested_rails_are_never_added_but_sockets_are(tmp_path):
    zone(tmp_path, "intel-rapl:0", "package-0")
    zone(tmp_path, "intel-rapl:0:0", "core")
    zone(tmp_path, "intel-rapl-mmio:0", "package-0")
    zone(tmp_path, "intel-rapl:1", "package-1")
    assert [r.name for r in chosen(tmp_path)] == ["powercap:package-0", "powercap:package-1"]
    zone(tmp_path, "intel-rapl:2", "psys")
    assert [r.name for r in chosen(tmp_path)] == ["powercap:psys"]
    assert len(chosen(tmp_path, "powercap:package-0/core")) == 1
    with pytest.raises(CellError, match="Did you mean 'powercap:psys'"):
        chosen(tmp_path, "powercap:sys")


def test_a_counter_that_wraps_twice_is_followed(tmp_path):
    folder = zone(tmp_path, "intel-rapl:0", "package-0", 90 * 10**6)
    meter = Meter(chosen(tmp_path))
    for joules in (10, 70, 5):
        put(folder, energy_uj=joules * 10**6)
        meter.poll()
    assert meter.joules == pytest.approx(20 + 60 + 35)


@pytest.mark.parametrize(
    ("path", "files", "name"),
    [
        ("hwmon/hwmon0", {"name": "ina", "power1_average": 6 * 10**6}, "hwmon:ina/power1"),
        ("power_supply/BAT0", {"power_now": -6 * 10**6}, "battery:BAT0"),
        ("power_supply/BAT0", {"current_now": 500_000, "voltage_now": 12 * 10**6}, "battery:BAT0"),
    ],
)
def test_a_gauge_is_added_up_over_time(tmp_path, path, files, name):
    put(tmp_path / "class" / path, type="Battery", status="Discharging", **files)
    rails = chosen(tmp_path)
    meter = Meter(rails, clock=iter([0, 2.5]).__next__)
    meter.poll()
    assert (rails[0].name, meter.joules) == (name, pytest.approx(15))


def test_each_missing_sensor_has_its_reason(tmp_path, monkeypatch):
    with pytest.raises(CellError, match="no energy sensor"):
        chosen(tmp_path)
    put(tmp_path / "class/power_supply/BAT0", type="Battery", status="Charging", power_now=5)
    with pytest.raises(CellError, match="only while it is unplugged"):
        chosen(tmp_path)
    counter = zone(tmp_path, "intel-rapl:0", "psys") / "energy_uj"
    counter.chmod(0)
    if os.access(counter, os.R_OK):
        # Root may read anything, so there the refusal is planted.
        read_text = Path.read_text

        def refusing(path, **options):
            if path == counter:
                raise PermissionError(13, "Permission denied", str(path))
            return read_text(path, **options)

        monkeypatch.setattr(Path, "read_text", refusing)
    with pytest.raises(CellError, match=r"permission denied\. Make .*energy_uj readable"):
        chosen(tmp_path)


def test_the_runs_own_energy_is_metered_between_two_idle_spells(tmp_path):
    folder, used = zone(tmp_path, "intel-rapl:0", "psys"), [0]

    def work():
        used[0] += 3000
        put(folder, energy_uj=used[0] % 10**8)
        return 1

    how = Metering(seconds=0.3, idle_seconds=0.05)
    energy = metered(chosen(tmp_path), how, lambda: work)
    assert energy.joules / energy.runs == pytest.approx(0.003)
    assert (energy.idle_watts, energy.whole_system) == ((0, 0), True)
    with pytest.raises(CellError, match="showed no energy"):
        metered(chosen(tmp_path), how, lambda: lambda: 1)


def test_windows_takes_the_system_rail_in_picowatt_hours():
    counters = {"cpu_cluster_0": 0, "sys": 0, "gpu": 0, "_Total": 0}
    (rail,) = sensors.choose(rails_windows.rails(lambda: counters), None)
    meter = Meter([rail])
    counters["sys"] = 10**12
    meter.poll()
    assert (rail.name, meter.joules) == ("meter:sys", pytest.approx(3600))


def test_a_power_saving_plan_is_told_from_the_usual_governor(tmp_path):
    policy = put(tmp_path / "devices/system/cpu/cpufreq/policy0", scaling_governor="powersave")
    assert power.linux_saver(tmp_path) == "the governor powersave"
    put(policy, energy_performance_preference="balance_performance")
    assert power.linux_saver(tmp_path) == ""
    put(tmp_path / "firmware/acpi", platform_profile="low-power")
    assert "low-power" in power.linux_saver(tmp_path)


def test_a_meter_that_ticks_slowly_is_read_from_tick_to_tick(monkeypatch):
    """Ten watts while it works, on a clock that only work and sleep advance."""
    now, used = [0.6], [0.0, 0.0]

    def pass_time(seconds, watts=1):
        used[0] += watts * seconds
        if int(now[0] + seconds) > int(now[0]):
            used[1] = used[0]
        now[0] += seconds
        return 1

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", pass_time)
    rail = Rail(name="sys", reach=Reach.SYSTEM, read=lambda: used[1])
    how = Metering(seconds=2.5, idle_seconds=1.3)
    energy = metered([rail], how, lambda: lambda: pass_time(0.01, watts=10))
    assert energy.joules / energy.runs == pytest.approx(0.1, rel=0.01)


def test_no_rail_is_guessed_and_a_charging_battery_is_none(tmp_path):
    hwmon = tmp_path / "class/hwmon"
    put(hwmon / "hwmon0", name="BAT0", power1_input=30 * 10**6)
    put(hwmon / "hwmon0/device", uevent="POWER_SUPPLY_NAME=BAT0")
    with pytest.raises(CellError, match="no energy sensor"):
        chosen(tmp_path)
    put(hwmon / "hwmon1", name="amdgpu", power1_input=1, power2_input=1)
    with pytest.raises(CellError, match=r"Set energy\.rail .*amdgpu/power1, hwmon:amdgpu/power2"):
        chosen(tmp_path)
    (zone(tmp_path, "intel-rapl:0", "package-0") / "energy_uj").write_text("unreadable")
    with pytest.raises(CellError, match="package-0 can't be read"):
        chosen(tmp_path)


def test_a_jetsons_sensor_has_only_millivolts_and_milliamperes(tmp_path):
    channels = {"in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 1200}
    channels |= {"in2_label": "VDD_SOC", "in2_input": 5000, "curr2_input": 300}
    put(tmp_path / "class/hwmon/hwmon0", name="ina3221", **channels)
    (rail,) = chosen(tmp_path)
    assert (rail.name, rail.is_gauge) == ("hwmon:ina3221/VDD_IN", True)
    assert rail.read() == pytest.approx(6)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's power supplies")
def test_a_mouse_is_no_battery_but_a_snapdragons_is(tmp_path, monkeypatch):
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)
    supplies = tmp_path / "class/power_supply"
    put(supplies / "hidpp_battery_0", type="Battery", scope="Device", status="Discharging")
    put(supplies / "qcom-battmgr-bat", type="Battery", status="Charging")
    assert not power.on_battery()
    put(supplies / "qcom-battmgr-bat", status="Discharging")
    assert power.on_battery()
