"""The frame score: small flaws among known objects, and the second backbone."""

import logging
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from ood_edge.export import DetectorOptions, ExportOptions, export, train_detector
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.detector import frame_fitting, kind
from ood_edge.export.detector.frame_fitting import Frames, is_clearly_better, leaves_room
from ood_edge.export.graphs import rules
from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.runtime import OodEdgeError, Scorer
from tests.boxed import HEIGHT, WIDTH, draw_frames
from tests.in_process import ood_edge_here

FLAW_PX = 16


def with_flaw(pixels, boxes, random):
    """A white square, in the half that the frame's one object leaves free."""
    left = int(random.integers(6, 38)) + 60 * (boxes[0][1][0] < 60)
    top = int(random.integers(6, 58))
    flawed = pixels.copy()
    flawed[top : top + FLAW_PX, left : left + FLAW_PX] = 255
    return flawed, (left + FLAW_PX / 2, top + FLAW_PX / 2)


@pytest.fixture(scope="module")
def spotted():
    """Frames with one known object: each as it is, with a flaw, and the flaw's middle."""
    frames = [one for one in draw_frames(("green", "red"), 60, seed=70) if len(one[1]) == 1]
    random = np.random.default_rng(0)
    return [(pixels, *with_flaw(pixels, boxes, random)) for pixels, boxes in frames]


def test_a_small_flaw_beside_a_known_object_is_caught_and_located(detector_bundle, spotted):
    with Scorer(detector_bundle, backend="cpu") as scorer:
        clean = [scorer.score(pixels).flaws for pixels, _, _ in spotted]
        caught = [(flaws[0], xy) for _, one, xy in spotted if (flaws := scorer.score(one).flaws)]
    assert clean.count(()) >= 0.8 * len(spotted)
    assert len(caught) >= 0.35 * len(spotted)  # Random weights see little.
    xyxy, middles = np.array([f.xyxy_px for f, _ in caught]), np.array([xy for _, xy in caught])
    touches = (xyxy[:, :2] < middles + FLAW_PX / 2) & (middles - FLAW_PX / 2 < xyxy[:, 2:])
    assert touches.all(axis=1).mean() >= 0.7
    # The tiny model's map has only 8 by 8 cells.
    assert np.median((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)) < 0.25 * WIDTH * HEIGHT


def test_a_pair_gives_its_detectors_flaws(detector_bundle, pair_bundle, bundle, spotted):
    with (
        Scorer(detector_bundle, backend="cpu") as alone,
        Scorer(pair_bundle, classifier=bundle, backend="cpu") as pair,
    ):
        rows = [(alone.score(one), pair.score(one)) for _, one, _ in spotted]
    stopped = [(a.flaws, b.flaws) for a, b in rows if a.reasons and b.reasons and b.detections]
    assert stopped
    assert all(own and own == paired for own, paired in stopped)


def assert_the_map_keeps_its_scale(checkpoint, margin):
    loaded = Checkpoint.load(checkpoint)
    first = loaded.exportable().in_torch()[0]
    peaks = [first.run(pixels[None])["flaw_map"].max() for pixels in loaded.kept.validation_pixels]
    assert (np.mean(peaks), np.std(peaks)) == pytest.approx((0, 1), abs=margin)


def test_a_known_frames_strangest_place_is_0_and_varies_by_1(detectors):
    assert_the_map_keeps_its_scale(detectors("fcos")[0], 0.01)


def frames_of(labels, class_count):
    shown = labels[:, None] == np.arange(class_count)
    return Frames(3 * len(labels) // 4, torch.from_numpy(labels), shown, np.arange(len(labels)))


def described(labels, separation, seed):
    """Descriptions in which each class lies `separation` along its own axis."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), 12))
    return [torch.from_numpy(10 + noise + separation * np.eye(12)[labels]).float()]


@pytest.mark.parametrize(("second", "first", "kept"), [(8, 0, True), (0, 0, False), (3, 3, False)])
def test_a_second_backbone_must_tell_held_out_classes_clearly_better(second, first, kept):
    labels = np.arange(160) % 4
    candidates = described(labels, second, seed=1), described(labels, first, seed=2)
    assert is_clearly_better(*candidates, frames_of(labels, 4)) == kept


@pytest.mark.parametrize(
    ("count", "separation", "every_class", "tried"),
    [(160, 1, False, True), (160, 20, False, False), (16, 1, False, False), (160, 1, True, False)],
)
def test_it_is_only_tried_where_it_could_win(count, separation, every_class, tried):
    labels = np.arange(count) % 4
    frames = frames_of(labels, 4)
    frames = frames._replace(shown=frames.shown | every_class)
    assert leaves_room(described(labels, separation, seed=1), frames) == tried


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({}, VIT_BACKBONE),
        ({"second_backbone": "none"}, None),
        ({"backbone": "resnet"}, None),
        ({"weights": "resnet18.pth"}, None),
        ({"preset": "paper"}, None),
        ({"backbone": "resnet", "second_backbone": "vit"}, "vit"),
    ],
)
def test_nothing_is_downloaded_for_those_who_bring_their_own_backbone(given, name):
    assert DetectorOptions(**given).second_backbone_name == name


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "vit_misspelt", "missing.safetensors"])
def test_a_wrong_second_backbone_costs_no_training(parts, detector_options, tmp_path, name):
    options = replace(detector_options, second_backbone=name)
    with pytest.raises(OodEdgeError, match=f"--second-backbone {name} cannot be loaded"):
        train_detector(parts / "calibrate", tmp_path / "out", options)
    assert not list(tmp_path.iterdir())


def test_without_a_network_the_default_one_is_left_out(monkeypatch, caplog):
    def offline(name):
        raise OodEdgeError(f"Cannot download {name}")

    monkeypatch.setattr(kind.SecondBackbone, "load", offline)
    with caplog.at_level(logging.WARNING, "ood_edge"):
        assert kind.load_second_backbone(DetectorOptions(), class_count=2) is None
    assert "no second backbone is tried" in caplog.text


@pytest.mark.slow
def test_a_second_backbone_reaches_every_graph(
    parts, detector_options, tiny_vit, tmp_path, monkeypatch
):
    for trial in ("leaves_room", "is_clearly_better"):  # Random weights would lose it.
        monkeypatch.setattr(frame_fitting, trial, lambda *_: True)
    options = replace(detector_options, second_backbone=str(tiny_vit), epochs=3)
    train_detector(parts / "train", tmp_path / "checkpoint", options)
    assert_the_map_keeps_its_scale(tmp_path / "checkpoint", 0.5)
    # With the precision named, a graph that strays from PyTorch stops the export.
    bundle = export(
        tmp_path / "checkpoint",
        tmp_path / "bundle",
        ExportOptions(precision="int8"),
        calibrate=parts / "calibrate",
    )
    operators = {n.op_type for n in onnx.load(bundle.path / "cpu/detector.int8.onnx").graph.node}
    assert {"QLinearConv", "MatMulInteger"} <= operators
    assert not rules.violations(onnx.load(bundle.path / "gpu/detector.int8.onnx"))
    assert "vit_small_patch14_dinov2" in ood_edge_here("inspect", bundle.path)
    with Scorer(bundle.path, backend="cpu") as scorer:
        unknown = list(scorer.score_many(parts / "unknown"))
    assert np.mean([bool(row.flaws) for row in unknown]) >= 0.9
