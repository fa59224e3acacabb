"""Whole detectors, from training to `run`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.calibrate.box_metrics import overlaps
from ood_edge.export import ExportOptions, build, export, train_detector
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.graphs import rules
from ood_edge.export.training import loop
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.media.images import decode
from ood_edge.runtime.predictors.detector import Detector
from ood_edge.runtime.predictors.model import Model
from tests.boxed import HEIGHT, WIDTH, draw_frames, write_voc, write_yolo
from tests.in_process import ood_edge_here
from tests.support import STORED, encode, exif, interrupt_after, ood_edge, rows

ARCHITECTURES = [
    "fcos",
    pytest.param("retinanet", marks=pytest.mark.slow),
    pytest.param("faster-rcnn", marks=pytest.mark.slow),
]
PIXELS, BOXES = next(f for f in draw_frames(("green", "red"), 20, seed=40) if len(f[1]) == 2)


@pytest.fixture(scope="module")
def finder(detector_bundle):
    with Scorer(detector_bundle, backend="cpu") as opened:
        yield opened


@pytest.fixture(scope="module")
def red_only(detector_options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("red")
    data = write_yolo(folder / "data", draw_frames(("red", "red", "red", "green"), 260, seed=50))
    options = replace(detector_options, known=("RED",), epochs=8)
    return build(data, folder / "b", options, ExportOptions("cpu"))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_exported_boxes_and_scores_are_pytorchs(detectors, parts, arch):
    checkpoint, bundle = detectors(arch)
    opened, compared = Bundle.open(bundle), 0
    reference = Detector(opened.model, Checkpoint.load(checkpoint).exportable().in_torch())
    with Model(opened, opened.float_graph, open_backend("cpu")) as model:
        for file in sorted(parts.glob("test/JPEGImages/*"))[:20]:
            pixels = decode(file.read_bytes(), opened.model.preprocessing).pixels
            actual, expected = model.predictor.detect(pixels, 0.3), reference.detect(pixels, 0.3)
            assert actual.labels.tolist() == expected.labels.tolist()
            assert actual.xyxy == pytest.approx(expected.xyxy, abs=1e-4)
            assert actual.confidences == pytest.approx(expected.confidences, abs=1e-4)
            assert actual.frame_score == pytest.approx(expected.frame_score, abs=0.01)
            for name, values in expected.box_scores.items():
                assert actual.box_scores[name] == pytest.approx(values, abs=0.02), name
            compared += len(actual.labels)
    assert compared > 15
    assert not rules.violations(onnx.load(bundle / opened.graphs_for("gpu")[0].file))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_known_objects_are_boxed_and_unknown_ones_stop_the_frame(detectors, parts, arch):
    evaluation = evaluate(detectors(arch)[1], parts / "test", parts / "unknown")
    assert evaluation.map50 > 0.85
    assert evaluation.frames["unknown"].flagged >= 0.95
    assert evaluation.frames["known"].flagged < 0.2


@pytest.mark.parametrize("orientation", STORED)
def test_boxes_land_on_the_upright_original(finder, orientation):
    large = PIXELS.repeat(5, axis=0).repeat(5, axis=1)
    stored = encode(STORED[orientation](large), "JPEG", exif=exif(orientation), quality=98)
    result = finder.score(stored)
    assert (result.width, result.height) == (5 * WIDTH, 5 * HEIGHT)
    assert len(result.detections) == 2
    for label, xyxy in BOXES:
        same = np.array([box.xyxy_px for box in result.detections if box.label == label])
        assert overlaps(same, 5 * np.array([xyxy])).max() > 0.6


def test_one_statistic_decides_the_frame_and_its_boxes(finder, parts):
    results = list(finder.score_many([parts / "test", parts / "unknown"]))
    limits = finder.calibration.records_of(finder.model.graph.file, "cpu")[0].limits
    for result in results:
        scores = [box.ood_score for box in result.detections]
        assert result.ood_score == max([result.frame_score, *scores])
        assert ("unfamiliar" in result.reasons) == (result.p_value <= 0.05)
        for box in result.detections:
            is_doubtful = box.ood_score > result.threshold or box.confidence < limits.box_from
            assert (box.status == "review") == is_doubtful
    boxless = {result.status for result in results if not result.detections}
    assert "accept" in boxless


def test_a_new_defect_with_no_box_still_goes_to_review(detector_bundle, parts, tmp_path):
    copy = shutil.copytree(detector_bundle, tmp_path / "bundle")
    options = CalibrationOptions(min_confidence=1, backend="cpu", max_error=1, max_miss=1)
    calibrate(copy, parts / "calibrate", options)
    with Scorer(copy, backend="cpu") as boxless:
        results = list(boxless.score_many(parts / "unknown"))
    assert {(result.detections, result.reasons) for result in results} == {((), ("unfamiliar",))}


def test_a_nan_in_the_graph_is_never_an_empty_frame(finder, monkeypatch):
    session = finder.model.sessions[0]
    raw = session.run(np.zeros((1, 64, 64, 3), np.uint8))
    monkeypatch.setattr(
        session, "run", lambda _: raw | {"probabilities": raw["probabilities"] * np.nan}
    )
    assert finder.score(PIXELS).reasons == ("non_finite",)


def test_run_annotates_doubtful_frames_in_another_colour(detector_bundle, parts, tmp_path):
    printed = ood_edge_here(
        "run", detector_bundle, parts / "test", parts / "unknown", "--annotate", tmp_path
    )
    results = rows(printed)
    assert len(results) == len(list(tmp_path.iterdir())) == 80
    for row in results:
        picture = np.asarray(Image.open(row["picture"])).astype(int)
        plain = np.asarray(Image.open(row["source"]).resize(picture.shape[1::-1]))
        drawn = picture[np.abs(picture - plain).max(axis=2) > 50]
        orange, blue = (
            np.sum(np.abs(drawn - colour).max(axis=1) < 20) > 200
            for colour in ((255, 150, 0), (70, 190, 255))
        )
        assert orange == (row["status"] == "review")
        assert blue == any(box["status"] == "accept" for box in row["detections"])


def test_the_cut_off_is_stored_and_a_new_one_needs_images(detector_bundle, parts, tmp_path):
    copy = shutil.copytree(detector_bundle, tmp_path / "bundle")
    stored = Bundle.open(copy).model.detector.min_confidence
    assert f"cut-off of {stored:g}" in ood_edge_here("calibrate", copy)
    assert "needs DATA" in ood_edge("calibrate", copy, "--min-confidence", 0.99).stderr
    printed = ood_edge_here("calibrate", copy, parts / "calibrate", "--min-confidence", 1)
    assert "recall 0.0%" in printed


@pytest.mark.slow
def test_gpu_int8_is_in_tensorrts_form(red_only, tmp_path):
    bundle = export(
        red_only.path.with_suffix(".checkpoint"), tmp_path / "b", ExportOptions("gpu", "int8")
    )
    model = onnx.load(bundle.path / "gpu/detector.int8.onnx")
    assert sum(node.op_type == "QuantizeLinear" for node in model.graph.node) > 20
    assert not rules.violations(model)


@pytest.mark.slow
def test_one_known_class_among_others(red_only, tmp_path):
    bundle = Bundle.open(shutil.copytree(red_only.path, tmp_path / "b"))
    assert (bundle.model.classes, bundle.model.detector.left_out_classes) == (["red"], ["green"])
    test = write_voc(tmp_path / "test", draw_frames(("red", "green"), 80, seed=51))
    evaluation = evaluate(bundle.path, test)
    assert evaluation.unknown_classes == ["green"]
    assert evaluation.map50 > 0.85
    assert evaluation.frames["unknown"].flagged > 0.9 > 0.2 > evaluation.frames["known"].flagged
    with pytest.raises(OodEdgeError, match="with one class"):
        calibrate(bundle.path, options=CalibrationOptions(score="food_id"))
    held_out = red_only.path.with_suffix(".checkpoint") / "held-out.json"
    assert len(calibrate(bundle.path, held_out).images.names) == len(
        json.loads(held_out.read_text())["images"]
    )


def test_an_interrupted_training_resumes_to_the_same_weights(
    parts, detector_options, tmp_path, monkeypatch, caplog
):
    options = replace(detector_options, epochs=2, preset="paper")
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_EVERY_S", 0)
        interrupt_after(patch, loop, "Training the detector", 10)
        with pytest.raises(KeyboardInterrupt):
            train_detector(parts / "calibrate", tmp_path / "resumed", options)
    with caplog.at_level("INFO", "ood_edge"):
        resumed, clean = (
            train_detector(parts / "calibrate", tmp_path / name, options)
            for name in ("resumed", "clean")
        )
    assert "resuming at step 10" in caplog.text
    torch.testing.assert_close(resumed.model.state_dict(), clean.model.state_dict(), rtol=0, atol=0)
    assert resumed.card.default_score == "food_id"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"known": ("red", "mauve")}, "--known names mauve.*Choose from: green, red"),
        ({"arch": "yolo"}, "Choose from: fcos, retinanet, faster-rcnn"),
        ({"image_size": 100}, "multiple of 32"),
        ({"backbone": "test_vit"}, "not a convolutional network"),
    ],
)
def test_training_refuses_before_any_work(parts, detector_options, tmp_path, changes, cause):
    with pytest.raises(OodEdgeError, match=cause):
        train_detector(parts / "train", tmp_path / "out", replace(detector_options, **changes))
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_training_on_a_real_gpu(parts, detector_options, tmp_path, arch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no CUDA GPU")
    options = replace(detector_options, arch=arch, device="cuda")
    trained = train_detector(parts / "train", tmp_path / "out", options)
    assert trained.card.training.validation_accuracy > 0.8
