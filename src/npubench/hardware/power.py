"""Whether the machine is on battery or in a power-saving mode, and keeping it awake."""

import contextlib
import ctypes
import sys
from pathlib import Path

import psutil

from npubench.hardware import sysfs

_WINDOWS_SAVERS = {
    "a1841308-3541-4fab-bc81-f71556f20b4a": "the power plan Power saver",
    "961cc777-2547-4f9d-8174-7d86181b8a7a": "the power mode Best power efficiency",
}
# ES_CONTINUOUS, and the requests for the system and the display.
_UNTIL_FURTHER_NOTICE, _SYSTEM_AND_DISPLAY = 0x80000000, 0x3


def keep_awake(on: bool) -> None:
    """On Windows, for as long as this thread lives. A Snapdragon sleeps when its display does."""
    if sys.platform == "win32":
        state = _UNTIL_FURTHER_NOTICE | (_SYSTEM_AND_DISPLAY if on else 0)
        ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint32(state))


def on_battery() -> bool:
    if sys.platform == "linux":
        # psutil goes by the names, so it takes a mouse for a battery and may miss a Snapdragon's.
        return any(
            sysfs.text(supply / "status") == "Discharging" for supply in sysfs.batteries(sysfs.ROOT)
        )
    with contextlib.suppress(Exception):
        battery = psutil.sensors_battery()
        return battery is not None and battery.power_plugged is False
    return False


def saving_plan() -> str:
    """The setting that trades speed for energy, in words. Empty if none is seen."""
    if sys.platform == "win32":
        return _windows_saver()
    return linux_saver(sysfs.ROOT)


def linux_saver(root: Path) -> str:
    profile = sysfs.text(root / "firmware/acpi/platform_profile")
    if profile in ("low-power", "quiet", "cool"):
        return f"the platform profile {profile}"
    for policy in sorted(root.glob("devices/system/cpu/cpufreq/policy*")):
        # Where there is a preference, `powersave` is the usual governor and does reach full speed.
        preference = sysfs.text(policy / "energy_performance_preference")
        if preference in ("power", "balance_power"):
            return f"the energy preference {preference}"
        if not preference and sysfs.text(policy / "scaling_governor") == "powersave":
            return "the governor powersave"
    return ""


if sys.platform == "win32":

    def _windows_saver() -> str:
        import winreg

        # SYSTEM_POWER_STATUS, whose fourth byte is the battery saver's.
        status = ctypes.create_string_buffer(12)
        if ctypes.windll.kernel32.GetSystemPowerStatus(status) and status.raw[3] == 1:
            return "the battery saver"
        path = r"SYSTEM\CurrentControlSet\Control\Power\User\PowerSchemes"
        overlay = f"ActiveOverlay{'Dc' if on_battery() else 'Ac'}PowerScheme"
        for name in ("ActivePowerScheme", overlay):
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as k:
                if saver := _WINDOWS_SAVERS.get(str(winreg.QueryValueEx(k, name)[0]).lower()):
                    return saver
        return ""
