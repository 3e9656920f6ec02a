"""A decoder's weights, work and memory, from its architecture alone."""

from dataclasses import dataclass, replace

from npubench.specs import Decoder, WorkloadSpec

CHUNK = 128
_CHECKED_PROMPT, _CHECKED_STEPS = 384, 16
# From the peaks of models with 135 to 470 million weights.
_BUILDING_BYTES, _BUILDING_BYTES_PER_WEIGHT = 1_500_000_000, 15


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
    def checked_prompt(self) -> int:
        """A check may run on an emulator, so it reads less."""
        return min(self.prompt, max(_CHECKED_PROMPT // self.chunk, 1) * self.chunk)

    @property
    def checked_steps(self) -> int:
        return min(self.context - 1 - self.prompt, _CHECKED_STEPS)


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
    return replace(whole, layers=layers, vocabulary=vocabulary, first_token=first_token)


def is_partial(spec: WorkloadSpec) -> bool:
    return built(spec) != spec.decoder


def products(decoder: Decoder) -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each matrix in a layer."""
    width, hidden = decoder.width, decoder.hidden
    queries, keys = decoder.heads * decoder.head_size, decoder.kv_heads * decoder.head_size
    return {
        "q": (width, queries),
        "k": (width, keys),
        "v": (width, keys),
        "o": (queries, width),
        "gate": (width, hidden),
        "up": (width, hidden),
        "down": (hidden, width),
    }


def layer_weights(decoder: Decoder) -> int:
    """The number of weights in all layers together."""
    return decoder.layers * sum(rows * columns for rows, columns in products(decoder).values())


def head_weights(decoder: Decoder) -> int:
    return decoder.width * decoder.vocabulary


def parameters(decoder: Decoder) -> int:
    return layer_weights(decoder) + head_weights(decoder) * (1 if decoder.tied else 2)


def token_macs(decoder: Decoder, context: int) -> int:
    """The multiply-adds of one token that attends to `context` tokens."""
    attention = 2 * decoder.layers * decoder.heads * decoder.head_size * context
    return layer_weights(decoder) + head_weights(decoder) + attention


def building_bytes(decoder: Decoder) -> int:
    """About the most memory that quantizing or compiling it takes."""
    return _BUILDING_BYTES + _BUILDING_BYTES_PER_WEIGHT * token_macs(decoder, 0)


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
    return 2 * decoder.layers * decoder.kv_heads * decoder.head_size * context * bits.cache / 8


def token_bytes(decoder: Decoder, context: int, bits: Bits) -> float:
    return weight_bytes(decoder, bits) + cache_bytes(decoder, context, bits)


def memory_bytes(decoder: Decoder, context: int, bits: Bits) -> int:
    """The weights, the cache and a 16-bit embedding table. A runtime needs its buffers besides."""
    return round(token_bytes(decoder, context, bits)) + 2 * head_weights(decoder)
