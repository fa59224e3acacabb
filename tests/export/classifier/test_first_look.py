import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.export import ExportOptions, export, train_classifier
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier import first_look_fitting
from ood_edge.export.classifier.encoding import Examples
from ood_edge.export.classifier.first_look import Pooled
from ood_edge.export.classifier.first_look_trial import GATES, choose_gate, try_gates
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.bundle.first_look import GateTrial
from ood_edge.runtime.bundle.probes import probe_failures
from tests.in_process import ood_edge_here
from tests.support import draw_flat_colours

YELLOW = np.full((16, 16, 3), (230, 230, 20), np.uint8)


@pytest.fixture(scope="module")
def new_images(tmp_path_factory):
    return draw_flat_colours(tmp_path_factory.mktemp("new"), 25, seed=1)


@pytest.fixture
def copy(first_look_bundle, tmp_path):
    return shutil.copytree(first_look_bundle, tmp_path / "bundle")


def count_vit_runs(scorer, monkeypatch):
    vit, runs = scorer.model.sessions[0], []
    run = vit.run
    monkeypatch.setattr(vit, "run", lambda pixels: runs.append(1) or run(pixels))
    return runs


def test_easy_frames_skip_the_vit_and_strangers_reach_it(
    first_look_bundle, new_images, monkeypatch
):
    with Scorer(first_look_bundle, backend="cpu") as scorer:
        runs = count_vit_runs(scorer, monkeypatch)
        results = list(scorer.score_many(new_images))
        assert 0 < len(runs) < len(results) / 2
        assert all(f"/{result.label}/" in result.source for result in results)
        assert np.mean([result.status == "accept" for result in results]) > 0.85
        runs.clear()
        assert "unfamiliar" in scorer.score(YELLOW).reasons
        assert len(runs) == 1
    assert "in use" in ood_edge_here("inspect", first_look_bundle)


def test_evaluate_and_run_give_the_same_scores(first_look_bundle, new_images, tmp_path):
    """`evaluate` runs both networks on every frame, for the other scores."""
    with Scorer(first_look_bundle, backend="cpu") as scorer:
        ran = sorted(row.ood_score for row in scorer.score_many(new_images))
    table = tmp_path / "scores.csv"
    ood_edge_here("evaluate", first_look_bundle, new_images, "--backend", "cpu", "--scores", table)
    with table.open(encoding="utf-8-sig") as file:
        evaluated = sorted(float(row["score_fused"]) for row in csv.DictReader(file))
    assert evaluated == pytest.approx(ran, abs=1e-4)


def test_a_settled_frame_under_review_still_has_its_heatmap(copy, new_images, tmp_path):
    calibrate(copy, options=CalibrationOptions(review_rate=0.9))
    with Scorer(copy, backend="cpu", heatmaps=tmp_path / "heat") as scorer:
        rows = [row for row in scorer.score_many(new_images / "red") if row.status == "review"]
    assert len(rows) > 15
    assert all(row.picture and len(row.looks.heat) == 16 for row in rows)


def test_another_score_comes_from_the_vit_and_keeps_the_calibrated_labels(copy, new_images):
    with Scorer(copy, backend="cpu") as scorer:
        before = list(scorer.score_many(new_images))
    calibrate(copy, options=CalibrationOptions(score="knn"))
    with Scorer(copy, backend="cpu") as scorer:
        after = list(scorer.score_many(new_images))
    assert [row.top_labels for row in after] == [row.top_labels for row in before]
    assert all(-1e-6 <= row.ood_score < 0.5 for row in after)  # One less a cosine.
    assert np.mean(["unfamiliar" in row.reasons for row in after]) < 0.15


@pytest.mark.parametrize("output", ["logits", "score"])
def test_a_first_look_that_is_not_a_number_settles_nothing(
    first_look_bundle, new_images, monkeypatch, output
):
    with Scorer(first_look_bundle, backend="cpu") as scorer:
        first, runs = scorer.model.sessions[-1], count_vit_runs(scorer, monkeypatch)
        run = first.run
        broken = {"logits": np.full((1, 4), np.nan), "score": np.array([-np.inf])}
        monkeypatch.setattr(first, "run", lambda pixels: run(pixels) | {output: broken[output]})
        assert len(list(scorer.score_many(new_images / "red"))) == len(runs)


def test_a_backend_that_gets_the_first_look_wrong_fails_the_probes(first_look_bundle):
    bundle = Bundle.open(first_look_bundle)
    for graph in bundle.manifest.graphs:
        right = bundle.exported_probes(graph)
        scores = np.array(right["first look's score"])
        wrong = right | {"first look's score": (scores - np.ptp(scores)).tolist()}
        assert "first look's score" in probe_failures(graph, right, wrong, "fused")[0]


def test_no_prune_leaves_it_out_of_the_bundle(first_look_bundle, tmp_path):
    checkpoint = first_look_bundle.with_suffix(".checkpoint")
    bundle = export(checkpoint, tmp_path / "whole", ExportOptions("cpu", "fp32", prune=False))
    assert bundle.model.first_look.gate is None
    assert not (bundle.path / "first-look.onnx").exists()


def test_training_goes_on_if_the_network_cannot_be_downloaded(tiny_options, tmp_path, monkeypatch):
    def offline(name, strides):
        raise OodEdgeError(f"Cannot download {name}.")

    monkeypatch.setattr(first_look_fitting, "load_conv_eye", offline)
    monkeypatch.setattr(type(tiny_options), "has_own_weights", False)
    data = draw_flat_colours(tmp_path / "data", 20, seed=0)
    facts = train_classifier(data, tmp_path / "ck", replace(tiny_options, epochs=1)).card.first_look
    assert facts.gate is None
    assert "could not be downloaded" in facts.note


def test_a_local_backbone_downloads_nothing(checkpoint):
    assert "local file" in Checkpoint.load(checkpoint).card.first_look.note


def features_that_see(classes, labels, seed):
    """Each class has the centre that `classes` gives it."""
    noise = np.random.default_rng(seed).normal(0, 0.1, (len(labels), 12))
    rows = torch.tensor(np.eye(12)[np.array(classes)[labels]] + noise + 0.5, dtype=torch.float32)
    return Pooled(rows, rows, torch.nn.functional.normalize(rows))


def test_it_is_refused_where_it_takes_a_hidden_class_for_a_known_one():
    labels = np.arange(500) // 100
    examples = Examples(np.arange(500), labels, np.random.default_rng(0).permutation(500))
    full = features_that_see([0, 1, 2, 3, 4], labels, 0)

    sharp = try_gates(features_that_see([0, 1, 2, 3, 4], labels, 1), full, examples)
    assert choose_gate(sharp) == GATES[-1]
    assert sharp[-1].settled > 0.7

    blurred = try_gates(features_that_see([0, 1, 2, 3, 3], labels, 1), full, examples)
    assert choose_gate(blurred) is None
    assert blurred[-1].catch_lost > 0.2  # Most of two classes among five.


losses = st.floats(-0.02, 0.03)


@given(st.lists(st.tuples(st.floats(0, 1), losses, losses), min_size=3, max_size=3))
def test_no_gate_is_chosen_past_one_that_loses_too_much(figures):
    trials = [GateTrial(gate, *own) for gate, own in zip(GATES, figures, strict=True)]
    chosen = choose_gate(trials)
    passed = trials[: GATES.index(chosen) + 1] if chosen else []
    assert all(trial.catch_lost <= 0.01 and trial.accuracy_lost <= 0.005 for trial in passed)
