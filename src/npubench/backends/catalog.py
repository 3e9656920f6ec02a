"""The backends by name."""

from npubench.backends.backend import Backend
from npubench.backends.cpu import Cpu
from npubench.backends.cuda import Cuda
from npubench.backends.litert import LiteRt
from npubench.backends.ort import Ort
from npubench.backends.qnn import Qnn
from npubench.backends.qnn_gpu import QnnGpu
from npubench.backends.vela import Vela
from npubench.backends.webgpu import WebGpu

_ALL = (Cpu(), Qnn(), QnnGpu(), Vela(), LiteRt(), Cuda(), WebGpu(), Ort())
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in _ALL}
