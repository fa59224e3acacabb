"""Figures for whole visits, from a model that finds animals and names the frame."""

import json

import numpy as np
from PIL import Image

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation import Evaluation, measure
from ood_edge.calibrate.evaluation.report import write_report
from ood_edge.calibrate.evaluation.report.gallery import choose_galleries
from ood_edge.cli.text.evaluations import describe_evaluation
from ood_edge.cli.text.summaries import to_json
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.predictors.prediction import BoxLabel, Detected, Prediction
from ood_edge.runtime.results.row import Guess
from tests.calibrate.evaluation.scored_sets import THRESHOLD, scored_set

LIMITS = Limits(THRESHOLD, 0.5)
EVENTS = [
    # Each frame's true label, the model's, and its score.
    [("deer", "deer", 0), ("empty", "empty", 9), ("empty", "empty", 9)],
    [("deer", "fox", 0), ("deer", "deer", 0), ("fox", "deer", 0)],
    [("fox", "person", 1)],
    [("fox", "empty", 0), ("fox", "empty", 0)],
    [("fox", "fox", 2)],
    [("empty", "empty", 0), ("empty", "empty", 0)],
    [("empty", "empty", 0), ("lynx", "fox", 1.5)],
    [("lynx", "fox", 1), ("lynx", "fox", 5)],
]


def found(said, score):
    guesses, count = (Guess(said, 0.9), Guess("owl", 0.1)), int(said != "empty")
    boxes = Detected(
        np.tile([0.2, 0.2, 0.8, 0.8], (count, 1)),
        np.zeros(count, int),
        np.full(count, 0.9),
        {"s": np.full(count, float(score))},
        frame_score=score,
        crowded=False,
        is_finite=True,
    )
    labels = (BoxLabel(Guess("animal", 0.9), guesses),) * count
    return Prediction(scores={"s": float(score)}, guesses=guesses, boxes=boxes, box_labels=labels)


def visits(path="missing.jpg", event_limits=LIMITS):
    frames = [(str(number), *frame) for number, event in enumerate(EVENTS) for frame in event]
    samples = [Sample(str(path), truth, group) for group, truth, _, _ in frames]
    predictions = [found(said, score) for _, _, said, score in frames]
    return scored_set(["deer", "empty", "fox"], samples, predictions, event_limits=event_limits)


def of(count):
    return count.count, count.among


def test_events_are_pooled_and_judged_by_their_commonest_animal():
    events = measure(visits()).events
    assert (events.known, events.empty, events.unknown) == (5, 1, 2)
    assert of(events.named_right) == (3, 5)
    assert events.auroc == 0.9
    assert (of(events.accepted), of(events.wrong_accepted)) == ((6, 8), (3, 6))
    assert (of(events.accepted_known), of(events.wrong_accepted_known)) == ((5, 6), (2, 5))
    assert of(events.lost_as_empty) == (1, 7)


def test_events_have_limits_of_their_own():
    events = measure(visits(event_limits=Limits(1.2, 0.5, 0.95))).events
    assert (of(events.accepted), of(events.lost_as_empty)) == ((3, 8), (0, 7))


def test_with_no_limits_for_events_their_frames_must_all_be_accepted_and_agree():
    assert of(measure(visits(event_limits=None)).events.accepted) == (4, 8)


def test_a_model_that_finds_animals_is_measured_by_its_frames_labels(tmp_path):
    Image.new("RGB", (64, 48)).save(path := tmp_path / "frame.jpg")
    evaluation = measure(scored := visits(path))
    assert isinstance(evaluation, Evaluation)
    assert evaluation.confusion["fox"] == {"deer": 1, "empty": 2, "fox": 1, "person": 1}
    assert (of(evaluation.empty_cleared), of(evaluation.lost_as_empty)) == ((3, 5), (2, 11))
    assert of(evaluation.lost_as_empty_known) == (2, 8)
    assert json.loads(to_json(evaluation))["events"]["named_right"]["value"] == 0.6

    write_report(scored, evaluation, tmp_path / "report.html")
    for text in (describe_evaluation(evaluation), (tmp_path / "report.html").read_text()):
        assert "Known species named right" in text
        assert "it cleared 60%" in " ".join(text.split())
    (card,) = choose_galleries(scored)["unknown"].cards[:1]
    assert len(set(card.pictures.values())) == 2
    assert "The model's boxes" in card.pictures
