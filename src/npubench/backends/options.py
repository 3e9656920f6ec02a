"""Check runtime options here, because the runtimes ignore what they don't understand."""

from collections.abc import Callable, Mapping
from pathlib import Path

from npubench.errors import InputError, choose, whole_number

# Takes an option's name and value, and returns the value as the runtime spells it.
Rule = Callable[[str, str], str]

_SWITCH_WORDS = {"0": "0", "1": "1", "false": "0", "true": "1"}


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
