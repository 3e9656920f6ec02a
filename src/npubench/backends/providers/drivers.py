"""Ask the GPUs' own drivers what they are, which ONNX Runtime doesn't pass on."""

import ctypes
import struct
import sys
from ctypes import byref, c_int, c_uint32, c_void_p
from dataclasses import dataclass

_VULKAN_KINDS = ("other", "integrated GPU", "discrete GPU", "virtual GPU", "software")
_VULKAN_GPUS, _VULKAN_INSTANCE_CREATE_INFO = (1, 2, 3), 1
_CUDA_CAPABILITY_MAJOR, _CUDA_CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Adapter:
    words: str
    hardware: bool = True
    # NVIDIA's compute capability.
    generation: int = 0


def vulkan() -> list[Adapter]:
    """Empty where Vulkan doesn't start."""
    try:
        library = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    instance, count = c_void_p(), c_uint32()
    # A VkInstanceCreateInfo with nothing set but its type.
    request = (c_uint32 * 16)(_VULKAN_INSTANCE_CREATE_INFO)
    if library.vkCreateInstance(request, None, byref(instance)):
        return []
    library.vkEnumeratePhysicalDevices(instance, byref(count), None)
    handles = (c_void_p * count.value)()
    library.vkEnumeratePhysicalDevices(instance, byref(count), handles)
    adapters = []
    for handle in handles[: count.value]:
        # Room for a VkPhysicalDeviceProperties, of which only the first fields are read.
        properties = (ctypes.c_uint64 * 256)()
        library.vkGetPhysicalDeviceProperties(c_void_p(handle), properties)
        api, _, _, _, number, name = struct.unpack_from("5I256s", properties)
        title, kind = name.partition(b"\0")[0].decode(errors="replace"), _VULKAN_KINDS[number]
        version = f"{api >> 22 & 0x7F}.{api >> 12 & 0x3FF}.{api & 0xFFF}"
        adapters.append(Adapter(f"{title}: {kind}, Vulkan {version}", number in _VULKAN_GPUS))
    library.vkDestroyInstance(instance, None)
    return adapters


def nvidia() -> list[Adapter]:
    """In the order of `device_id`. Empty where there is no driver, or it finds no GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    count, version, device, major, minor = (c_int() for _ in range(5))
    if library.cuInit(0) or library.cuDeviceGetCount(byref(count)):
        return []
    library.cuDriverGetVersion(byref(version))
    driver = f"driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    adapters = []
    for index in range(count.value):
        name = ctypes.create_string_buffer(256)
        library.cuDeviceGet(byref(device), index)
        library.cuDeviceGetName(name, len(name), device)
        library.cuDeviceGetAttribute(byref(major), _CUDA_CAPABILITY_MAJOR, device)
        library.cuDeviceGetAttribute(byref(minor), _CUDA_CAPABILITY_MINOR, device)
        title, capability = name.value.decode(errors="replace"), f"{major.value}.{minor.value}"
        words = f"{title}: compute capability {capability}, {driver}"
        adapters.append(Adapter(words, generation=major.value))
    return adapters
