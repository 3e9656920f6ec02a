"""Make the change to a study that a finding's remedy asks for."""

from collections.abc import Mapping
from typing import Any

from npubench.config.document import from_values
from npubench.config.schema import parse_config
from npubench.finding import Remedy


def applied(remedy: Remedy, study: Mapping[str, Any], sweep: int, device: str) -> dict[str, Any]:
    """A copy of the study, changed in the sweep and the device that the finding's cell is from."""
    changed = parse_config(from_values(study)).model_dump(exclude_none=True)
    own = changed["sweeps"][sweep]
    match remedy.key, remedy.value:
        case "rewrites", name:
            own["rewrites"] = [f"{given}+{name}" for given in own.get("rewrites", ())] or name
        case "accuracy", limits:
            changed["accuracy"] |= limits
        case "params", params:
            own["params"] |= params
        case "options", dict(options):
            # A sweep's options go to all of its devices, and win over a device's own.
            own["options"] = {k: v for k, v in own["options"].items() if k not in options}
            entries = {entry.get("name", entry["backend"]): entry for entry in changed["devices"]}
            entries[device]["options"] |= options
        case key, value:
            own[key] = value
    return changed
