"""The report's outline: what was studied and learned, the evidence, and how far to trust it."""

from collections.abc import Sequence
from urllib.parse import quote

from npubench.analysis import details, task_score
from npubench.analysis.columns import CHECK_DEVICE
from npubench.analysis.prose import advice, correctness, imported_time, releases, scope
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.prose.lessons import lessons
from npubench.analysis.prose.point import Point, point
from npubench.analysis.prose.winner import Card, fallen
from npubench.analysis.view import View
from npubench.analysis.words import placement
from npubench.paths import RESULTS, samples_page
from npubench.report import method
from npubench.report.blocks import Block, Items, Page, Paragraph, Picture, table
from npubench.report.tables import OPERATOR, SHEETS, operator_times
from npubench.report.threats import threats

_MOST_FOLDS = 40


def sections(view: View, pictures: Sequence[Picture]) -> dict[str, list[Block]]:
    answers, learned = headlines(view), lessons(view)

    def shown(*kinds: str) -> list[Block]:
        return [picture for kind in kinds for picture in pictures if picture.kind == kind]

    def said(*topics: str) -> list[Block]:
        return [Paragraph(answers[topic]) for topic in topics if topic in answers]

    def tables(*names: str) -> list[Block]:
        sheets = (SHEETS[name] for name in names)
        return [t for own in sheets for t in own.tables(view, (own.report_rows or own.rows)(view))]

    def listed(points: Sequence[Point], *, numbered: bool = False) -> list[Block]:
        return [Items(points, numbered)] if points else []

    card = Card.of(view.study)
    # What is wrong with the set-ups that lost needs no repair.
    repairs = () if card and not fallen(card.winner) else advice.repairs(view)
    steps = [*repairs, *advice.improvements(view), *advice.further_runs(view)]
    content: dict[str, list[Block]] = {
        "The winner": [*_winner(view, card), *shown("winner")] if card else [],
        "What was studied": [
            Paragraph(" ".join(scope.studied(view))),
            Paragraph(
                " ".join([*scope.machines(view), *scope.measured(view), *scope.reading(view)])
            ),
            *method.schemes(view),
        ],
        "What was learned": listed([] if card else learned, numbered=True),
        "What to do next": listed(steps),
        "Where did the published time go?": [
            *shown("imported_time"),
            *listed(imported_time.explained(view)),
        ],
        "What does each release change?": [
            *shown("releases"),
            *listed(releases.steps(view)),
            *tables("releases"),
        ],
        "How many tokens a second?": [
            *said("tokens"),
            *shown("llm"),
            *said("expected", "published"),
            *tables("llm", "llm_chips", "llm_imported"),
        ],
        f"Did it run on the {view.accelerator}?": [
            *said("placement"),
            *shown("placement"),
            *tables("fallbacks", "memory", "placement"),
            *_operators(view),
        ],
        "Was it right?": [
            *map(Paragraph, correctness.task_scores(view, most=_MOST_FOLDS)),
            *said("preparation"),
            *tables("task"),
            *_samples(view),
            *said("accuracy", "quality"),
            *tables("llm_answers"),
            *shown("error"),
            *said("precision"),
            *tables("accuracy"),
        ],
        "How fast was it?": [
            *said("speed", "verdict"),
            *shown("verdicts"),
            *said("estimates"),
            *shown("throughput", "latency", "frontier"),
            *tables("verdicts", "speed", "estimates"),
        ],
        "From a slow set-up to a fast one": [*said("ladder"), *shown("ladder"), *tables("ladder")],
        "What is to be expected of the chip?": [
            *said("predictions", "normal"),
            *shown("chips", "predictions"),
            *tables("expected", "predictions", "chips"),
        ],
        "Where does the time go?": [
            *said("costs"),
            *shown("time"),
            *said("parts"),
            *shown("timeline", "parts", "traffic"),
            *tables("units", "layers", "parts", "findings"),
            *operator_times(view, 8)[:_MOST_FOLDS],
        ],
        "How near is it to the device's limits?": [*said("ceilings"), *shown("roofline")],
        "Does the mode matter?": [*shown("modes"), *tables("modes")],
        "Does the way of calling it matter?": [
            *shown("scenarios", "sustained"),
            *tables("scenarios"),
        ],
        "How much energy does it take?": [*said("energy"), *tables("energy")],
        "What others have published": tables("imported"),
        "More figures": [*shown("own"), *_undrawn(view, len(shown("own")))],
        "Cells that need a look": [*shown("status"), *tables("problems", "advice")],
        "Limits of this study": [*threats(view), *tables("warnings")],
        "Method": method.method(view),
        "Machine and versions": method.machines(view),
        "Reproducing it": method.reproduction(view),
    }
    return {title: blocks for title, blocks in content.items() if blocks}


def _winner(view: View, card: Card) -> list[Block]:
    row = view.all_cells.iloc[view.study.results.index(card.winner)]
    lines = [point(f"{label}.", text) for label, text in card.lines().items()]
    return [Paragraph(f"The search chose {view.names.cell(row)}."), Items(lines, numbered=False)]


def _samples(view: View) -> list[Block]:
    study = view.study
    scores = filter(None, map(task_score.of, study.results))
    # A merged report is made of exports, which have no samples.
    if study.command or not any(score.differing for score in scores):
        return []
    if study.config["report"].get("samples"):
        return [Page("samples/index.html", "They are part of this folder, as the study asked.")]
    address = quote(f"../{samples_page(study.name).relative_to(RESULTS).as_posix()}")
    text = (
        "They are the user's own data, so they lie in the store, and a copy of this folder has "
        "none. --publish-samples, or `report: {samples: true}`, puts them in it."
    )
    return [Page(address, text)]


def _operators(view: View) -> list[Block]:
    """A table of the operators of each model that falls back."""
    chosen = view.placed[view.placed["cpu_ops"] > 0].head(_MOST_FOLDS)
    operators = details.operators(chosen)
    blocks: list[Block] = []
    for row in chosen.itertuples():
        line = placement(row.result.cell.device.kind, row.device_ops, row.cpu_ops)
        rows = operators.loc[[row.Index]]
        rows = rows.sort_values("ran_on", key=lambda places: places != "CPU", kind="stable")
        title = f"{row.model} on {CHECK_DEVICE.cell(row)}: {line}"
        blocks += table(title, rows, OPERATOR, most=40, folded=True)
    note = Paragraph("tables/operators.csv lists every operator of every cell.")
    return [*blocks, note] if blocks else []


def _undrawn(view: View, drawn: int) -> list[Block]:
    left = len(view.study.config["report"].get("figures", ())) - drawn
    needs = f"{left} of them can't be drawn: no cell that passes the filter has both x and y."
    return [Paragraph(needs)] if left else []
