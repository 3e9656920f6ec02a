"""Start a provider on a tiny model, which is the only way to know that it can start."""

from pathlib import Path

from npubench.backends import native_log
from npubench.backends.providers import complaints
from npubench.backends.providers.discovery import find
from npubench.backends.providers.request import Request
from npubench.backends.providers.session import open_session
from npubench.backends.sessions import nodes_on_device
from npubench.errors import CellError
from npubench.models import runtime
from npubench.store.records import Probe


def probe(request: Request, scratch: Path) -> Probe:
    provider = find(request)
    # Only now, so that a provider which is not there costs no import of onnx.
    from npubench.backends import tiny

    start = native_log.position()
    try:
        session = open_session(request, provider, tiny.FLOAT.write(scratch))
    except Exception as error:
        cause = complaints.first_error(native_log.since(start)) or runtime.plain_message(error)
    else:
        # A provider that fails to start may give a working session too, on the CPU. But one that
        # passes over this model without a complaint may well take others.
        complaint = complaints.first_error(native_log.since(start))
        if nodes_on_device(session) or not complaint:
            return Probe(silicon=not provider.unreal, seen=provider.seen)
        cause = complaint
    name, cure = provider.known.name, provider.known.to_get_device
    if any(key.lower() in cause.lower().replace(" ", "") for key in request.options):
        cure = "Check the device's `options`."
    raise CellError("unavailable", f"The {name} provider can't start: {cause}. {cure}")
