from helpers import TINY, plan_of

from npubench.workflow.progress import Progress


def test_cells_finish_with_their_last_round_and_time_left_follows_the_pace(own_folder):
    plan = plan_of([TINY], [{"backend": "cpu", "modes": ["single", "all"]}], timing={"rounds": 2})
    progress = Progress(plan)
    first, second = plan.entries
    for path in [*plan.records(first), plan.rounds(first)[0]]:
        progress.step(path, 10.0, "")
    assert (progress.cells_done, progress.seconds_left()) == (0, 30.0)
    progress.step(plan.rounds(first)[1], 10.0, "")
    assert progress.cells_done == 1
    progress.drop(plan.rounds(second))
    assert (progress.cells_done, progress.seconds_left()) == (2, 0)
