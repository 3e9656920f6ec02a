"""The set-ups that a search may try, as moves from the best one so far."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npubench.analysis.best import scheme_changes
from npubench.backends.backend import Backend
from npubench.commands.tune import prospects
from npubench.models.graph import architecture, files, tables
from npubench.models.graph.view import Graph
from npubench.models.rewrites.catalog import REWRITES, in_order
from npubench.models.schemes.catalog import AUTO, INTEGERS, SCHEMES, bits, quantizes

INTEGER_EDGES = "integer_edges"
# What a user may allow. Each changes the inputs or outputs of the model's file.
ALLOWANCES = (INTEGER_EDGES, "channels_last", "split_outputs")
# Sizes are rounded up to this on a device that declares no tile.
_USUAL_TILE = 32
# Making the weights constant changes the problem, so that is the user's choice.
_NEVER_SEARCHED = ("weights",)


@dataclass(frozen=True)
class Candidate:
    # A preset, and what is changed in it.
    scheme: str
    mode: str
    params: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)
    rewrites: tuple[str, ...] = ()
    mixed: bool = False
    integer_edges: bool = False
    outputs: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.scheme, self.mode, self.rewrites, frozenset(self.params.items())))

    @property
    def changes(self) -> int:
        lists = self.params, self.options, self.rewrites
        edits = self.mixed + self.integer_edges
        return sum(map(len, lists)) + scheme_changes(SCHEMES[self.scheme]) + edits

    @property
    def scheme_name(self) -> str:
        name = f"{self.scheme}_mixed" if self.mixed else self.scheme
        return f"{name}_io" if self.integer_edges else name

    def in_scheme(self, scheme: str, *, mixed: bool = False) -> "Candidate":
        return replace(self, scheme=scheme, mixed=mixed, integer_edges=False)

    def with_rewrite(self, name: str) -> "Candidate":
        """It replaces any that is the same function with other settings."""
        kept = (old for old in self.rewrites if REWRITES[old].function != REWRITES[name].function)
        return replace(self, rewrites=in_order([*kept, name]))

    def sweep(self, base: Mapping[str, Any]) -> dict[str, Any]:
        own = {"schemes": self.scheme_name, "modes": self.mode, "options": dict(self.options)}
        more = {"rewrites": "+".join(self.rewrites), "outputs": list(self.outputs)}
        params = {**base.get("params", {}), **self.params}
        return {**base, **own, **{k: v for k, v in more.items() if v}, "params": params}


def definitions(candidates: Iterable[Candidate]) -> list[dict[str, str]]:
    """A study's `schemes`, for those that are no presets."""
    by_name = {candidate.scheme_name: candidate for candidate in candidates}
    return [
        {"name": name, "base": candidate.scheme}
        | ({"wider": AUTO} if candidate.mixed else {})
        | ({"edges": "integer"} if candidate.integer_edges else {})
        for name, candidate in by_name.items()
        if name not in SCHEMES
    ]


def is_no_finer(scheme: str, other: str, *, has_tables: bool = False) -> bool:
    """Whether the first can't be expected to be more accurate than the second."""
    first, second = SCHEMES[scheme], SCHEMES[other]
    if first.activations not in INTEGERS or second.activations not in INTEGERS:
        return scheme == other
    if has_tables and bits(first.activations) == 16 and second.narrow_embeddings:
        return first.narrow_embeddings
    weights = [(bits(s.weights), s.per_channel, s.bias_correction) for s in (first, second)]
    return bits(first.activations) <= bits(second.activations) and weights[0] <= weights[1]


def is_no_faster(scheme: str, other: str, *, has_tables: bool = False) -> bool:
    """Whether, on an accelerator, the first can't be expected to be faster than the second."""
    first, second = SCHEMES[scheme], SCHEMES[other]
    if second.activations not in INTEGERS:
        return False
    if first.activations not in INTEGERS:
        return True
    widths = list(zip(prospects.widths(first), prospects.widths(second), strict=True))
    if any(own != theirs for own, theirs in widths):
        return all(own >= theirs for own, theirs in widths)
    if has_tables and bits(first.activations) == 16:
        return first.narrow_embeddings <= second.narrow_embeddings
    # Integer inputs need no conversion, and one scale for all channels can make a product quicker.
    return first.edges != "integer" and first.per_channel >= second.per_channel


def with_integer_edges(best: Candidate) -> Candidate | None:
    scheme = SCHEMES[best.scheme]
    has_float_edges = scheme.activations in INTEGERS and scheme.edges == "float"
    return replace(best, integer_edges=True) if has_float_edges and not best.integer_edges else None


@dataclass(frozen=True, kw_only=True)
class Space:
    schemes: Sequence[str]
    modes: Sequence[str]
    backend: Backend
    # A generator's `forms`, less those that the user fixed.
    forms: Mapping[str, int | tuple[str, ...]] = field(default_factory=dict)
    # Those that may be tried, for speed or as cures.
    rewrites: Collection[str] = ()
    # The schemes that are tried in mixed precision if they are wrong.
    mixable: Collection[str] = ()
    allowed: Collection[str] = ()
    # The schemes whose gain is only offered, since there are no real samples to judge them on.
    withheld: Sequence[str] = ()
    # Whether the device is one, and what is known of the model from its graph.
    accelerator: bool = True
    rewrite_gains: Mapping[str, float] = field(default_factory=dict)
    has_attention: bool = False
    has_tables: bool = False

    def knowing(self, model: Path | None) -> "Space":
        if model is None:
            return self
        graph = Graph(files.read_model(model))
        return replace(
            self,
            rewrite_gains=prospects.of_rewrites(graph),
            has_attention=architecture.has_attention(graph),
            has_tables=any(tables.is_table(graph, node) for node in graph.operators),
        )

    def in_float(self) -> "Space":
        """The same with no scheme that quantizes. The likeliest of those are withheld."""
        floats = [scheme for scheme in self.schemes if not quantizes(SCHEMES[scheme])]
        others = [scheme for scheme in self.schemes if scheme not in floats]
        return replace(self, schemes=floats or ["as_is"], mixable=(), withheld=others[:2])

    @property
    def start(self) -> Candidate:
        return Candidate(self.schemes[0], self.modes[0])

    @property
    def tile(self) -> int:
        return self.backend.traits.tile or _USUAL_TILE

    @property
    def axes(self) -> list[str]:
        """Of two moves that promise the same, that on the earlier axis is tried first."""
        words = [name for name, form in self.forms.items() if isinstance(form, tuple)]
        sizes = [name for name in self.forms if name not in words]
        options = list(self.backend.options.tuned)
        ordered = ["rewrite", "scheme", *words, "mixed", "edges", *options, *sizes, "mode"]
        return [axis for axis in ordered if axis not in _NEVER_SEARCHED]

    def allows(self, rewrite: str) -> bool:
        return rewrite in self.rewrites and (rewrite not in ALLOWANCES or rewrite in self.allowed)

    def name(self, candidate: Candidate) -> str:
        return self.difference(self.start, candidate) or candidate.scheme

    def difference(self, before: Candidate, after: Candidate) -> str:
        """In a study's own words."""
        words = [f"scheme {after.scheme_name}"] if after.scheme_name != before.scheme_name else []
        words += [f"rewrite {name}" for name in after.rewrites if name not in before.rewrites]
        if dropped := [name for name in before.rewrites if name not in after.rewrites]:
            words.append(f"without {'+'.join(dropped)}")
        old, new = ({"mode": side.mode, **side.params, **side.options} for side in (before, after))
        words += [
            self.backend.options.in_words(name, new.get(name, "default"))
            for name in old | new
            if old.get(name) != new.get(name)
        ]
        return ", ".join(words)

    def moves(self, axis: str, best: Candidate) -> dict[str, Candidate]:
        """`best` with each value of one axis. A default is written by leaving it out."""
        match axis:
            case "scheme":
                return {scheme: best.in_scheme(scheme) for scheme in self.schemes}
            case "mixed":
                return {scheme: best.in_scheme(scheme, mixed=True) for scheme in self.mixable}
            case "edges":
                integer = with_integer_edges(best) if INTEGER_EDGES in self.allowed else None
                return {"integer": integer} if integer else {}
            case "rewrite":
                return {name: _toggled(best, name) for name in REWRITES if self.allows(name)}
            case "mode":
                return {mode: replace(best, mode=mode) for mode in self.modes}
        if axis in self.forms:
            form, pads = self.forms[axis], (str(self.tile), str(2 * self.tile))
            choices = _choices(best.params, axis, form[1:] if isinstance(form, tuple) else pads)
            return {value: replace(best, params=params) for value, params in choices.items()}
        choices = _choices(best.options, axis, self.backend.options.tuned[axis])
        return {value: replace(best, options=options) for value, options in choices.items()}


def _toggled(best: Candidate, name: str) -> Candidate:
    if name not in best.rewrites:
        return best.with_rewrite(name)
    return replace(best, rewrites=tuple(other for other in best.rewrites if other != name))


def _choices(
    current: Mapping[str, str], name: str, values: Sequence[str]
) -> dict[str, dict[str, str]]:
    rest = {key: value for key, value in current.items() if key != name}
    return {"default": rest} | {value: rest | {name: value} for value in values}
