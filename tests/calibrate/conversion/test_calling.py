import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ood_edge.calibrate.conversion.calling import call_event
from ood_edge.runtime import Guess
from ood_edge.runtime.labels import Label, LabelledBox, OtherSpecies
from ood_edge.runtime.results.photos import Photo
from tests.calibrate.conversion.rows import GOOD, LIMITS, find, found, labelled, row

EMPTY, FOX, DEER = found("1"), found("1", "fox"), found("1", "deer")
UNSURE_FOX = found("1", find("fox", "review", 0.5))
FAILED = row("1", "error", error="cut off")
DAMAGED = replace(EMPTY, status="review", reasons=("damaged",))


def said(result, label=None, **fields):
    return Photo(result, Label("2026", label, **fields), False)


def called(*frames):
    return call_event([f if isinstance(f, Photo) else Photo(f, None, False) for f in frames])


def short(*frames):
    """The accepted species with their counts, or else the status and the guess."""
    call = called(*frames)
    assert bool(call.species) == (call.status == "accept")
    counts = {one.label: one.count for one in call.species}
    return counts or (call.status, call.best_guess and call.best_guess.label)


def old(result):
    return replace(result, event_limits=None)


def boxed(*labels, status="accept"):
    return row("1", status, detections=tuple(replace(GOOD, label=name) for name in labels))


@pytest.mark.parametrize(
    ("frames", "call"),
    [
        ([EMPTY, FOX, EMPTY], {"fox": 1}),
        ([EMPTY, EMPTY], {"empty": 0}),
        ([FOX, UNSURE_FOX, FOX], {"fox": 1}),
        ([UNSURE_FOX, EMPTY], ("review", "fox")),
        ([FOX, DEER], ("review", "deer")),
        ([FOX, FOX, FOX, DEER], {"fox": 1}),
        ([replace(FOX, ood_score=2.5), FOX], ("review", "fox")),
        ([EMPTY, labelled("1", "empty", confidence=0.8, event_limits=LIMITS)], ("review", "empty")),
        ([FOX, found("1", "fox", "fox", "fox"), found("1", "fox", "fox")], {"fox": 3}),
        ([DEER, found("1", "deer", "fox", "fox")], {"deer": 1, "fox": 2}),
        ([DEER, found("1", "deer", find("fox", "review"))], {"deer": 1}),
        ([FOX, FOX, FOX, found("1", "person")], {"fox": 1, "person": 1}),
        ([found("1", "person", "person", top_labels=(Guess("human", 0.9),))], {"human": 2}),
        ([FOX, FAILED, DAMAGED], {"fox": 1}),
        ([EMPTY, FAILED], ("review", "empty")),
        ([replace(FOX, status="review", reasons=("damaged",))], ("review", "fox")),
        ([FAILED, FAILED], ("error", None)),
    ],
)
def test_the_models_call_by_its_limits(frames, call):
    assert short(*frames) == call


@pytest.mark.parametrize(
    ("frames", "call"),
    [
        ([old(EMPTY), old(FOX)], {"fox": 1}),
        ([old(FOX), old(FOX), old(UNSURE_FOX)], ("review", "fox")),
        ([old(FOX), old(FOX), old(DEER)], ("review", "fox")),
        ([old(FOX), old(DAMAGED)], ("review", "fox")),
        ([FOX, FOX, old(UNSURE_FOX)], ("review", "fox")),
        ([boxed(), boxed("fox", "fox"), boxed("fox", "hare")], {"fox": 2, "hare": 1}),
        ([boxed(), boxed()], {"empty": 0}),
        ([boxed(), boxed(status="review")], ("review", "empty")),
        ([row("1", "review", label="good", ood_score=9.0)], ("review", None)),
    ],
)
def test_with_no_limits_the_frames_must_be_accepted_and_agree(frames, call):
    assert short(*frames) == call


TWO_HARES = (LabelledBox((0, 0, 1, 1), "hare"), LabelledBox((2, 2, 3, 3), "hare"))


@pytest.mark.parametrize(
    ("frames", "call", "method"),
    [
        ([FOX, FOX, said(UNSURE_FOX, "lynx")], {"lynx": 1}, "human"),
        ([found("1", "fox", "deer", "person"), said(FOX, "elk")], {"elk": 2, "person": 1}, "human"),
        ([said(found("1", "fox", "fox"), "elk", count=1)], {"elk": 1}, "human"),
        ([said(FOX, "Elk", count=2), said(FOX, "elk", count=5)], {"Elk": 5}, "human"),
        ([said(FOX, "elk"), said(FOX, "owl"), said(FOX, "owl")], {"owl": 1, "elk": 1}, "human"),
        ([said(FOX, "elk", others=(OtherSpecies("owl", 3),))], {"elk": 1, "owl": 3}, "human"),
        ([said(boxed("fox"), boxes=TWO_HARES), boxed("fox")], {"hare": 2}, "human"),
        ([said(EMPTY, "elk"), FAILED], {"elk": 1}, "human"),
        ([said(FOX, "empty"), said(boxed("fox"), boxes=())], {"empty": 0}, "human"),
        ([said(UNSURE_FOX, "empty"), EMPTY], {"empty": 0}, "machine"),
        ([said(UNSURE_FOX, "empty"), DEER], {"deer": 1}, "machine"),
        ([said(EMPTY, "empty"), FAILED], ("review", "empty"), "human"),
        ([said(FOX), said(FOX)], ("review", None), "human"),
        ([said(UNSURE_FOX), EMPTY], ("review", "empty"), "machine"),
        ([said(UNSURE_FOX), FOX], {"fox": 1}, "machine"),
        ([said(UNSURE_FOX), FOX, UNSURE_FOX], ("review", "fox"), "machine"),
    ],
)
def test_a_person_outranks_the_model(frames, call, method):
    assert (short(*frames), called(*frames).method) == (call, method)


FRAMES = st.lists(
    st.sampled_from(
        [EMPTY, FOX, DEER, UNSURE_FOX, old(EMPTY), old(FOX), boxed(), said(FOX, "empty"), said(FOX)]
    ),
    max_size=6,
)


@given(FRAMES, st.sampled_from([FAILED, DAMAGED, row("1", "review", reasons=("non_finite",))]))
def test_an_event_with_a_lost_frame_is_never_accepted_as_empty(frames, lost):
    assert "empty" not in [one.label for one in called(*frames, lost).species]


@given(FRAMES.filter(bool).flatmap(lambda f: st.tuples(st.just(f), st.permutations(f))))
def test_the_order_of_the_frames_changes_nothing(orders):
    assert short(*orders[0]) == short(*orders[1])
