"""The lines with which a user's own program sets a provider up as we do."""

from npubench.backends.providers.discovery import find
from npubench.backends.providers.request import Request
from npubench.hardware import machine


def program(request: Request) -> str:
    provider = find(request)
    name, capture = provider.name, provider.known.capture_option
    settings = {key: value for key, value in request.settings.items() if key != capture}
    lines = [f"options.add_session_config_entry({k!r}, {v!r})" for k, v in request.entries.items()]
    lines.append(f"options.intra_op_num_threads = {machine.usable_cores()}")
    if request.is_on(capture):
        lines.append(f"# {capture} is left out: it needs every buffer bound on the device.")
    if provider.known.memory == "cuda":
        lines.append("ort.preload_dlls()")
    if provider.device is None:
        return "\n".join([*lines, f"options.add_provider({name!r}, {settings!r})"])
    if provider.module:
        lines.append(f"import {provider.module} as plugin")
    if provider.library:
        library = "plugin.get_library_path()" if provider.module else repr(provider.library)
        lines.append(f"ort.register_execution_provider_library({name!r}, {library})")
    kind = f"ort.OrtHardwareDeviceType.{provider.device.device.type.name}"
    lines += [
        f"devices = [device for device in ort.get_ep_devices() if device.ep_name == {name!r}]",
        f"device = next(device for device in devices if device.device.type == {kind})",
        f"options.add_provider_for_devices([device], {settings!r})",
    ]
    return "\n".join(lines)
