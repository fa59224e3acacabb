"""Audits: the draw, and what its labels say of a run."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from ood_edge.calibrate.review.audit import audit_path, draw_audit, open_audit
from ood_edge.calibrate.review.audit_result import LabelledEvent, measure
from ood_edge.runtime import Detection, Guess, OodEdgeError
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile, OtherSpecies
from ood_edge.runtime.results.row import PassRule
from tests.calibrate.review.cards import NOW
from tests.in_process import ood_edge_here
from tests.runtime.results.test_file import result


def said(label, number=0, status="accept", **fields):
    guesses = (Guess(label, 0.9), Guess("other", 0.1))
    return replace(result(number, status), **{"label": label, "top_labels": guesses} | fields)


def write_run(path, cameras, start=0):
    """`cameras` gives each one's events. Every other event has 9 frames, and the rest have 1."""
    with path.open("ab") as file:
        for camera, events in cameras.items():
            for n in range(start, start + events):
                for frame in range(1 + n % 2 * 8):
                    row = said("deer", f"{camera}-{n}-{frame}", camera=camera, event=f"{camera}{n}")
                    file.write(row.to_json())
    return path


def answer(events, label):
    return {row.id: Label(NOW, label) for event in events for row in event}


def ids(audit):
    return [[row.id for row in event] for event in audit.events]


def test_whole_events_are_drawn_whatever_their_length_and_quiet_cameras_get_a_figure(tmp_path):
    audit = draw_audit(write_run(tmp_path / "r.jsonl", {"busy": 600, "quiet": 30, "one": 1}))
    cameras = [event[0].camera for event in audit.events]
    assert {name: cameras.count(name) for name in cameras} == {"busy": 179, "quiet": 20, "one": 1}
    assert set(cameras[:3]) == {"busy", "quiet", "one"}
    lengths = [len(event) for event in audit.events]
    assert set(lengths) == {1, 9}
    assert 80 < lengths.count(9) < 120


def test_drawing_again_cannot_change_the_sample_and_new_rows_are_noted(tmp_path):
    results = write_run(tmp_path / "r.jsonl", {"a": 40, "b": 40})
    assert open_audit(results) is None
    first = ids(draw_audit(results, 10))
    audit_path(results).unlink()
    assert ids(draw_audit(results, 10)) == first == ids(draw_audit(results, 3))
    assert ids(draw_audit(results, 14))[:10] == first

    write_run(results, {"c": 2})
    audit = open_audit(results)
    assert ids(audit)[:10] == first
    assert audit.result({}).frames_added == 10
    assert set(draw_audit(results, 1).result({}).cameras) == {"a", "b", "c"}

    audit_path(results).write_text(audit_path(results).read_text().replace("a-", "b-", 1))
    with pytest.raises(OodEdgeError, match="was altered"):
        open_audit(results)


def test_events_labelled_out_of_turn_wait_for_those_before_them(tmp_path):
    audit = draw_audit(write_run(tmp_path / "r.jsonl", {"a": 40}), 10)
    labels = answer(audit.events[:4], "deer") | answer(audit.events[5:], "fox")
    labels |= {row.id: Label(NOW, "fox", unseen=True) for row in audit.events[4]}
    outcome = audit.result(labels)
    assert audit.waiting(labels) == [audit.events[4]]
    assert (outcome.overall.events, outcome.overall.wrong, outcome.events_waiting) == (4, 0, 1)
    assert audit.result(labels | answer(audit.events[4:5], None)).overall.events == 10


def test_labels_from_the_review_queue_alone_give_no_result(tmp_path):
    with (results := tmp_path / "r.jsonl").open("ab") as file:
        for n in range(12):  # One visit at each camera, and the first three are doubted.
            status = "review" if n in (0, 1, 2, 7) else "accept"
            file.write(said("deer", n, status, camera=f"{n:02}", event=str(n)).to_json())
    audit = draw_audit(results)
    labels = answer([event for event in audit.events if event[0].status == "review"], "fox")
    assert audit.counted(labels) == []
    assert len(audit.counted(labels | answer(audit.events[3:7], "deer"))) == 7
    assert len(audit.counted(answer(audit.events, "deer"))) == 12


def test_no_event_counts_that_the_model_was_trained_on(tmp_path):
    def score(trained_on, bundle):
        with results.open("ab") as file:
            for n in range(40):
                own = {"event": str(n // 2), "trained_on": n in trained_on, "bundle_id": bundle}
                file.write(said("deer", n, **own).to_json())

    results = tmp_path / "r.jsonl"
    score(range(0, 40, 2), "first")
    with pytest.raises(OodEdgeError, match="trained on every event"):
        draw_audit(results)
    score(range(0, 30, 2), "second")
    events = draw_audit(results).events
    assert {event[0].event for event in events} == {"15", "16", "17", "18", "19"}
    with LabelsFile(results) as file:
        file.add(labels := answer(events, "deer"))

    score(range(36), "third")
    audit = draw_audit(results)
    assert (audit.result(labels).overall.events, len(audit.counted(labels))) == (2, 5)
    text = ood_edge_here("audit", results)
    assert "trained on 36 frames of the run" in text
    assert "out of turn" not in text


def test_each_camera_weighs_as_much_as_it_has_events_in_the_run():
    right, wrong = ((said("deer"), Label(NOW, truth)) for truth in ("deer", "fox"))
    events = [LabelledEvent("busy", [right])] * 20 + [LabelledEvent("quiet", [wrong])] * 20
    overall, cameras = measure(events, {"busy": 900, "quiet": 100, "unlabelled": 5})
    assert overall.error.value == pytest.approx(0.1)
    assert cameras["busy"].error.interval[1] == pytest.approx(1 - 0.025 ** (1 / 20), abs=0.02)
    assert (cameras["quiet"].error.value, cameras["unlabelled"].error) == (1, None)


def test_cannot_tell_widens_the_intervals_to_the_worst_case():
    frames = [(said("deer"), Label(NOW, "deer"))] * 50 + [(said("empty"), Label(NOW))] * 50
    overall, _ = measure([LabelledEvent("", [frame]) for frame in frames], {"": 1000})
    assert (overall.error.value, overall.miss.value, overall.cannot_tell) == (0, 0, 50)
    assert overall.error.interval[1] > 0.5
    assert overall.miss.interval[1] > 0.5


def test_the_interval_covers_the_truth_when_whole_bursts_go_wrong():
    random, covered = np.random.default_rng(0), 0
    rates, sizes = {"a": 0.03, "b": 0.3}, {"a": 3000, "b": 1000}
    right, wrong = ((said("deer"), Label(NOW, truth)) for truth in ("deer", "fox"))
    for _ in range(40):
        events = [
            LabelledEvent(camera, [wrong if random.random() < rate else right] * length)
            for camera, rate in rates.items()
            for length in random.integers(1, 9, 30)
        ]
        low, high = measure(events, sizes)[0].error.interval
        covered += low <= 0.75 * 0.03 + 0.25 * 0.3 <= high < 0.4
    assert covered >= 37


FIND = Detection((0, 0, 9, 9), "deer", 0.9, 0.0, 1.0, "accept")
BOXED = {"label": None, "top_labels": ()}


def boxes(*names):
    return Label(NOW, boxes=tuple(LabelledBox((0, 0, 9, 9), name) for name in names))


@pytest.mark.parametrize(
    ("row", "label", "wrong_something_lost"),
    [
        (said("Deer", detections=(FIND,)), Label(NOW, "deer"), (0, 1, 0)),
        (said("deer"), Label(NOW, "fox", others=(OtherSpecies("deer"),)), (0, 1, 0)),
        (said("deer"), Label(NOW, "empty"), (1, 0, 0)),
        (said("empty", detections=()), Label(NOW, "Blank"), (0, 0, 0)),
        (said("empty", detections=()), Label(NOW, "new species"), (1, 1, 1)),
        (said("empty"), Label(NOW, "person"), (1, 0, 0)),
        (said("empty", status="review"), Label(NOW, "deer"), (0, 1, 0)),
        (said("ok"), Label(NOW, "crack"), (1, 1, 1)),
        (said("A", pass_rule=PassRule(("A",), False)), Label(NOW, "B"), (1, 1, 1)),
        (said("screw", top_labels=()), Label(NOW, "screw"), (0, 0, 0)),
        (said("screw", top_labels=()), Label(NOW, "good"), (0, 0, 0)),
        (said("screw", top_labels=()), Label(NOW, "gouge"), (1, 1, 1)),
        (replace(said(""), **BOXED, detections=()), boxes("deer"), (1, 1, 1)),
        (replace(said(""), **BOXED, detections=(FIND,)), boxes("deer", "deer"), (0, 1, 0)),
        (replace(said(""), **BOXED, detections=(FIND,)), boxes("deer", "fox"), (1, 1, 0)),
    ],
)
def test_what_is_wrong_and_what_is_lost(row, label, wrong_something_lost):
    overall, _ = measure([LabelledEvent("", [(row, label)])], {"": 1})
    assert (overall.wrong, overall.with_something, overall.lost) == wrong_something_lost


def test_a_live_cameras_audit_says_that_its_pictures_are_missing(tmp_path):
    rows = [
        said("deer", n, source="rtsp://camera/1", frame=n, kept="a.jpg" if n else None)
        for n in range(3)
    ]
    (results := tmp_path / "r.jsonl").write_bytes(b"".join(row.to_json() for row in rows))
    assert "No picture was saved of 1 drawn frame" in ood_edge_here("audit", results)


def test_the_command_draws_once_and_then_states_the_error(tmp_path):
    results = write_run(tmp_path / "r.jsonl", {"east": 30, "west": 30})
    assert "Still to label: 8 of 8 events" in ood_edge_here("audit", results, "--events", 8)
    events = open_audit(results).events
    with LabelsFile(results) as file:
        file.add(answer(events[0::2], "deer") | answer(events[1::2], "fox"))
    text = " ".join(ood_edge_here("audit", results).split())
    assert "east 4 0.0% (0.0 to" in text
    assert "west 4 100.0% (" in text
    assert "--export" in text
    wrong = json.loads(ood_edge_here("audit", results, "--json"))["overall"]["wrong"]
    assert wrong == sum(map(len, events[1::2]))
