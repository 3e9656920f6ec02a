"""A few generated answers, so that a reader sees what a share of changed tokens does to a text."""

from collections.abc import Iterator, Sequence

import numpy as np

from npubench.models.decoder.chat import Chat
from npubench.models.decoder.forward import last_logits
from npubench.models.decoder.generation import Generation
from npubench.models.decoder.weights import Weights
from npubench.models.runtime import Array
from npubench.specs import WorkloadSpec
from npubench.store.records import Workload
from npubench.worker import pulse

# None of them is in the text that calibrates.
_QUESTIONS = (
    "Why is the sky blue?",
    "Name three rivers in Europe.",
    "Write one sentence about a cat who loves rain.",
)
_TOKENS = 20


def of_float_model(weights: Weights, chat: Chat, context: int) -> dict[str, str]:
    """By question, for those that fit in the context."""
    room = context - 1 - _TOKENS
    prompts = {q: p for q in _QUESTIONS if len(p := chat.prompt([q])) <= room}
    texts = [np.insert(prompt, 0, weights.decoder.first_token) for prompt in prompts.values()]
    for _ in pulse.each(range(_TOKENS if texts else 0)):
        chosen = last_logits(weights, texts).argmax(axis=1)
        texts = [np.append(text, token) for text, token in zip(texts, chosen, strict=True)]
    return {q: chat.answer(text[-_TOKENS:]) for q, text in zip(prompts, texts, strict=True)}


def of_loop(loop: Generation, spec: WorkloadSpec, workload: Workload) -> dict[str, str]:
    if not workload.answers:
        return {}
    chat = Chat(spec)
    return {q: chat.answer(greedy(loop, [chat.prompt([q])], _TOKENS)) for q in workload.answers}


def greedy(loop: Generation, prompt: Sequence[Array], count: int) -> Iterator[int]:
    """The likeliest tokens after the pieces of a prompt. Each is computed when it is asked for."""
    loop.length = 1
    logits = [loop.prefill(piece) for piece in prompt][-1]
    for left in reversed(range(count)):
        yield (token := int(logits.argmax()))
        if left:
            logits = loop.decode(token)
