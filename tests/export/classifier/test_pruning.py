import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.export import ExportOptions, export, train_classifier
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier.pruning import ACCURACY_LIMIT, AUROC_LIMIT, is_hopeless
from ood_edge.export.classifier.pruning_loss import compare
from ood_edge.export.classifier.vit import Features, Trunk, load_backbone
from ood_edge.runtime import Scorer
from ood_edge.runtime.bundle.manifest import Loss
from tests.in_process import ood_edge_here

SMALLER_INPUT, TRIMMED_INPUT = "smaller input", "slightly smaller input"
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40), "grey": (120,) * 3}


def write_plain(root, count, seed):
    """Flat colours, which lose nothing at any size."""
    random = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.normal(
                random.normal(colour, random.uniform(1, 10)), 1, (16, 16, 3)
            ).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def options(tiny_options):
    return replace(tiny_options, image_size=112, epochs=4)


@pytest.fixture(scope="module")
def harmless(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("harmless")
    train_classifier(write_plain(folder / "train", 60, 0), folder / "ck", options)
    return folder / "ck"


def test_a_harmless_step_is_kept(harmless):
    assert Checkpoint.load(harmless).card.pruning.steps == [SMALLER_INPUT]


@pytest.mark.slow
def test_pruned_graphs_pass_every_check(harmless, tmp_path):
    held_out, test = (write_plain(tmp_path / str(seed), 15, seed) for seed in (1, 2))
    bundle = export(harmless, tmp_path / "bundle", calibrate=held_out)
    pruned = {(g.target, g.precision): g.pruned for g in bundle.manifest.graphs}
    assert pruned == {("cpu", "int8"): True, ("cpu", "fp32"): False, ("gpu", "fp16"): True}
    assert not bundle.manifest.notes
    with Scorer(bundle, backend="cpu", heatmaps=tmp_path / "heat") as scorer:
        assert all(f"/{r.label}/" in r.source for r in scorer.score_many(test))
        odd = scorer.score(np.full((16, 16, 3), (230, 230, 20), np.uint8))
    assert (odd.status, odd.graph) == ("review", "cpu/classifier.int8.onnx")
    assert len(odd.looks.heat) == 8 * 8
    assert "smaller input, in cpu/" in ood_edge_here("inspect", bundle.path)
    assert any("pruned graph" in caution for caution in evaluate(bundle.path, test).cautions)
    calibrate(bundle.path, options=CalibrationOptions(score="cae"))
    described = ood_edge_here("inspect", bundle.path)
    assert "gpu/classifier.fp16.onnx will not run" in described
    assert described.count(" threshold ") == 1
    with Scorer(bundle.path, backend="cpu") as scorer:
        assert not scorer.model.graph.pruned
    int8 = export(harmless, tmp_path / "int8", ExportOptions("gpu", "int8"))
    assert int8.graphs_for("gpu")[0].pruned
    whole = export(harmless, tmp_path / "whole", ExportOptions("cpu", prune=False))
    assert [graph.pruned for graph in whole.manifest.graphs] == [False, False]


def test_a_step_that_blurs_what_tells_the_classes_apart_is_refused(options, tmp_path):
    random = np.random.default_rng(0)
    for name, pattern in {
        "a": [[1, -1], [1, -1]],
        "b": [[1, 1], [-1, -1]],
        "c": [[1, -1], [-1, 1]],
    }.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(70):
            pixels = 128 + 2 * np.tile(pattern, (56, 56)) + random.normal(0, 8, (112, 112))
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"data/{name}/{number}.png")
    pruning = train_classifier(tmp_path / "data", tmp_path / "ck", options).card.pruning
    assert [trial.step for trial in pruning.trials] == [SMALLER_INPUT, TRIMMED_INPUT]
    assert SMALLER_INPUT not in pruning.steps
    assert pruning.trials[0].accuracy.low > ACCURACY_LIMIT


def test_too_few_groups_keep_the_whole_model(options, tmp_path):
    train_classifier(write_plain(tmp_path / "train", 20, 0), tmp_path / "ck", options)
    pruning = json.loads((tmp_path / "ck/checkpoint.json").read_text())["model"]["pruning"]
    assert (pruning["steps"], pruning["trials"]) == ([], [])
    assert "80 groups are too few" in pruning["note"]


def test_a_trunk_shrunk_by_nothing_is_the_trunk(tiny_vit):
    trunk = Trunk(*load_backbone(str(tiny_vit), None, 112))
    pixels = torch.randint(256, (2, 112, 112, 3), dtype=torch.uint8)
    assert all(map(torch.equal, trunk(pixels), trunk.shrunk(1)(pixels)))


def test_the_intervals_cover_the_loss_and_bursts_do_not_narrow_them():
    def trial(seed, copies=1):
        random = np.random.default_rng(seed)
        labels = random.integers(3, size=150)
        before = 1.5 * np.eye(6)[labels] + random.normal(0, 0.5, (150, 6)) + 1
        sides = (before, before + random.normal(0, 0.4, before.shape))
        rows = [torch.tensor(side.repeat(copies, axis=0), dtype=torch.float32) for side in sides]
        features = [Features(row[:, :3], row, row, row[:, None]) for row in rows]
        return compare(
            *features, labels.repeat(copies), np.arange(150).repeat(copies), "mahalanobis"
        )

    trials = [trial(seed) for seed in range(20)]
    for losses in zip(*trials, strict=True):
        truth = np.mean([loss.value for loss in losses])
        assert truth > 0.02
        assert np.mean([loss.low < truth < loss.high for loss in losses]) >= 0.8
    for alone, burst in zip(trials[0], trial(0, copies=5), strict=True):
        assert burst.high - burst.low == pytest.approx(alone.high - alone.low, rel=0.25)


def test_with_all_the_images_only_the_intervals_end_counts():
    assert not is_hopeless(Loss(0.001, -0.002, 0.004), AUROC_LIMIT, 1)
    assert is_hopeless(Loss(-0.001, -0.008, 0.006), AUROC_LIMIT, 1)
    assert is_hopeless(Loss(np.nan, np.nan, np.nan), AUROC_LIMIT, 1)
