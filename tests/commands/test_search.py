"""The search's choices, on made-up evidence."""

import pytest

from npubench.backends.catalog import BACKENDS
from npubench.commands.tune.evidence import Seen, by_promise
from npubench.commands.tune.search import Search
from npubench.commands.tune.space import Candidate, Space
from npubench.models.rewrites.catalog import REWRITES
from npubench.store.records import Segment

WRONG = Seen(fault="wrong")
FORMS = {"pad": 1, "weights": ("live", "constant"), "form": ("batched", "conv")}


def searched(judge, schemes, batches=999, **more):
    space = Space(schemes=schemes, modes=["burst"], backend=BACKENDS["qnn"], **more)
    search = Search(space, measured=False)
    search.seen[space.start] = judge(space.start)
    for _, batch in zip(range(batches), search.batches(1), strict=False):
        search.seen |= {one: judge(one) for one in batch}
    return search


def by_form(one):
    """The best scheme depends on the form, so one pass over the axes is not enough."""
    batched = {"fp32": 30, "fp16": 10, "u8_io": 20, "w4": 500, "dynamic": None}
    ms = ({"fp32": 9, "fp16": 5, "u8_io": 1} if one.params.get("form") else batched)[one.scheme]
    return Seen(ms=ms) if ms else WRONG


def test_the_search_goes_round_again_and_drops_losers():
    search = searched(by_form, ["fp32", "fp16", "u8_io", "w4", "dynamic"], forms=FORMS)
    assert search.ranked()[0] == Candidate("u8_io", "burst", {"form": "conv"})
    assert search.not_reached() == []
    schemes = [one.scheme for one in search.seen]
    assert schemes.count("w4") == schemes.count("dynamic") == 1
    assert all("weights" not in one.params for one in search.seen)


def test_a_search_that_is_cut_short_lists_what_it_did_not_reach():
    search = searched(by_form, ["fp32", "fp16", "u8_io"], batches=1, forms=FORMS)
    assert search.ranked()[0].scheme == "fp16"
    assert {("scheme", "u8_io"), ("form", "conv"), ("pad", "32")} <= set(search.not_reached())


@pytest.mark.parametrize(
    ("before_ms", "after_ms", "kept"), [(10, 9.8, False), (10, 9.6, True), (0.005, 0.004, False)]
)
def test_a_change_is_kept_only_if_its_gain_can_be_trusted(before_ms, after_ms, kept):
    def judge(one):
        return Seen(ms=after_ms if one.rewrites else before_ms, rewrites_for_speed={"split_heads"})

    search = searched(judge, ["as_is"], rewrites=REWRITES)
    assert search.ranked()[0].rewrites == (("split_heads",) if kept else ())
    assert {name for one in search.seen for name in one.rewrites} == {"split_heads"}


def test_a_wrong_scheme_rules_out_coarser_ones_and_is_tried_in_mixed_precision():
    def judge(one):
        times_ms = {"as_is": 4, "a16w8": 3, "u8_per_channel_mixed": 2}
        return Seen(ms=times_ms[one.scheme_name]) if one.scheme_name in times_ms else WRONG

    schemes = ["as_is", "u8_per_channel", "u8", "s8", "a16w8"]
    search = searched(judge, schemes, mixable=["u8_per_channel", "a16w8"])
    assert search.ruled_out() == ["u8", "s8"]
    assert {one.scheme for one in search.seen if one.mixed} == {"u8_per_channel"}
    steps = [one.scheme_name for one in search.lineage(search.ranked()[0])]
    assert steps == ["as_is", "a16w8", "u8_per_channel_mixed"]


def test_a_fallback_is_cured_first():
    def judge(one):
        return (
            Seen(ms=5)
            if one.rewrites
            else Seen(falls_back=True, rewrites_for_fallback=("lower_rank",))
        )

    search = searched(judge, ["as_is", "fp16"], batches=1, rewrites=REWRITES)
    assert search.ranked()[0] == Candidate("as_is", "burst", rewrites=("lower_rank",))


@pytest.mark.parametrize("allowed", [(), ("split_outputs", "integer_edges")])
def test_the_models_inputs_and_outputs_change_only_if_that_is_allowed(allowed):
    def judge(one):
        if one.scheme == "u8" and not one.rewrites:
            return Seen(fault="wrong", rewrites_for_error=("split_outputs",))
        return Seen(ms=9 - 3 * (one.scheme == "u8") - 3 * one.integer_edges)

    best = searched(judge, ["as_is", "u8"], rewrites=REWRITES, allowed=allowed).ranked()[0]
    changed = ("u8_io", ("split_outputs",))
    assert (best.scheme_name, best.rewrites) == (changed if allowed else ("as_is", ()))


def test_a_scheme_that_is_wrong_on_the_emulator_loses_in_its_other_forms_too():
    search = searched(lambda one: Seen(ms=1 if one.scheme == "u8" else 2), ["as_is", "u8"])
    assert sum(one.scheme == "u8" for one in search.seen) > 1
    search.seen[search.ranked()[0]] = Seen(fault="wrong", finalist=True, ran=True, by_scheme=True)
    assert {one.scheme for one in search.ranked()} == {"as_is"}


def test_a_scheme_that_fails_on_the_held_out_samples_loses_on_real_hardware_too():
    def judge(one):
        return Seen(ms=1 if one.scheme == "u8" else 2, finalist=True, ran=True)

    search = searched(judge, ["as_is", "u8"])
    failed = Seen(fault="wrong", finalist=True, held_out=True, by_scheme=True)
    search.seen[search.ranked()[0]] = failed
    assert {one.scheme for one in search.ranked()} == {"as_is"}


def test_the_rewrite_for_the_slowest_part_for_its_work_comes_first():
    def parts(stem_ms):
        stem = Segment(first="a", last="a", estimate_ms=stem_ms, macs=10, op_types={"Conv": 2})
        body = Segment(first="b", last="b", estimate_ms=9, macs=90, op_types={"Softmax": 4})
        return by_promise([stem, body])[0]

    assert (parts(15), parts(0.1)) == ("conv_2d", "split_heads")
