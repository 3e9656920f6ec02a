"""Choose what prepares a sweep's raw data, and the task that it is scored on."""

from dataclasses import replace

from npubench import tasks
from npubench.errors import InputError, choose
from npubench.hardware.machine import version
from npubench.paths import names_function
from npubench.planning import exports, repositories
from npubench.planning.contents import Files
from npubench.planning.repositories import Repository
from npubench.planning.sweeps import Axes
from npubench.planning.user_function import arguments, read_function
from npubench.specs import Processor
from npubench.store import keys
from npubench.worker.raw.items import IMAGE, PAIR, SOUND, TEXT

_PACKAGES = ("pillow", "soundfile", "tokenizers", "transformers")
# The arguments that a user's function may have. Their names say what it takes.
_SIGNATURES = {
    ("text",): TEXT,
    ("text", "text_pair"): PAIR,
    ("image",): IMAGE,
    ("sound", "rate"): SOUND,
}


def processor_of(
    axes: Axes, own: Repository | None, model: str, files: Files, *, has_raw_inputs: bool
) -> Processor:
    """`own` is the model's repository. Raises InputError, and CellError."""
    sweep, beside = axes.sweep, axes.document.file
    with axes.at("processor"):
        if sweep.processor and names_function(sweep.processor):
            processor = _of_function(axes, sweep.processor)
        elif repository := repositories.find(sweep.processor, beside) if sweep.processor else own:
            processor = of_repository(repository, files)
            own = own or repository
        elif sweep.processor:
            raise InputError(f"'{sweep.processor}' is no repository, and no FILE.py:NAME.")
        else:
            raise InputError(
                f"{model} doesn't say how to prepare raw data. Name the repository that it was "
                "made from, or your own function: --processor hf://owner/repo or FILE.py:NAME."
            )
    # Another tensor than the model's own outputs may look like an answer, and be none.
    task = own.task if own and not sweep.outputs else None
    with axes.at("task"):
        if sweep.task:
            task = choose("task", sweep.task, [*tasks.TASKS, tasks.NO_TASK])
        if task in tasks.TASKS and processor.function and tasks.TASKS[task].needs_tokenizer:
            raise InputError(f"{task} needs a repository's tokenizer as the `processor`.")
    if task in (tasks.SPANS, tasks.RERANKING) and processor.medium == TEXT and processor.folder:
        processor = replace(processor, medium=PAIR)
    task = task if task in tasks.TASKS and has_raw_inputs else None
    if own and task:
        processor = replace(processor, model=own.folder)
    classes = _digest(own, files) if own and task else None
    versions = list(map(version, _PACKAGES))
    digest = keys.fingerprint(processor.digest, processor.medium, task, classes, versions)
    return replace(processor, task=task, digest=digest)


def of_repository(repository: Repository, files: Files) -> Processor:
    digest = _digest(repository, files)
    return Processor(medium=repository.medium, folder=repository.folder, digest=digest)


def _digest(repository: Repository, files: Files) -> str:
    """Of the files that a worker is to read, with transformers."""
    extra = "export" if "Timm" in repository.architecture else "data"
    exports.require(extra, f"the processor of {repository.name}")
    return keys.fingerprint([files.contents(file).digest for file in repository.settings])


def _of_function(axes: Axes, text: str) -> Processor:
    function = read_function(text, axes.document.file)
    takes = arguments(function)
    names = [argument.arg for argument in (*takes.posonlyargs, *takes.args)]
    given = next((s for s in reversed(_SIGNATURES) if tuple(names[: len(s)]) == s), None)
    if given is None or len(names) - len(takes.defaults) > len(given):
        forms = ", ".join(f"{function.name}({', '.join(own)})" for own in _SIGNATURES)
        raise InputError(f"{function.title} must be defined as one of {forms}.")
    if _SIGNATURES[given] == SOUND:
        exports.require("data", "reading sounds")
    digest = keys.fingerprint(function.name, function.source)
    return Processor(
        medium=_SIGNATURES[given], function=function, arguments=len(given), digest=digest
    )
