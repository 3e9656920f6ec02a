"""The rewrites by name. Planning reads this table, so it imports no graph code."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from npubench.errors import choose

NONE = "none"
# Every other rewrite includes this one.
SIMPLIFY = "simplify"


@dataclass(frozen=True)
class Rewrite:
    summary: str
    # `module:function` in this package, and its settings.
    function: str
    settings: Mapping[str, int] = field(default_factory=dict)
    # The kinds of finding that it is made for.
    cures: tuple[str, ...] = ()
    # Raise it when the rewrite makes another model than before, which must then be timed again.
    revision: int = 1


# In the order in which they are applied.
REWRITES = {
    "replace_ops": Rewrite(
        "Operators that the NPU refuses replaced by equivalents",
        "operators:replace_refused",
        revision=2,
    ),
    "add_masks": Rewrite(
        "Masks added to the scores, with no Where on them",
        "mask_sums:add_masks",
    ),
    "clamp_masks": Rewrite(
        "Mask constants that fp16 can hold", "masks:clamp_masks", cures=("mask_constant",)
    ),
    "rescale_norms": Rewrite(
        "Norms that can't overflow fp16", "norms:rescale_norms", cures=("fp16_overflow",)
    ),
    "rescale_values": Rewrite(
        "Values scaled into fp16's range, and back",
        "ranges:rescale_values",
        cures=("fp16_overflow", "fp16_underflow"),
    ),
    "replace_wrong_ops": Rewrite(
        "Operators that the NPU gets wrong replaced by equivalents",
        "operators.wrong:replace_wrong",
        cures=("kernel", "large_whole_numbers"),
    ),
    "lower_rank": Rewrite(
        "No tensor above the NPU's highest rank", "rank:lower_rank", cures=("rank_too_high",)
    ),
    "conv_2d": Rewrite(
        "1-D convolutions as 2-D ones, with time on the height axis",
        "convolutions:as_2d",
        {"new_axis": 3},
    ),
    "conv_2d_wide": Rewrite(
        "1-D convolutions as 2-D ones, with time on the width axis",
        "convolutions:as_2d",
        {"new_axis": 2},
    ),
    "conv_rows": Rewrite(
        "Long 1-D convolutions as 2-D ones, with time cut into rows",
        "rows:conv_rows",
    ),
    "split_convs": Rewrite(
        "Convolutions in pieces that fit on-chip memory", "convolutions:split_channels"
    ),
    "split_heads": Rewrite("Attention split by head", "attention:split_heads"),
    "linear_as_conv": Rewrite(
        "Linear layers as 1x1 convolutions",
        "linear:as_conv",
    ),
    "split_outputs": Rewrite(
        "Each output of unlike ranges in parts", "edges:split_outputs", cures=("unlike_ranges",)
    ),
    "channels_last": Rewrite("Images with their channels last", "edges:channels_last"),
    SIMPLIFY: Rewrite("Constants folded, and norms, Gelu and biases fused", "linear:as_gemm"),
}


def parse(text: str) -> tuple[str, ...]:
    """`split_heads+conv_2d` or `none`, in the table's order. Raises InputError."""
    given = {choose("rewrite", word.strip(), [NONE, *REWRITES]) for word in text.split("+")}
    return in_order(given)


def added(rewrites: Sequence[str], names: Collection[str]) -> tuple[str, ...]:
    """A cell's rewrites with these too. The user's own come first."""
    own = (name for name in dict.fromkeys([*rewrites, *names]) if name not in REWRITES)
    return *own, *in_order({*rewrites, *names})


def with_revisions(rewrites: Sequence[str]) -> list[str]:
    """As a key holds them."""
    revisions = ((name, REWRITES[name].revision if name in REWRITES else 1) for name in rewrites)
    return [name if revision == 1 else f"{name} {revision}" for name, revision in revisions]


def in_order(names: Collection[str]) -> tuple[str, ...]:
    ordered = tuple(name for name in REWRITES if name in names)
    return tuple(name for name in ordered if name != SIMPLIFY) or ordered
