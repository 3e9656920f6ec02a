"""Leave Qualcomm's plugin out of the requirements where pip would refuse its wheel.

Otherwise nothing at all would install on RHEL 9 or Amazon Linux 2023. A requirement's marker can't
test the version of glibc, so this is decided on the machine that installs from the source.
"""

import sys
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging import tags

PLUGIN = "onnxruntime-qnn"
PLUGINS_LINUX_WHEELS = {"manylinux_2_35_x86_64", "manylinux_2_34_aarch64"}


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        wanted = self.config["dependencies"]
        if sys.platform == "linux" and PLUGINS_LINUX_WHEELS.isdisjoint(tags.platform_tags()):
            wanted = [requirement for requirement in wanted if not requirement.startswith(PLUGIN)]
        metadata["dependencies"] = wanted
