"""The tasks that a model's answers can be scored on. worker/accuracy/tasks.py scores them."""

from dataclasses import dataclass

# The default gate. Answers that differ only by a near tie count as agreeing.
LEAST_AGREEMENT = 0.99


@dataclass(frozen=True)
class Task:
    # What a comparison with the float model is called, and what it counts.
    measure: str
    unit: str
    # The same against the user's labels. Empty if labels are not used.
    labelled_measure: str = ""
    # Whether the score counts what is wrong, so that less is better.
    counts_errors: bool = False
    # Whether its answers can only be read with the model's tokenizer.
    needs_tokenizer: bool = False


CLASSIFICATION, EMBEDDING, RERANKING = "classification", "embedding", "reranking"
ENTITIES, SPANS = "token-classification", "question-answering"
DETECTION, SPEECH = "object-detection", "speech-recognition"
NO_TASK = "none"

TASKS = {
    CLASSIFICATION: Task("label agreement", "label", "accuracy"),
    ENTITIES: Task("entity agreement", "entity", needs_tokenizer=True),
    SPANS: Task("answer agreement", "answer", "exact match", needs_tokenizer=True),
    EMBEDDING: Task("embedding cosine", "embedding"),
    RERANKING: Task("rank agreement", "ranked pair"),
    DETECTION: Task("box agreement", "box"),
    SPEECH: Task(
        "word error rate",
        "word",
        "word error rate against the labels",
        counts_errors=True,
        needs_tokenizer=True,
    ),
}
