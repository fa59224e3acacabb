"""`Review`: what waits, what comes together, and what a label does."""

import csv
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_edge.calibrate.conversion.calling import call_event
from ood_edge.calibrate.review import Answer, Filter, Review, export_labels
from ood_edge.calibrate.review import visits as visits_module
from ood_edge.calibrate.review.views import describe
from ood_edge.calibrate.review.visits import MAX_GROUP
from ood_edge.runtime import Guess, OodEdgeError
from ood_edge.runtime import labels as labels_module
from ood_edge.runtime.labels import LabelledBox, OtherSpecies
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.results.row import Limits
from tests.calibrate.review.cards import Card


def groups(card, **wanted):
    """The first file name of each visit, group by group."""
    names, seen, found = {row.id: name for name, row in card.rows.items()}, [], []
    with Review(card.results) as review:
        while group := review.next_group(Filter(**wanted), seen=seen):
            seen += [visit.id for visit in group]
            found.append([names[visit.id] for visit in group])
        assert review.count(Filter(**wanted)) == len(seen)
    return found


def calls(card):
    events = {}
    with Photos(card.results) as photos:
        for photo in photos.with_labels():
            events.setdefault(photo.result.event, []).append(photo)
    return {event: call_event(own) for event, own in events.items()}


def test_groups_come_strangest_first_and_never_compare_two_bundles(card):
    card.add("mild", look=0, score=2)
    card.add("burst-2", look=1, score=9, event="e")
    card.add("burst-1", look=2, score=1.5, event="e")
    card.add("alike", look=0, score=3)
    card.add("other", look=0, score=50, p_value=0.04, bundle_id="other")
    card.add("nan", score=None, p_value=None, looks=None)
    card.add("fine", status="accept")
    assert groups(card) == [["nan"], ["burst-2"], ["alike", "mild"], ["other"]]


STARTER = {"reasons": ("untrained",)}


def test_a_starters_empties_stand_together_and_its_animals_go_by_their_own_looks(card):
    for number in range(MAX_GROUP + 2):
        card.add_visit(f"wind{number}-", ["empty", "empty"], look=10 + number)
    for number in range(6):  # The empty frames show the same scene, and must not count.
        card.add_visit(
            f"{'ab'[number % 2]}{number}-", ["animal"], look=number % 2, score=number, **STARTER
        )
        for extra in "xyz":
            fields = {"event": f"{'ab'[number % 2]}{number}-", "detections": (), "label": "empty"}
            card.add(f"{extra}{number}", look=9, top_labels=(Guess("empty", 1),), **fields)
    kinds = sorted("".join(name[0] for name in group) for group in groups(card))
    assert kinds == ["aaa", "bbb", "ww", "w" * MAX_GROUP]
    with Review(card.results) as review:
        assert review.names.classes == ["empty"]
        (animal,) = review.group_of([card.rows["x0"].id])
        view = describe(animal, blind=False)
    assert (view["guesses"], view["frames"][view["lead"]]["blank"]) == ([], False)


def test_a_starters_order_does_not_follow_its_scores(card):
    for number in range(12):
        card.add_visit(f"{number:02}", ["animal"], look=number, score=number, **STARTER)
    order = [name for (name,) in groups(card)]
    assert order not in (sorted(order), sorted(order, reverse=True))


def test_a_visits_label_reaches_its_accepted_frames_and_teaches_only_those_with_an_animal(card):
    visit = card.add_visit("v", ["deer", "boar", "empty", "person"], accepted=(1, 2, 3))
    with Review(card.results) as review:
        review.label({visit: Answer("elk", count=3)})
        assert review.count() == 0
    assert set(card.saved().values()) == {"elk"}
    assert [(one.label, one.count) for one in calls(card)["v"].species] == [("elk", 3)]
    export_labels(card.results, output := card.results.with_name("out.csv"))
    with output.open(encoding="utf-8-sig") as file:
        assert [line["file"].split("/")[1][:2] for line in csv.DictReader(file)] == ["v0", "v1"]


def test_correcting_a_visit_renames_its_frames_but_leaves_the_empty_ones(card):
    visit = card.add_visit("v", ["deer", "deer", "empty"])
    with Review(card.results) as review:
        alone = {card.rows["v1"].id: Answer("empty"), card.rows["v2"].id: Answer("deer")}
        review.label(alone, by_frame=True)
        assert review.count() == 1
        review.label({visit: Answer("deer")})
        assert not any(label.unseen for label in card.labels().values())
        before = card.labels()
        review.label({visit: Answer("elk")})
        assert card.saved() == {"v0": "elk", "v1": "empty", "v2": "elk"}
        assert not any(label.unseen for label in card.labels().values())
        assert [one.label for one in calls(card)["v"].species] == ["elk"]
        review.undo()
        assert card.labels() == before
        review.label({visit: Answer("empty")})
    assert set(card.saved().values()) == {"empty"}


@pytest.mark.parametrize(
    ("answer", "records"),
    [
        (Answer("deer"), {"deer": 3}),
        (Answer("fox", 2), {"fox": 2}),
        (Answer("deer", others=(OtherSpecies("fox", 2),)), {"deer": 1, "fox": 2}),
        (Answer("empty"), {"fox": 3}),
    ],
)
def test_a_frames_own_species_stays_beside_a_second_species_or_empty_frames(card, answer, records):
    visit = card.add_visit("v", ["deer", "deer"])
    with Review(card.results) as review:
        review.label({card.rows["v1"].id: Answer("fox", 3)}, by_frame=True)
        review.label({visit: answer})
    assert {one.label: one.count for one in calls(card)["v"].species} == records


@pytest.mark.parametrize(
    "fields",
    [{"verdict": "review"}, {"label": "good", "top_labels": ()}, {"detections": ()}],
    ids=["verdict", "good parts", "detector"],
)
def test_parts_and_boxed_frames_of_one_event_are_labelled_one_by_one(card, fields):
    card.add("a", event="e", **fields)
    card.add("b", event="e", **fields)
    assert groups(card) == [["a", "b"]]


def test_filters_find_visits_by_status_species_camera_and_day(card):
    card.add_visit("a", ["deer", "deer"], accepted=(0, 1), camera="north", day=3)
    card.add_visit("b", ["deer", "empty"], accepted=(1,), camera="south", day=2)
    fox = card.add_visit("c", ["deer", "deer"], camera="north", day=1)
    unsure = card.add_visit("d", ["boar"], camera="south", day=4)
    card.add("broken", status="error", error="cut short", label=None, top_labels=(), looks=None)
    with Review(card.results) as review:
        review.label({fox: Answer("fox", others=(OtherSpecies("crow"),)), unsure: Answer()})
    for wanted, expected in (
        ({"status": "waiting"}, "b0"),
        ({"status": "accepted"}, "a0"),
        ({"status": "labelled"}, "c0 d0"),
        ({"status": "unsure"}, "d0"),
        ({"status": "error"}, "broken"),
        ({}, "broken c0 a0 b0 d0"),
        ({"species": "deer"}, "a0 b0"),
        ({"species": "crow"}, "c0"),
        ({"camera": "north"}, "c0 a0"),
        ({"first_day": date(2026, 5, 2), "last_day": date(2026, 5, 3)}, "a0 b0"),
        ({"last_day": date(2026, 5, 1)}, "c0"),
        ({"status": "accepted", "by_frame": True}, "a0 a1 b1"),
    ):
        assert groups(card, **{"status": "all", "order": "time"} | wanted) == [expected.split()]


FRAMES = st.tuples(st.sampled_from(["deer", "boar", "empty"]), st.booleans())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(FRAMES, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from([None, Limits(5, 0.5), Limits(5, 0.5, 0.95), Limits(1, 0.5)]),
)
def test_what_waits_is_what_the_exports_leave_under_review(tmp_path_factory, visits, limits):
    card = Card(tmp_path_factory.mktemp("visits"))
    for name, frames in zip("abc", visits, strict=False):
        accepted = [number for number, (_, is_accepted) in enumerate(frames) if is_accepted]
        card.add_visit(name, [label for label, _ in frames], accepted=accepted, event_limits=limits)
    doubted = {event for event, call in calls(card).items() if call.status == "review"}
    assert {name[0] for group in groups(card) for name in group} == doubted
    with Review(card.results) as review:
        while group := review.next_group():
            review.label({visit.id: Answer("elk") for visit in group})
    assert {call.status for call in calls(card).values()} == {"accept"}


def test_events_that_were_not_called_on_opening_are_called_before_the_end(card):
    card.add_visit("agreed", ["deer", "deer"], accepted=(0, 1))
    torn = card.add_visit("torn", ["deer", "boar"], accepted=(0, 1))
    with Review(card.results, calls_at_first=1) as review:
        assert review.count() == 0
        assert [visit.id for visit in review.next_group()] == [torn]


def test_a_group_of_long_visits_is_smaller_and_a_damaged_row_hides_no_others(card, monkeypatch):
    monkeypatch.setattr(visits_module, "MAX_FRAMES", 4)
    card.add("damaged", look=1, score=20, width="wide")
    for name, length in (("a", 5), ("b", 2), ("c", 2)):
        card.add_visit(name, ["deer"] * length, score=length)
    with Review(card.results) as review:
        first = review.next_group()
        second = review.next_group(seen=[first[0].id])
    assert [[len(visit.frames) for visit in group] for group in (first, second)] == [[5], [2, 2]]


def test_renaming_merges_labels_counts_and_boxes_and_is_one_undo(card):
    both, one = card.add_visit("a", ["deer"]), card.add_visit("b", ["deer"])
    boxed = card.add("c", detections=(), bundle_id="detector").id
    with Review(card.results) as review:
        review.label({both: Answer("red_deer", 2, (OtherSpecies("stag", 1), OtherSpecies("crow")))})
        review.label(
            {one: Answer("Stag"), boxed: Answer(boxes=(LabelledBox((1, 2, 3, 4), "stag"),))}
        )
        before = card.labels()
        with pytest.raises(OodEdgeError, match="A box cannot be empty"):
            review.rename("stag", "empty")
        assert review.rename("stag", "Red deer") == 3
        assert card.saved() == {
            "a0": "red_deer",
            "b0": "red_deer",
            "c": [("red_deer", (1, 2, 3, 4))],
        }
        assert (card.labels()["a0"].count, card.labels()["a0"].others) == (
            3,
            (OtherSpecies("crow"),),
        )
        assert "stag" not in review.names.classes
        review.undo()
        assert card.labels() == before
        review.rename("red_deer", "Red Deer")
    assert card.saved()["a0"] == "Red Deer"


def test_an_audit_asks_about_each_frame_and_tells_nothing_of_the_model(card):
    visit = card.add_visit("a", ["deer", "empty"], accepted=(0, 1), camera="north")
    auditing = Filter(status="audit")
    with Review(card.results) as review:
        review.label({visit: Answer("deer")})  # Nobody has said what its second frame shows.
        assert review.next_group(auditing) == []
        review.draw_audit()
        (frame,) = review.next_group(auditing)
        assert frame.id == card.rows["a1"].id
        assert not any(
            word in str(describe(frame, blind=True)) for word in ("deer", "empty", "accept")
        )
        review.label({frame.id: Answer("deer")}, by_frame=True)
        overall = review.audit().result(review.file.labels).overall
        assert (review.count(auditing), overall.cannot_tell, overall.lost) == (0, 0, 1)


def test_a_decision_too_long_to_read_back_is_refused(card, monkeypatch):
    visit = card.add_visit("a", ["deer"] * 5)
    monkeypatch.setattr(labels_module, "MAX_LINE_BYTES", 200)
    with Review(card.results) as review, pytest.raises(OodEdgeError, match="too many"):
        review.label({visit: Answer("deer")})
    assert card.saved() == {}
