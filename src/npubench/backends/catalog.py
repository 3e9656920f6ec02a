"""The backends by name."""

from npubench.backends.backend import Backend
from npubench.backends.cpu import Cpu
from npubench.backends.qnn import Qnn

BACKENDS: dict[str, Backend] = {"cpu": Cpu(), "qnn": Qnn()}
