"""What became of each delegate in a LiteRT log.

A delegate that says it takes nodes may still fail. So each attempt to use one is followed from line
to line, and a later failure takes back what it claimed.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from npubench.errors import InputError
from npubench.importers.text import REACH


class Stage(IntEnum):
    """The lines about one attempt come in this order, and any of them may be missing."""

    CREATED = 0
    ANNOUNCED = 1
    REPLACED = 2
    APPLIED = 3


EXTERNAL = "EXTERNAL"
# A delegate has several names in one log. For each pattern: one name, and where it runs.
_KNOWN: tuple[tuple[str, str, str | None], ...] = (
    (r"xnnpack|default TensorFlow Lite", "XNNPACK", None),
    (r"flex|select TF ops", "Flex", None),
    (r"nn ?api", "NNAPI", "NNAPI"),
    (r"core ?ml", "Core ML", "Core ML"),
    (r"gpu|metal|_cl\b|ml_drift", "GPU", "GPU"),
    (r"qnn", "QNN", "NPU"),
    (r"hexagon", "Hexagon", "NPU"),
    (r"dispatch", "Dispatch", "NPU"),
    (r"neuron", "Neuron", "NPU"),
    (r"neutron", "Neutron", "NPU"),
    (r"ethos", "Ethos-U", "NPU"),
    (r"edge ?tpu|\btpu", "Edge TPU", "NPU"),
    (r"\bvx|vx_?delegate", "VX", "NPU"),
    (r"\bexternal", EXTERNAL, EXTERNAL),
)
# These run a model that was compiled before, in which one node stands for a whole partition.
_DISPATCH = "Dispatch"
_PRECOMPILED = (_DISPATCH, "Ethos-U", "Neutron", "Edge TPU")
# A compiler plugin counts the operators that it puts in the partitions of the Dispatch delegate.
_PARTITIONED = re.compile(
    r"Partitioned subgraph<(\d+)>, selected (\d+) ops, from a total of (\d+) ops"
    r"(?:\. resulted in (\d+) partitions)?"
)
_NOT_COMPILED = re.compile(
    r"Failed to (?:apply compiler plugins|compile model)|\b0 compiler plugins were applied|"
    r"unresolved custom op: DISPATCH_OP"
)
_COUNTS = (
    (
        Stage.REPLACED,
        r"Replacing (?P<taken>\d+)(?: out of (?P<all>\d+))? node\(s\) with delegate "
        r"\((?P<name>[^)]+)\)(?:.*for subgraph (?P<subgraph>\d+))?",
    ),
    (
        Stage.ANNOUNCED,
        r"\b(?P<name>\w+)(?: delegate)?: (?P<taken>\d+) nodes delegated out of (?P<all>\d+) nodes"
        r"(?:,? with (?P<partitions>\d+) partitions)?",
    ),
    (
        Stage.ANNOUNCED,
        r"\b(?P<taken>\d+|No) operations will run on the (?P<name>GPU), and (?:the remaining|all) "
        r"(?P<left>\d+) ",
    ),
)
_APPLIED = re.compile(
    r"(?:[Aa]pplied|Though) (?P<name>[\w -]+?) delegate(?:, and| is (?:explicitly )?applied,) the "
    r"model graph will (?P<how>not be|be completely|be partially)(?:.* w/ (?P<count>\d+) delegate)?"
)
_CREATED = re.compile(
    r"Created TensorFlow Lite (?:delegate for )?([\w -]+?)(?: delegate for CPU)?\.|"
    r"(\w+) delegate created"
)
# Android's own classes have names that end in Delegate too, and their failures don't count.
_DELEGATE = r"(?:\bdelegat(?:es?|ion)\b|\bTfLite\w*Delegate|\w*DelegateKernel|_delegate\b)"
_FAILED_TO = r"\b(?:failed|unable|could ?n[o']t|can ?not|can't|error)(?: to| in| while)? "
# These come before a delegate has taken anything, so they are not about one that has.
_NOT_CREATED = re.compile(
    rf"{_FAILED_TO}(?:creat|load)\w* .*{_DELEGATE}(?<!kernel)(?! kernel)|"
    rf"{_DELEGATE} (?:is not supported|(?:creation|loading) failed)|"
    r"acceleration is unsupported on this platform",
    re.IGNORECASE,
)
_RESTORED = "Restored original execution plan"
_FAILED = re.compile(
    rf"{_FAILED_TO}(?:apply|creat|init|prepar|invok|compil|modify)\w* .*{_DELEGATE}|"
    rf"{_DELEGATE}\w*\)?:? (?:\w+ )?failed|Node number \d+ \(.*Delegate.*\) failed|"
    rf"TfLite\w*Delegate\w* (?:Init|Prepare|Invoke): |{_RESTORED}|NN API returned error|"
    r"Delegate kernel was not initialized|delegate that only supports static-sized tensors|"
    r"failed application of the default|failed in the presence of delegation|"
    r"ModifyGraphWithDelegate.*(?:fail|disallowed)",
    re.IGNORECASE,
)
_NAMING = re.compile(
    r"\b(?:default TensorFlow Lite|Core ML|Edge TPU|[\w:]+) ?(?:delegate|acceleration)\w*"
    r"(?: (?:for|from) \S+)?|NN API",
    re.IGNORECASE,
)
_HARMLESS = re.compile(r"\bcache|serializ", re.IGNORECASE)
_PREFIX = re.compile(
    r"^(?:.*?\b[VDIWEF][ /][\w.-]+ *(?:\( *\d+\))?: )?\s*(?:[A-Z]+: )?(?:\[\S+:\d+\] )?"
)
# A line that matters holds one of these.
WORDS = (
    *("elegat", "will run on the GPU", "NN API", _RESTORED, "acceleration is unsupported"),
    *("Partitioned subgraph<", "compiler plugins", "compile model", "DISPATCH_OP"),
)


@dataclass(eq=False)
class Attempt:
    name: str
    # None for a delegate that runs on the CPU.
    place: str | None
    stage: Stage = Stage.CREATED
    # Its name in the first line that counts its nodes.
    printed: str = ""
    aliases: set[str] = field(default_factory=set)
    taken: int | None = None
    nodes: int | None = None
    partitions: int | None = None
    # The operators that a compiler plugin put in its nodes, and all that the model had before.
    selected: int | None = None
    before: int | None = None
    # Whether it left no node to the CPU.
    whole: bool | None = None
    # The first line about its failure, since the later ones are symptoms.
    failure: str = ""

    @property
    def works(self) -> bool:
        return self.stage > Stage.CREATED and self.taken != 0 and not self.failure

    @property
    def accelerator(self) -> str | None:
        """Where it runs. If its name doesn't tell that, its name as the log spells it."""
        return (self.printed or self.place) if self.place == self.name != "GPU" else self.place

    @property
    def left(self) -> int | None:
        if self.whole:
            return 0
        if self.before is not None and self.selected is not None:
            return self.before - self.selected
        return None if self.nodes is None or self.taken is None else self.nodes - self.taken

    @property
    def takes_partitions(self) -> bool:
        """Whether each node that it took is a compiled partition, and not an operator."""
        if self.name not in _PRECOMPILED or not self.taken:
            return False
        return self.name == _DISPATCH or self.taken <= (self.partitions or self.taken)

    @property
    def taken_ops(self) -> int | None:
        return self.selected or (None if self.takes_partitions else self.taken)

    @property
    def model_ops(self) -> int | None:
        return self.before or (None if self.takes_partitions else self.nodes)

    @property
    def pieces(self) -> int | None:
        return self.partitions or (self.taken if self.takes_partitions else None)

    def follows(self, earlier: "Attempt") -> bool:
        """Whether its graph is what `earlier` left: the other nodes, and one for each partition."""
        left = earlier.left
        if not left or not self.nodes or self.name == earlier.name:
            return False
        return left < self.nodes <= 2 * left + 1


class Attempts:
    """The attempts of one benchmark. The last is the one that the log spoke of last."""

    def __init__(self) -> None:
        self.all: list[Attempt] = []

    def take(self, line: str) -> bool:
        """Whether the line said something about a delegate."""
        if not any(word in line for word in WORDS):
            return False
        for stage, pattern in _COUNTS:
            if match := re.search(pattern, line):
                self._count(stage, match.groupdict())
                return True
        if match := _PARTITIONED.search(line):
            self._partitioned(*map(int, match.groups("0")))
        elif _NOT_COMPILED.search(line):
            # A model that needs no plugin gets this line too.
            if (compiling := self._compiling()) and compiling.selected:
                compiling.failure = _PREFIX.sub("", line).strip()
        elif match := _APPLIED.search(line):
            attempt = self._advance(match["name"], Stage.APPLIED)
            attempt.whole = match["how"] == "be completely"
            attempt.partitions = 1 if attempt.whole else int(match["count"] or 0) or None
            if match["how"] == "not be":
                attempt.taken = 0
        elif match := _CREATED.search(line):
            name, place = _identify(match[1] or match[2])
            if not any(a.name == name and _is_unused(a) for a in self.all):
                self.all.append(Attempt(name, place, aliases={name}))
        elif _is_failure(line):
            self._fail(_PREFIX.sub("", line).strip())
        else:
            return False
        return True

    def _compiling(self) -> Attempt | None:
        """The attempt whose partitions a plugin has chosen, and that no delegate has taken yet."""
        waiting = (a for a in reversed(self.all) if a.before and a.stage == Stage.ANNOUNCED)
        return next((attempt for attempt in waiting if not attempt.failure), None)

    def _partitioned(self, subgraph: int, selected: int, total: int, partitions: int) -> None:
        if selected > total:
            raise InputError(f"the log says that a plugin took {selected} of only {total} ops.")
        attempt = (subgraph and self._compiling()) or self._advance(_DISPATCH, Stage.ANNOUNCED)
        attempt.selected = (attempt.selected or 0) + selected
        attempt.before = (attempt.before or 0) + total
        attempt.partitions = (attempt.partitions or 0) + partitions or None
        attempt.taken = None if attempt.selected else 0

    def _count(self, stage: Stage, groups: dict[str, str | None]) -> None:
        numbers = {key: int(text) for key, text in groups.items() if text and text.isdecimal()}
        name, taken = str(groups["name"]), numbers.get("taken", 0)
        nodes = taken + numbers["left"] if "left" in numbers else numbers.get("all")
        if nodes is not None and taken > nodes:
            raise InputError(f"the log says that {name} took {taken} of only {nodes} nodes.")
        last = self.all[-1] if self.all else None
        goes_on = last and last.works and last.taken and _identify(name)[0] in last.aliases
        if last and goes_on and numbers.get("subgraph"):
            # One more subgraph of the same model, which stands or falls with the others.
            taken += last.taken or 0
            nodes = nodes + last.nodes if nodes and last.nodes else None
            attempt, last.partitions = last, last.partitions if last.selected else None
        elif last and name == "GPU" and last.failure.endswith("supported by GPU delegate:"):
            # Java's exception repeats these counts as part of its message.
            attempt = last
        else:
            attempt = self._advance(name, stage, taken)
        attempt.printed = attempt.printed or name
        attempt.taken, attempt.nodes = taken, nodes or attempt.nodes
        attempt.partitions = numbers.get("partitions") or attempt.partitions

    def _advance(self, printed: str, stage: Stage, taken: int | None = None) -> Attempt:
        """The attempt that a line goes on with, or else a new one."""
        name, place = _identify(printed)
        earlier = [a for a in reversed(self.all) if a.stage < stage and not a.failure]
        if stage == Stage.REPLACED:
            earlier = [a for a in earlier if a.taken in (None, taken)]
        attempt = _named(earlier, name, place)
        if attempt:
            self.all.remove(attempt)
        else:
            attempt = Attempt(name, place)
        if attempt.name == EXTERNAL:
            attempt.name, attempt.place = name, place
        attempt.aliases.add(name)
        attempt.stage = stage
        self.all.append(attempt)
        return attempt

    def _fail(self, message: str) -> None:
        candidates = self.all[::-1]
        if _NOT_CREATED.search(message):
            candidates = [attempt for attempt in candidates if attempt.stage == Stage.CREATED]
        known = _blamed(message)
        name, place = known or ("", "delegate")
        attempt = _named(candidates, name, place) if known else next(iter(candidates), None)
        if attempt is None:
            attempt = Attempt(name, place, aliases={name})
        else:
            self.all.remove(attempt)
        attempt.failure = attempt.failure or message
        if _RESTORED in message:
            # The runtime then removes every delegate from that model.
            for other in self.all:
                if other.works and (other.stage == Stage.APPLIED or attempt.follows(other)):
                    other.failure = "It was removed when a later delegate failed."
        self.all.append(attempt)


def mentions_failure(text: str) -> bool:
    """Whether the text has a failure that is LiteRT's, though it may never name the runtime."""
    if "NN API returned error" in text:
        return True
    if "elegate" not in text:
        return False
    lines = (line for line in text.splitlines() if "elegate" in line and len(line) < REACH)
    return any(_is_failure(line) and (_RESTORED in line or _blamed(line)) for line in lines)


def _blamed(message: str) -> tuple[str, str | None] | None:
    """The delegate that a failure names. Hardware that it mentions elsewhere doesn't count."""
    return _first_known(" ".join(_NAMING.findall(message)))


def _is_failure(line: str) -> bool:
    return bool(_NOT_CREATED.search(line) or _FAILED.search(line)) and not _HARMLESS.search(line)


def _is_unused(attempt: Attempt) -> bool:
    return attempt.stage == Stage.CREATED and not attempt.failure


def _named(attempts: list[Attempt], name: str, place: str | None) -> Attempt | None:
    """The benchmark calls any vendor's library EXTERNAL, and the library gives its own name."""
    same = (attempt for attempt in attempts if name in attempt.aliases)
    external = (
        attempt
        for attempt in attempts
        if place and attempt.place and attempt.stage < Stage.APPLIED
        if EXTERNAL in (name, attempt.name)
    )
    return next(same, None) or next(external, None)


def _first_known(text: str) -> tuple[str, str | None] | None:
    hits = (
        (match.start(), name, place)
        for pattern, name, place in _KNOWN
        if (match := re.search(pattern, text, re.IGNORECASE))
    )
    first = min(hits, key=lambda hit: hit[0], default=None)
    return first[1:] if first else None


def _identify(printed: str) -> tuple[str, str | None]:
    name = re.sub(r"^TfLite| ?[Dd]elegate$", "", printed) or printed
    return _first_known(printed) or (name, name)
