"""`--roi`, from the labels to the rows."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.calibrate.data.roi import boxes_as_seen, clip_boxes
from ood_edge.calibrate.data.samples import Box, Sample
from ood_edge.export import ClassifierOptions, ExportOptions, build
from ood_edge.export.kinds import kind_of
from ood_edge.export.training.images import load_pixels, samples_of
from ood_edge.export.training.job import Job
from ood_edge.runtime import OodEdgeError, Scorer
from ood_edge.runtime.media.images import Preprocessing, decode
from ood_edge.runtime.media.regions import overlap, to_frame
from tests.boxed import HEIGHT, WIDTH, draw_frames, write_voc
from tests.in_process import ood_edge_here
from tests.spots import find_spots, with_region
from tests.support import STORED, encode, exif

ROI = (0.5, 0.25, 1, 0.75)
EDGES = st.lists(st.integers(0, 20), min_size=2, max_size=2, unique=True).map(sorted)
REGIONS = st.builds(lambda x, y: (x[0] / 20, y[0] / 20, x[1] / 20, y[1] / 20), EDGES, EDGES)


def padded(frames):
    """Each frame as the `ROI` of one that is twice as large, with a red decoy outside it."""
    larger = []
    for pixels, boxes in frames:
        frame = np.pad(pixels, ((HEIGHT // 2,) * 2, (WIDTH, 0), (0, 0)), constant_values=120)
        frame[10:40, 10:50] = (190, 60, 60)
        shift = (WIDTH, HEIGHT // 2) * 2
        moved = [(name, np.add(xyxy, shift).tolist()) for name, xyxy in boxes]
        larger.append((frame, [*moved, ("red", (10, 10, 50, 40))]))
    return larger


def write_padded(root, count, seed):
    write_voc(root, padded(draw_frames(("green", "red"), count, seed)))
    for file in root.glob("Annotations/*"):
        text = file.read_text().replace(f"<width>{WIDTH}", f"<width>{2 * WIDTH}")
        file.write_text(text.replace(f"<height>{HEIGHT}", f"<height>{2 * HEIGHT}"))
    return root


@pytest.mark.parametrize("orientation", [1, 6])
def test_the_region_is_of_the_upright_frame_and_so_are_ignored_ones(orientation):
    frame = np.zeros((80, 120, 3), np.uint8)
    frame[20:60, 60:] = 255
    file = encode(STORED[orientation](frame), exif=exif(orientation))
    decoded = decode(file, Preprocessing(40, roi=ROI, ignore_regions=((0, 0, 0.75, 1),)))
    assert decoded.size_wh == (120, 80)
    assert np.all(decoded.pixels[:, :18] == 128)
    assert np.all(decoded.pixels[:, 22:] == 255)


@given(REGIONS, REGIONS)
def test_a_box_is_clipped_and_comes_back_to_its_place(xyxy, roi):
    (clipped,) = clip_boxes([Sample("", "", boxes=(Box("a", xyxy),))], roi, "data")
    back = [to_frame(box.xyxy, roi).tolist() for box in boxes_as_seen(clipped, roi).boxes]
    assert back == ([pytest.approx(inside)] if (inside := overlap(xyxy, roi)) else [])


def test_only_the_edge_of_an_object_is_neither_a_hit_nor_a_miss():
    boxes = (Box("edge", (0, 0.3, 0.55, 0.5)), Box("all over", (0, 0, 1, 1)))
    (clipped,) = clip_boxes([Sample("", "", boxes=boxes)], (0.5, 0.3, 0.8, 0.6), "data")
    assert [box.kind for box in clipped.boxes] == ["difficult", "object"]


@pytest.mark.parametrize("crops", [False, True])
def test_training_sees_what_it_would_of_frames_cut_beforehand(detector_options, tmp_path, crops):
    options = ClassifierOptions(crops=True) if crops else detector_options
    kind, seen = kind_of(options), []
    plain = write_voc(tmp_path / "plain", draw_frames(("green", "red"), 5, 0))
    for data, roi in (plain, None), (write_padded(tmp_path / "padded", 5, 0), ROI):
        own = replace(options, roi=roi)
        dataset = kind.read(data, "train", own)
        job = Job(own, dataset, kind.examples(dataset.images, own), [], "cpu", tmp_path)
        samples = samples_of(job.train)
        boxes = np.array([box.xyxy for sample in samples for box in sample.boxes])
        seen.append(
            (load_pixels(samples, job.preprocessing(64)).float(), boxes, job.view_size_wh())
        )
    (pixels, boxes, size_wh), (cut_pixels, cut_boxes, cut_size_wh) = seen
    # A crop's edges are rounded outwards, so it may be a pixel wider.
    assert (pixels - cut_pixels).abs().mean() <= (10 if crops else 0)
    assert cut_boxes == pytest.approx(boxes, abs=1e-5)
    assert cut_size_wh == pytest.approx(size_wh, abs=2 * crops)


@pytest.mark.parametrize("paired", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_boxes_are_in_the_whole_frames_pixels(detector_bundle, bundle, tmp_path, paired):
    data, behind = write_padded(tmp_path / "data", 24, 1), bundle if paired else None
    cropping = with_region(detector_bundle, tmp_path / "roi", ROI, data)
    if paired:
        calibrate(cropping, data, CalibrationOptions(backend="cpu"), classifier=bundle)
    frames = draw_frames(("green", "red"), 4, 2, least=1)
    with Scorer(detector_bundle, backend="cpu") as scorer:
        expected = [box for pixels, _ in frames for box in scorer.score(pixels).detections]
    with Scorer(cropping, classifier=behind, backend="cpu") as scorer:
        found = [box for pixels, _ in padded(frames) for box in scorer.score(pixels).detections]
    assert len(expected) >= 4
    shifts = np.subtract([box.xyxy_px for box in found], [box.xyxy_px for box in expected])
    assert np.abs(shifts - (WIDTH, HEIGHT // 2) * 2).max() < 0.02
    assert [box.label for box in found] == [box.label for box in expected]
    evaluation = evaluate(cropping, data, classifier=behind, backend="cpu")
    assert evaluation.recall > 0.7
    assert "sees only the region 0.5,0.25,1,0.75" in str(evaluation.cautions)


def test_flaws_are_in_the_whole_frames_pixels(bundle, tmp_path, monkeypatch):
    cropping = with_region(bundle, tmp_path / "roi", ROI)
    find_spots(monkeypatch)
    frame = np.full((448, 224), 90, np.uint8)
    frame[:100] = frame[200:240, 140:160] = 255
    with Scorer(cropping, backend="cpu") as scorer:
        row = scorer.score(frame)
    assert [flaw.xyxy_px for flaw in row.flaws] == [pytest.approx((140, 200, 160, 240), abs=2)]
    assert row.looks.region == ROI
    assert "0.5,0.25,1,0.75" in ood_edge_here("inspect", cropping)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--roi", "100,50,900,700"], "--roi is 100,50,900,700. Give"),
        (["--roi", "0.5,0,0.5,1"], "--roi is 0.5,0,0.5,1. Give"),
        (["--roi", "nan,0,1,1"], "--roi is nan,0,1,1. Give"),
        (["--roi", "left"], "--roi is left. Give"),
        (["--roi", "0,0,0.4,1", "--ignore-region", "0,0,0.5,1"], "covers all of --roi"),
    ],
)
def test_a_bad_region_is_refused(photos, tmp_path, options, message):
    with pytest.raises(AssertionError, match=message):
        ood_edge_here("build", photos / "train", "-o", tmp_path / "bundle", *options)


def test_a_region_with_no_box_is_refused(detector_options, tmp_path):
    options = replace(detector_options, roi=(0, 0.9, 0.1, 1))
    with pytest.raises(OodEdgeError, match="no boxes within --roi"):
        build(write_padded(tmp_path / "data", 3, 0), tmp_path / "bundle", options)


@pytest.mark.slow
def test_a_detector_is_built_on_a_region_and_an_old_device_refuses_it(detector_options, tmp_path):
    data, options = write_padded(tmp_path / "data", 200, 0), replace(detector_options, roi=ROI)
    build(data, tmp_path / "bundle", options, ExportOptions("cpu", "fp32"))
    found = evaluate(tmp_path / "bundle", write_padded(tmp_path / "test", 40, 1), backend="cpu")
    assert found.map50 > 0.7
    for manifest in "bundle/bundle.json", "bundle.checkpoint/checkpoint.json":
        assert json.loads((tmp_path / manifest).read_text())["format_version"] > 1
