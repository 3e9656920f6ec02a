"""Windows' energy meters, through its performance counters."""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator, Mapping

from npubench.hardware.rail import Rail, Reach

_JOULES_PER_PICOWATT_HOUR = 3.6e-9
_MORE_DATA = 0x800007D2

Counters = Callable[[], Mapping[str, int]]


def rails(counters: Counters) -> Iterator[Rail]:
    def joules(name: str) -> float:
        if (value := counters().get(name)) is None:
            raise ValueError("its counter has gone")
        return value * _JOULES_PER_PICOWATT_HOUR

    # `_Total` adds up overlapping rails, and so counts some energy twice.
    for name in (name for name in counters() if name.lower() != "_total"):
        reach = Reach.PROCESSOR if name.lower().endswith("_pkg") else Reach.PART
        yield Rail(
            name=f"meter:{name}",
            reach=Reach.SYSTEM if name.lower() in ("sys", "system") else reach,
            read=functools.partial(joules, name),
        )


class _Item(ctypes.Structure):
    """PDH_RAW_COUNTER_ITEM_W."""

    _fields_ = (
        ("name", ctypes.c_wchar_p),
        ("status", ctypes.c_uint32),
        ("time_stamp", ctypes.c_uint32 * 2),
        ("first", ctypes.c_int64),
        ("second", ctypes.c_int64),
        ("multi_count", ctypes.c_uint32),
    )


if sys.platform == "win32":

    def open_counters() -> Counters:
        pdh, query, counter = ctypes.WinDLL("pdh"), ctypes.c_void_p(), ctypes.c_void_p()
        # By the English name, which holds in every language of Windows.
        if pdh.PdhOpenQueryW(None, None, ctypes.byref(query)) or pdh.PdhAddEnglishCounterW(
            query, r"\Energy Meter(*)\Energy", None, ctypes.byref(counter)
        ):
            return dict

        def read() -> dict[str, int]:
            size, count = ctypes.c_uint32(), ctypes.c_uint32()
            ask = functools.partial(
                pdh.PdhGetRawCounterArrayW, counter, ctypes.byref(size), ctypes.byref(count)
            )
            if pdh.PdhCollectQueryData(query) or ask(None) & 0xFFFFFFFF != _MORE_DATA:
                return {}
            buffer = ctypes.create_string_buffer(size.value)
            if ask(buffer):
                return {}
            return {item.name: item.first for item in (_Item * count.value).from_buffer(buffer)}

        return read
