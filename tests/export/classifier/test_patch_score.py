"""A classifier with a class of good parts also finds flaws that are too small for its ViT."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, summarize
from ood_edge.cli.text.summaries import describe_bundle
from ood_edge.export import ClassifierOptions, build, train_classifier
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from tests.good_parts import draw_washer, save_washers, stain_of

BLOT = {"flaw": (20, 20, 100, 60), "colour": (30, 60, 220)}


def save_blotted(folder, seeds):
    folder.mkdir(parents=True)
    for seed in seeds:
        Image.fromarray(draw_washer(seed, **BLOT)).save(folder / f"{seed}.png")


@pytest.fixture(scope="module")
def options(tiny_options, good_parts_options):
    return replace(tiny_options, conv_backbone=good_parts_options.conv_backbone, epochs=20)


@pytest.fixture(scope="module")
def built(once, options, tmp_path_factory):
    def make(folder):
        data = tmp_path_factory.mktemp("blotted")
        save_washers(data / "No_Defect", range(80))
        save_blotted(data / "blot", range(400, 440))
        # The blots are near copies, so too few groups of them are held out to promise 5%.
        build(data, folder, options, calibration=CalibrationOptions(backend="cpu", max_miss=0.2))

    return once("patch-score/bundle", make)


@pytest.fixture(scope="module")
def scorer(built):
    with Scorer(built, backend="cpu") as opened:
        yield opened


@pytest.fixture
def few(tmp_path):
    """Makes data with so many good parts."""

    def make(count, name="good"):
        save_washers(tmp_path / "data" / name, range(count))
        save_blotted(tmp_path / "data/blot", range(400, 412))
        return tmp_path / "data"

    return make


@pytest.mark.parametrize(
    ("classes", "given", "good"),
    [
        (["dent", "OK"], (), ["OK"]),
        (
            ["No-Defect", "no defect", "NoDefect", "defect"],
            (),
            ["No-Defect", "no defect", "NoDefect"],
        ),
        (["empty", "blank", "deer", "passerine"], (), []),
        (["not ok", "NOK", "no good", "abnormal"], (), []),
        (["good", "Grade A", "grade b"], ("grade a",), ["Grade A"]),
    ],
)
def test_which_classes_are_good_parts(classes, given, good):
    options = ClassifierOptions(good_class=given)
    assert options.good_classes_among(classes) == good
    assert ("fused_patch" in options.score_names(classes)) == bool(good)


@pytest.mark.parametrize("other", [{"crops": True}, {"preset": "paper"}, {"no_good_class": True}])
def test_some_options_go_without_the_patch_score(other):
    assert "fused_patch" not in ClassifierOptions(**other).score_names(["dent", "good"])
    with pytest.raises(OodEdgeError, match="--good-class is refused"):
        ClassifierOptions(good_class=("good",), **other)


@pytest.mark.parametrize(
    ("name", "cause"), [("god", "god is not a class.*blot, good"), ("good", "needs 5")]
)
def test_a_named_class_that_cannot_be_used_is_refused(few, options, tmp_path, name, cause):
    with pytest.raises(OodEdgeError, match=cause):
        train_classifier(few(4), tmp_path / "model", replace(options, good_class=(name,)))


def test_too_few_good_parts_give_a_plain_classifier_and_a_warning(few, options, tmp_path, caplog):
    card = train_classifier(few(4), tmp_path / "model", replace(options, epochs=1)).card
    assert "There is no patch score" in caplog.text
    assert (card.good_classes, card.preprocessing.size_wh) == ([], (56, 56))
    assert "patch" not in card.scores


def test_a_few_named_parts_in_a_region_are_learnt_and_restored(few, options, tmp_path):
    given = replace(options, good_class=("Sound",), roi=(0, 0.3, 1, 0.7), epochs=1, recipe="full")
    trained = train_classifier(few(8, "sound"), tmp_path / "model", given)
    width, height = trained.card.preprocessing.size_wh
    assert trained.card.good_classes == ["sound"]
    assert width / height == pytest.approx(120 / 32, rel=0.15)
    assert "small flaws" in trained.card.first_look.note
    before, after = (
        model.exportable().in_torch()[0].run(trained.kept.validation_pixels[:1])
        for model in (trained, Checkpoint.load(tmp_path / "model"))
    )
    assert np.isfinite(before["scores"]).all()
    assert before["flaw_map"].shape == (height // 8, width // 8)
    torch.testing.assert_close(before, after)


@pytest.mark.slow
def test_a_small_new_flaw_is_stopped_and_found(scorer):
    for number in range(12):
        row = scorer.score(draw_washer(300 + number, stain_of(number)))
        assert (row.label, row.reasons[:1]) == ("No_Defect", ("unfamiliar",))
        left, top, right, bottom = row.flaws[0].xyxy_px
        x, y = np.reshape(stain_of(number), (2, 2)).mean(axis=0)
        assert left < x < right
        assert top < y < bottom
        assert (right - left) * (bottom - top) < 0.15 * row.width * row.height


@pytest.mark.slow
def test_known_frames_keep_their_labels_and_are_seldom_reviewed(scorer):
    good = [scorer.score(draw_washer(seed)) for seed in range(500, 540)]
    blotted = [scorer.score(draw_washer(seed, **BLOT)) for seed in range(600, 620)]
    assert {row.label for row in good} == {"No_Defect"}
    assert {row.label for row in blotted} == {"blot"}
    for rows in good, blotted:
        accepted = [row for row in rows if row.status == "accept"]
        assert len(accepted) >= 0.8 * len(rows)
        assert not any(row.flaws for row in accepted)


@pytest.mark.slow
def test_the_patch_score_of_a_named_defect_is_high_and_does_not_decide(scorer):
    size_wh = scorer.bundle.model.preprocessing.size_wh
    pixels = np.asarray(Image.fromarray(draw_washer(600, **BLOT)).resize(size_wh))
    scores = scorer.model.predictor.classify(pixels).scores
    assert scores["patch"] > 5 + scores["fused_patch"]


@pytest.mark.slow
def test_every_target_is_exported_and_inspect_names_the_class(built):
    bundle = Bundle.open(built)
    assert {graph.target for graph in bundle.manifest.graphs} == {"cpu", "gpu"}
    assert not [note for note in bundle.manifest.notes if "TensorRT graph check" in note]
    assert "No_Defect, searched for small flaws" in describe_bundle(summarize(built))
