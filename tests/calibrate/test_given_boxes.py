"""`--boxes` through every command, with a classifier that is made to look at its first find."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.runtime import Bundle, OodEdgeError, Run, RunOptions, Scorer
from ood_edge.runtime.device.samples import trial_scorer
from ood_edge.runtime.media.images import decode
from ood_edge.runtime.predictors.classifier import Classifier
from tests.given_boxes import box, write_boxes
from tests.in_process import ood_edge_here
from tests.live import scenes, write_video
from tests.support import encode, rows

ON_CPU = CalibrationOptions(backend="cpu")


class _LooksAtFind(Classifier):
    def predict(self, pixels, original, policy, faint=None):
        if self.finds:
            pixels = decode(original, self.card.preprocessing, self.finds[0].xyxy).pixels
        return super().predict(pixels, original, policy, faint)


def _with_finds(self, finds):
    predictor = _LooksAtFind(self.card, self.sessions)
    predictor.finds = finds
    return predictor


@pytest.fixture(scope="module")
def boxes(photos, tmp_path_factory):
    """From another machine. Its detector failed on each folder's first image."""
    entries = {
        "D:\\" + "\\".join(path.parts[-3:]): {"failure": "x"} if "0000" in path.name else [box()]
        for path in photos.rglob("*.jpg")
    }
    return write_boxes(tmp_path_factory.mktemp("boxes") / "md.json", entries)


def _taking_finds():
    return patch.multiple(Classifier, takes_finds=True, with_finds=_with_finds)


@pytest.fixture(scope="module")
def few(photos, tmp_path_factory):
    """Just enough to calibrate on."""
    many = shutil.ignore_patterns("IMG_000[89].jpg", "IMG_00[1-9]*")
    return shutil.copytree(
        photos / "calibrate", tmp_path_factory.mktemp("few") / "calibrate", ignore=many
    )


@pytest.fixture(scope="module")
def calibrated(bundle, few, boxes, tmp_path_factory):
    copy = shutil.copytree(bundle, tmp_path_factory.mktemp("boxed") / "bundle")
    with _taking_finds():
        ood_edge_here("calibrate", copy, few, "--boxes", boxes, "--backend", "cpu")
    return copy


@pytest.fixture
def boxed(calibrated, tmp_path):
    with _taking_finds():
        yield shutil.copytree(calibrated, tmp_path / "bundle")


def test_a_kind_that_takes_no_finds_refuses_boxes(bundle, checkpoint, photos, boxes, tmp_path):
    from ood_edge.export import export

    data = photos / "test"
    for attempt in (
        lambda: Scorer(bundle, boxes=boxes),
        lambda: Run(bundle, data, RunOptions(boxes=boxes)),
        lambda: calibrate(bundle, data, boxes=boxes),
        lambda: evaluate(bundle, data, boxes=boxes),
        lambda: export(checkpoint, tmp_path / "new", calibrate=data, boxes=boxes),
    ):
        with pytest.raises(OodEdgeError, match="is a classifier model"):
            attempt()


def test_thresholds_hold_only_for_their_own_way_of_finding(boxed, bundle, photos, few, boxes):
    own, given = (Bundle.open(path).calibration() for path in (bundle, boxed))
    assert given.policy.boxes
    assert not own.policy.boxes
    assert len(given.images.names) == 21
    data, unknown = photos / "test", photos / "unknown"
    for path, option, refusal in ((boxed, None, "with --boxes"), (bundle, boxes, "own finder,")):
        with pytest.raises(OodEdgeError, match=refusal):
            Scorer(path, boxes=option)
        with pytest.raises(OodEdgeError, match=refusal):
            Run(path, data, RunOptions(boxes=option, ray="local"))
        with pytest.raises(OodEdgeError, match=refusal):
            evaluate(path, data, boxes=option)
        with pytest.raises(OodEdgeError, match=refusal):
            calibrate(path, unknown=unknown, boxes=option)

    image = data / "red/IMG_0001.jpg"
    with Scorer(bundle) as first, Scorer(boxed, boxes=boxes) as second:
        assert first.score(image).scoring_id != second.score(image).scoring_id
    assert "need --boxes too" in " ".join(ood_edge_here("inspect", boxed).split())
    with trial_scorer(boxed, "cpu") as scorer:
        assert scorer.score(image).label == "red"
    assert len(calibrate(boxed, unknown=unknown, boxes=boxes).unknown.names) == 19
    assert calibrate(boxed, options=CalibrationOptions(review_rate=0.1)).policy.boxes
    again = calibrate(boxed, few, ON_CPU)
    assert not again.policy.boxes
    assert again.unknown is None
    assert set(again.records[0].scores["energy"]).isdisjoint(given.records[0].scores["energy"])


def test_evaluate_measures_the_images_that_have_an_answer(
    boxed, photos, few, boxes, tmp_path, capsys
):
    data, unknown, table = few, photos / "unknown", tmp_path / "scores.csv"
    ood_edge_here(
        "evaluate", boxed, data, "--unknown", unknown, "--boxes", boxes, "--scores", table
    )
    assert len(table.read_text().splitlines()) == 1 + 21 + 19
    assert "left out 3 of 24 images" in capsys.readouterr().err
    elsewhere = write_boxes(tmp_path / "other.json", {"cam/IMG_0001.jpg": []})
    with pytest.raises(OodEdgeError, match="lists none of the images"):
        evaluate(boxed, data, boxes=elsewhere)


def test_run_looks_in_the_boxes_and_gives_errors_where_there_are_none(boxed, tmp_path):
    card, out = tmp_path / "card", tmp_path / "out.jsonl"
    card.mkdir()
    pictures = scenes(("red", 4), ("blue", 1))
    for name, picture in zip("abcd", pictures, strict=False):
        halves = np.hstack([picture[:, :40], pictures[-1][:, 40:]])
        halves[0, 0] = ord(name)  # Equal pictures would share one answer.
        (card / f"{name}.png").write_bytes(encode(halves))
    write_video(card / "e.mp4", scenes(("green", 12)))
    write_video(card / "f.mp4", scenes(("red", 3)))
    left, right = box(bbox=(0, 0, 0.5, 1)), box(bbox=(0.5, 0, 0.5, 1))
    entries = {
        "a.png": [left],
        "b.png": [right],
        "c.png": {"failure": "Failure inference"},
        "e.mp4": {"frames_processed": [0, 5, 10], "detections": [box(frame_number=5)]},
    }
    config = tmp_path / "run.toml"
    config.write_text(f"boxes = {json.dumps(write_boxes(tmp_path / 'md.json', entries).name)}")
    ood_edge_here("run", boxed, card, "--config", config, "-o", out)
    got = [(row["source"][-5:], row["frame"], row["label"]) for row in rows(out.read_text())]
    assert got == [
        ("a.png", None, "red"),
        ("b.png", None, "blue"),
        ("c.png", None, None),
        ("d.png", None, None),
        *[("e.mp4", frame, "green") for frame in (0, 5, 10)],
        ("f.mp4", 0, None),
    ]
    assert all((row["status"] == "error") == (not row["label"]) for row in rows(out.read_text()))

    more = write_boxes(tmp_path / "more.json", {"d.png": [right]})
    with Run(boxed, card, RunOptions(output=out, boxes=[tmp_path / "md.json", more])) as run:
        assert [(row.source[-5:], row.label) for row in run] == [("d.png", "blue")]
    with pytest.raises(OodEdgeError, match="already there"):
        Run(boxed, card, RunOptions(boxes=more, watch=True))


def test_training_gets_the_finds_and_other_boxes_are_another_job(few, boxes, monkeypatch):
    from ood_edge.export import ClassifierOptions, train
    from ood_edge.export.training.job import job_id

    got = []
    monkeypatch.setattr(train, "train_on", lambda dataset, *_: got.append(dataset.images))
    output = boxes.parent / "checkpoint"
    ood_edge_here("train", "classifier", few, "-o", output, "--boxes", boxes)
    train.train_classifier(few, output)
    boxed, plain = got
    assert [image.sample.finds[0].xyxy for image in boxed] == [(0.25, 0.25, 0.75, 0.75)] * 21
    same = [image for image in plain if "0000" not in image.sample.path[-8:]]
    assert job_id(boxed, ClassifierOptions()) != job_id(same, ClassifierOptions())
