"""The generated workloads by name. Planning reads this table, so it imports no graph code."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from npubench.errors import InputError, choose, whole_number
from npubench.specs import Value, WorkloadSpec

# planning/operators.py knows its parameters.
OPERATOR = "operator"


@dataclass(frozen=True)
class Generator:
    # What a sentence calls it.
    title: str
    # `module:function` in this package. The function takes a Network and the parameters.
    function: str
    sizes: Mapping[str, int]
    # About how many elements its larger tensors have, without building them.
    tensors: Callable[[Any], Iterable[int]]
    # Pairs of sizes where the first must be a multiple of the second.
    multiples: tuple[tuple[str, str], ...] = ()
    # Parameters that change how the work is laid out, but not the work: a size with its default,
    # or words with the default first. They show in the outputs only if a study sets them.
    forms: Mapping[str, int | tuple[str, ...]] = field(default_factory=dict)
    # For a reader who must know what its sizes mean.
    about: str = ""

    @property
    def defaults(self) -> dict[str, Value]:
        forms = {
            name: form if isinstance(form, int) else form[0] for name, form in self.forms.items()
        }
        return {**self.sizes, **forms}

    def extent(self, params: Mapping[str, Value]) -> tuple[int, int]:
        """The elements of its largest tensor, and how often a part of its graph is repeated."""
        p = SimpleNamespace(**{"layers": 1, "form": "", **self.defaults, **params})
        per_head = p.form in ("split", "conv") and "batch" in params
        return max(self.tensors(p)), p.batch if per_head else p.layers

    def parse(self, name: str, text: str) -> Value:
        words = self.forms.get(name)
        return choose(name, text, words) if isinstance(words, tuple) else whole_number(name, text)

    def complete(self, given: Mapping[str, Value]) -> dict[str, Value]:
        params = {**self.sizes, **given}
        for size, unit in self.multiples:
            if int(params[size]) % int(params[unit]):
                raise InputError(
                    f"{size} ({params[size]}) must be a multiple of {unit} ({params[unit]})."
                )
        return params


# Each one's title and module.
NETWORKS = {
    "squeezenet_v1_1": ("SqueezeNet 1.1", "mobile"),
    "mobilenet_v1": ("MobileNetV1", "mobile"),
    "mobilenet_v2": ("MobileNetV2", "mobile"),
    "mobilenet_v3": ("MobileNetV3", "mobile"),
    "shufflenet_v2": ("ShuffleNetV2", "mobile"),
    "mobilefacenet": ("MobileFaceNet", "mobile"),
    "resnet18": ("ResNet-18", "classic"),
    "resnet50": ("ResNet-50", "classic"),
    "googlenet": ("GoogLeNet", "classic"),
    "inception_v3": ("Inception-v3", "classic"),
    "vgg16": ("VGG-16", "classic"),
    "mobilenet_ssd": ("MobileNet-SSD", "detectors"),
    "retinaface": ("RetinaFace", "detectors"),
    "yolov3_tiny": ("YOLOv3-tiny", "detectors"),
}
_VARIANTS = {"mobilenet_v2": "the heavier Caffe version"}


def _product(batch: int, m: int, n: int, k: int) -> tuple[int, ...]:
    return batch * m * k, batch * k * n, batch * m * n


def _attention(p: Any) -> tuple[int, ...]:
    return p.batch * p.heads * p.tokens**2, *_product(1, p.batch * p.tokens, p.width, p.width)


# VGG's first feature map, which no other network's is much above.
_LARGEST_MAP = 64 * 224 * 224
# The layers' default sizes are those of the Whisper-tiny encoder.
_ATTENTION = {"batch": 1, "tokens": 1500, "width": 384, "heads": 6}
WORKLOADS = {
    "matmul": Generator(
        "the MatMul",
        "matmul:matmul",
        {"batch": 6, "m": 1500, "n": 1500, "k": 256},
        lambda p: _product(p.batch, max(p.m, p.pad), max(p.n, p.pad), p.k),
        forms={
            "pad": 1,
            "weights": ("live", "constant"),
            "form": ("batched", "heads_first", "flat", "transposed", "split", "conv"),
        },
        about="an m-by-k matrix A times a k-by-n matrix B, for each of a batch of attention heads",
    ),
    "chain": Generator(
        "the chain of products",
        "ceiling:chain",
        {"width": 512, "layers": 8, "rows": 1024},
        lambda p: _product(1, p.rows, p.width, p.width),
        forms={"form": ("conv", "matmul")},
    ),
    "stream": Generator(
        "the stream of additions",
        "ceiling:stream",
        {"mega_elements": 16},
        lambda p: [p.mega_elements << 20],
    ),
    "dispatch": Generator("the trivial model", "ceiling:dispatch", {}, lambda p: [32]),
    "linear": Generator(
        "the linear layer",
        "layers:linear",
        {"batch": 1, "m": 1500, "n": 384, "k": 384},
        lambda p: _product(1, p.batch * p.m, p.n, p.k),
        about="m rows of k values, times constant k-by-n weights",
    ),
    "conv": Generator(
        "the convolution",
        "layers:conv",
        {"batch": 1, "height": 56, "width": 56, "channels": 64, "filters": 64}
        | {"kernel": 3, "stride": 1, "groups": 1},
        lambda p: (
            p.batch * p.height * p.width * max(p.channels, p.filters),
            p.filters * p.channels // p.groups * p.kernel**2,
        ),
        multiples=(("channels", "groups"), ("filters", "groups")),
    ),
    "attention": Generator(
        "the attention layer",
        "layers:attention",
        _ATTENTION,
        _attention,
        multiples=(("width", "heads"),),
    ),
    "transformer_block": Generator(
        "the transformer block",
        "layers:transformer_block",
        _ATTENTION | {"hidden": 1536},
        lambda p: (*_attention(p), *_product(1, p.batch * p.tokens, p.hidden, p.width)),
        multiples=(("width", "heads"),),
    ),
    OPERATOR: Generator("the test graph", "operators.draft:operator", {}, lambda p: [1 << 16]),
    **{
        name: Generator(
            title,
            f"networks.{module}:{name}",
            {"batch": 1},
            lambda p: [p.batch * _LARGEST_MAP],
            about=_VARIANTS.get(name, ""),
        )
        for name, (title, module) in NETWORKS.items()
    },
}


def is_operator(spec: WorkloadSpec) -> bool:
    return spec.file is None and spec.name == OPERATOR


def unconverted_scheme(spec: WorkloadSpec) -> str:
    """`fp32` takes only a float model, which a file or an operator's case need not be."""
    return "as_is" if spec.file or is_operator(spec) else "fp32"
