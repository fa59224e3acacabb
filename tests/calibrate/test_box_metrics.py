import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.box_metrics import UNKNOWN, Matches, Outcome, Truth
from ood_edge.runtime.predictors.prediction import Detected
from tests.oracles import coco_maps


def detected(xyxy, labels, confidences):
    return Detected(np.array(xyxy), np.array(labels), np.array(confidences), {}, 0, False, True)


def test_each_kind_of_mistake_is_told_apart():
    places = np.array([[0, 0, 1, 1], [2, 0, 3, 1], [4, 0, 5, 1], [6, 0, 7, 1], [8, 0, 9, 1]])
    truth = Truth(places[:4], np.array([0, 1, UNKNOWN, 0]), np.arange(4) < 3, np.zeros(4, bool))
    found = detected(places[[0, 0, 1, 2, 3, 4]], [0] * 6, np.linspace(0.9, 0.4, 6))
    assert [Outcome(outcome).name for outcome in Matches([found], [truth]).outcomes] == [
        "CORRECT",
        "STRAY",
        "MISCLASSIFIED",
        "ON_UNKNOWN",
        "IGNORED",
        "STRAY",
    ]
    assert Matches([found], [truth]).precision_recall() == (1 / 5, 1 / 2)


@given(st.integers(0, 10_000))
def test_map_agrees_with_pycocotools(seed):
    random = np.random.default_rng(seed)
    found, truths = [], []
    for count in (3, *random.integers(0, 6, 7)):
        corner = random.uniform(0, 0.4, (count, 2))
        xyxy = np.hstack([corner, corner + random.uniform(0.2, 0.5, (count, 2))])
        labels, crowd = random.integers(3, size=count), random.random(count) < 0.15 * bool(found)
        truths.append(Truth(xyxy, labels, ~crowd, crowd))
        copies = random.integers(count, size=2 * count) if count else np.zeros(0, int)
        guesses = np.where(random.random(len(copies)) < 0.8, labels[copies], 0)
        moved = xyxy[copies] + random.uniform(-0.08, 0.08, (len(copies), 4))
        found.append(detected(moved, guesses, np.sort(random.random(len(copies)))[::-1]))
    matches = Matches(found, truths)
    assert [matches.map50_95(), matches.map50()] == pytest.approx(
        coco_maps(found, truths), abs=1e-6
    )
