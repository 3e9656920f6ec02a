"""A device's modes and options. Runtimes ignore what they don't understand, so we check it here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.errors import CellError, InputError, choose, whole_number
from npubench.specs import Target
from npubench.store.keys import file_sha256

# Takes an option's name and value, and returns the value as the runtime spells it.
Rule = Callable[[str, str], str]

# A library has no package whose version would tell the store that it has changed.
LIBRARY, DIGEST = "library", "library_sha256"
_SWITCH_WORDS = {"0": "0", "1": "1", "false": "0", "true": "1"}


@dataclass(frozen=True)
class Modes:
    # The first is the default, and `tune` tries the first few.
    names: Sequence[str] = ("default",)
    tuned: int = 1
    # Spells a mode, where there are more than the names. Raises InputError.
    parse: Callable[[str], str] | None = None
    # Set where a mode is a choice of the compiler's: the option that it becomes in the target.
    option: str | None = None

    def validate(self, mode: str) -> str:
        return self.parse(mode) if self.parse else choose("mode", mode, self.names)


@dataclass(frozen=True)
class Options:
    # None leaves every option to `check`, which comes after the rules and raises InputError.
    rules: Mapping[str, Rule] | None = field(default_factory=dict)
    check: Callable[[Target], Target] | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    # Adds further defaults. A device is named after one of those whenever a sweep sets it.
    complete: Callable[[Target], Target] | None = None
    # What `bench` writes into its study, so that its verdict is fair to the device.
    best: Mapping[str, str] = field(default_factory=dict)
    # Defaults for timed cells, which make loading quicker. A cold start goes without them.
    loading: Mapping[str, str] = field(default_factory=dict)
    # Defaults for a scheme with weights in an NPU's blocks, and for a language model: anywhere,
    # and on real hardware.
    for_blocks: Mapping[str, str] = field(default_factory=dict)
    generating: Mapping[str, str] = field(default_factory=dict)
    generating_on_hardware: Mapping[str, str] = field(default_factory=dict)
    # The values that `tune` tries, of the option with the largest effect first.
    tuned: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Those of them whose gain only real hardware can show.
    for_hardware: Collection[str] = ()
    # Shorter names for a device's name, and plain words for a sentence, by `short_name=value`.
    short_names: Mapping[str, str] = field(default_factory=dict)
    phrases: Mapping[str, str] = field(default_factory=dict)
    # Those that can change what a probe finds. None is all.
    probed: Collection[str] | None = None
    # Whether they can choose other hardware, which then has ceilings of its own.
    choose_hardware: bool = True

    def validate(self, target: Target) -> Target:
        given = target.options if self.rules is None else apply_rules(target.options, self.rules)
        target = replace(target, options={**self.defaults, **given})
        return self.check(target) if self.check else target

    def for_probe(self, target: Target) -> Target:
        kept = target.options if self.probed is None else self.probed
        return target.without([name for name in target.options if name not in kept])

    def in_words(self, name: str, value: str, joiner: str = "=") -> str:
        short = self.short_names.get(name, name)
        return self.phrases.get(f"{short}={value}", f"{short}{joiner}{value}")


def switch(name: str, value: str) -> str:
    return _SWITCH_WORDS[choose(f"value of {name}", value, _SWITCH_WORDS)]


def count(name: str, value: str) -> str:
    return str(whole_number(name, value, least=0))


def library(_: str, path: str) -> str:
    # A worker runs in another folder. Windows must leave a board's POSIX path alone.
    return path if path.startswith("/") else str(Path(path).expanduser().absolute())


def one_of(*values: str) -> Rule:
    return lambda name, value: choose(f"value of {name}", value, values)


def refused(cure: str) -> Rule:
    def rule(name: str, _: str) -> str:
        raise InputError(f"{name} can't be set as an option: {cure}")

    return rule


def apply_rules(given: Mapping[str, str], rules: Mapping[str, Rule]) -> dict[str, str]:
    names = {choose("option", name, rules): value for name, value in given.items()}
    return {name: rules[name](name, value) for name, value in names.items()}


def require_unchanged(target: Target) -> None:
    """Raise CellError if the library that the target names has changed since it was planned."""
    file, digest = Path(target.options.get(LIBRARY, "")), target.options.get(DIGEST)
    # A missing library has a message of its own, when it is loaded.
    if digest and file.is_file() and not file_sha256(file).startswith(digest):
        raise CellError(
            "failed",
            f"The library {file.name} is not the one that the study was planned with. Run the "
            "study again. With `ssh`, the file at that path must be the same on both machines, or "
            "only on the device's.",
            transient=True,
        )
