"""The study's answers in full, by topic. The report has a paragraph for each."""

from collections.abc import Callable, Iterator

from npubench.analysis.prose import correctness, costs, estimates, ladder, llm, outlook, speed
from npubench.analysis.view import View

_TOPICS: dict[str, Callable[[View], Iterator[str]]] = {
    "placement": correctness.placement,
    "accuracy": correctness.accuracy,
    "preparation": correctness.preparation,
    "precision": correctness.precisions,
    "quality": llm.quality,
    "speed": speed.fastest,
    "verdict": speed.verdicts,
    "estimates": estimates.estimates,
    "tokens": llm.speed,
    "expected": llm.expectation,
    "published": llm.published_rates,
    "predictions": outlook.predictions,
    "normal": outlook.normality,
    "costs": costs.profiles,
    "parts": estimates.by_part,
    "ladder": ladder.sentences,
    "energy": speed.energy,
    "ceilings": costs.ceilings_reached,
}


def headlines(view: View) -> dict[str, str]:
    """Without the topics that the study has nothing to say on."""
    answers = {topic: " ".join(say(view)) for topic, say in _TOPICS.items()}
    return {topic: text for topic, text in answers.items() if text}
