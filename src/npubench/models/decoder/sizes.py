"""A decoder's weights, work and memory, from its architecture alone."""

from dataclasses import dataclass, replace

from npubench.specs import Decoder, WorkloadSpec

CHUNK = 128
_CHECKED_PROMPT, _CHECKED_STEPS = 384, 16
# From the peaks of models with 135 million to 3 billion weights.
_BASE_BYTES, _WHOLE_BYTES_PER_WEIGHT, _LAYERED_BYTES_PER_WEIGHT = 1_500_000_000, 15, 2


@dataclass(frozen=True)
class Window:
    """How a context is used: the first token, a prompt in whole chunks, then generated tokens."""

    context: int
    chunk: int

    @property
    def prompt(self) -> int:
        room_to_generate = min(max(self.context // 8, 1), 16)
        return (self.context - 1 - room_to_generate) // self.chunk * self.chunk

    @property
    def checked_steps(self) -> int:
        return min(self.context - 1 - self.prompt, _CHECKED_STEPS)

    @property
    def least_text(self) -> int:
        """The tokens of the early chunks that are judged, and of the steps."""
        early = max(_CHECKED_PROMPT // self.chunk, 1) * self.chunk
        return min(self.prompt, early) + self.checked_steps

    def runs(self, length: int) -> list["Run"]:
        """How a passage of this length is read: in chunks, and at its end a token at a time.

        A check may run on an emulator, so of a long one it judges only the start and the end.
        """
        prompt = max(length - self.checked_steps, 1)
        early, late = self.least_text - self.checked_steps, prompt - min(self.chunk, prompt // 4)
        runs = []
        for first in range(0, prompt, self.chunk):
            end = min(first + self.chunk, prompt)
            runs.append(Run(first, end, is_judged=first < early or end > late, is_late=end > late))
        return runs + [Run(at, at + 1, is_step=True) for at in range(prompt, length)]


@dataclass(frozen=True)
class Run:
    """The tokens of a passage that one run of a graph reads."""

    first: int
    end: int
    is_judged: bool = True
    is_late: bool = True
    is_step: bool = False


def usual_chunk(context: int) -> int:
    return min(CHUNK, context // 2)


def window_of(spec: WorkloadSpec) -> Window:
    return Window(int(spec.params["context"]), int(spec.params["chunk"]))


def built(spec: WorkloadSpec) -> Decoder:
    """The model, or the part of it that is built: some layers, and their share of the head."""
    whole = spec.decoder
    assert whole
    layers = int(spec.params.get("layers", whole.layers))
    vocabulary = -(-whole.vocabulary * layers // whole.layers)
    first_token = whole.first_token % vocabulary
    local = tuple(index for index in whole.local_layers if index < layers)
    return replace(
        whole, layers=layers, vocabulary=vocabulary, first_token=first_token, local_layers=local
    )


def is_partial(spec: WorkloadSpec) -> bool:
    return built(spec) != spec.decoder


def products(decoder: Decoder) -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each matrix in a layer."""
    width, hidden = decoder.width, decoder.hidden
    queries, keys = decoder.heads * decoder.head_size, decoder.kv_heads * decoder.head_size
    matrices = {
        "q": (width, queries),
        "k": (width, keys),
        "v": (width, keys),
        "o": (queries, width),
        "gate": (width, hidden),
        "up": (width, hidden),
        "down": (hidden, width),
    }
    return {name: shape for name, shape in matrices.items() if decoder.gated or name != "gate"}


def layer_weights(decoder: Decoder) -> int:
    """The number of weights that one token reads, in all layers together."""
    return decoder.layers * sum(rows * columns for rows, columns in products(decoder).values())


def head_weights(decoder: Decoder) -> int:
    return decoder.width * decoder.vocabulary


def idle_weights(decoder: Decoder) -> int:
    """Those of the experts that one token leaves out."""
    return decoder.layers * 3 * decoder.width * decoder.idle_hidden


def parameters(decoder: Decoder) -> int:
    tables = head_weights(decoder) * (1 if decoder.tied else 2)
    return layer_weights(decoder) + idle_weights(decoder) + tables


def attended(decoder: Decoder, context: int) -> int:
    """The entries that a token attends to, in all layers together."""
    local = len(decoder.local_layers)
    return (decoder.layers - local) * context + local * min(context, decoder.window or context)


def token_macs(decoder: Decoder, context: int) -> int:
    """The multiply-adds of one token that attends to `context` tokens."""
    attention = 2 * decoder.heads * decoder.head_size * attended(decoder, context)
    return layer_weights(decoder) + head_weights(decoder) + attention


def building_bytes(decoder: Decoder, *, layered: bool = False) -> int:
    """About the most memory that it takes to convert or compile the model.

    `layered` is for one that is rounded a layer at a time, and that no compiler has to hold.
    """
    if layered:
        tables = 12 * head_weights(decoder)
        return _BASE_BYTES + tables + _LAYERED_BYTES_PER_WEIGHT * layer_weights(decoder)
    return _BASE_BYTES + _WHOLE_BYTES_PER_WEIGHT * token_macs(decoder, 0)


@dataclass(frozen=True)
class Bits:
    """The size of one value. That of a weight includes its share of any scales."""

    layers: float
    head: float
    cache: float


def weight_bytes(decoder: Decoder, bits: Bits) -> float:
    """What a decoded token reads, which is without the embedding table."""
    return (layer_weights(decoder) * bits.layers + head_weights(decoder) * bits.head) / 8


def cache_bytes(decoder: Decoder, context: int, bits: Bits) -> float:
    return 2 * decoder.kv_heads * decoder.head_size * attended(decoder, context) * bits.cache / 8


def token_bytes(decoder: Decoder, context: int, bits: Bits) -> float:
    return weight_bytes(decoder, bits) + cache_bytes(decoder, context, bits)


def memory_bytes(decoder: Decoder, context: int, bits: Bits) -> int:
    """The weights, the cache and a 16-bit embedding table. A runtime needs its buffers besides."""
    idle = idle_weights(decoder) * bits.layers / 8
    return round(token_bytes(decoder, context, bits) + idle) + 2 * head_weights(decoder)
