import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.calibrate.data.samples import Sample
from ood_edge.export import ClassifierOptions, ExportOptions, build, export, train_classifier
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier import encoding
from ood_edge.export.classifier.kind import ClassifierKind
from ood_edge.export.classifier.vit import load_backbone
from ood_edge.export.train import train_on
from ood_edge.export.training import loop
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from tests.support import draw, draw_colours, interrupt_after


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    root = tmp_path_factory.mktemp("few")
    draw_colours(root, ("green", "red"), 24, seed=20)
    return root


def assert_same_model(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("recipe", "module", "title"),
    [
        ("attention", encoding, "Encoding images"),
        ("attention", loop, "Tuning the classifier"),
        ("frozen", loop, "Training the CAE"),
        ("full", loop, "Tuning the ViT"),
    ],
)
def test_an_interrupted_training_resumes_to_the_same_weights(
    few, tiny_options, tmp_path, monkeypatch, caplog, recipe, module, title
):
    options = replace(tiny_options, recipe=recipe, epochs=2)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_EVERY_S", 0)
        interrupt_after(patch, module, title, 2)
        with pytest.raises(KeyboardInterrupt):
            train_classifier(few, tmp_path / "resumed", options)
    assert not (tmp_path / "resumed").exists()
    with caplog.at_level("INFO", "ood_edge"):
        resumed = train_classifier(few, tmp_path / "resumed", options)
    assert f"{title}: resuming" in caplog.text
    assert_same_model(resumed, train_classifier(few, tmp_path / "clean", options))
    assert_same_model(resumed, Checkpoint.load(tmp_path / "resumed"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clean", "resumed"]


def test_a_checkpoint_holds_no_pickle_and_notices_damage(checkpoint, tmp_path):
    assert {file.suffix for file in checkpoint.iterdir()} == {".json", ".safetensors"}
    damaged = shutil.copytree(checkpoint, tmp_path / "damaged")
    (damaged / "weights.safetensors").write_bytes(b"")
    with pytest.raises(OodEdgeError, match=r"weights\.safetensors is missing or damaged"):
        Checkpoint.load(damaged)


def test_weights_that_do_not_fit_the_model_are_refused(checkpoint, tmp_path):
    loaded = Checkpoint.load(checkpoint)
    loaded.model.heads.scores.fusion.standard.centre = torch.zeros(99)
    loaded.save(tmp_path / "other")
    with pytest.raises(OodEdgeError, match=r"other was trained with another.*train again"):
        Checkpoint.load(tmp_path / "other")


def test_a_rare_class_is_learnt(tiny_options, tmp_path):
    draw_colours(tmp_path / "data", ("green",), 200, seed=1)
    draw_colours(tmp_path / "data", ("red",), 4, seed=2)
    model = train_classifier(tmp_path / "data", tmp_path / "out", tiny_options).model
    fresh = np.stack([draw("red", np.random.default_rng(seed))[:56, :56] for seed in range(20)])
    assert (model(torch.from_numpy(fresh))[0].argmax(dim=1) == 1).all()


def test_encoded_images_stay_on_disk(checkpoint, few, tmp_path):
    trunk, file = (
        Checkpoint.load(checkpoint).model.trunk,
        Sample(str(few / "red/IMG_0000.jpg"), "red"),
    )
    peaks = []
    for count in (200, 2000):
        tracemalloc.start()
        encoding.EncodedImages(tmp_path / str(count), trunk, [file] * count, Preprocessing(56))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.25 * (tmp_path / "2000").stat().st_size


def test_twelve_bit_cameras_are_recognised(tiny_options, tmp_path):
    (tmp_path / "data/good").mkdir(parents=True)
    for number in range(20):
        grey = draw("red", np.random.default_rng(number))[..., 0].astype(np.uint16) << 4
        Image.fromarray(grey).save(tmp_path / f"data/good/{number}.png")
    assert (
        train_classifier(
            tmp_path / "data", tmp_path / "out", tiny_options
        ).card.preprocessing.bit_depth
        == 12
    )


@pytest.mark.slow
def test_a_classifier_of_one_class_finds_specks(tiny_options, photos, tmp_path):
    """Crops of one class train such a model, and version 0.1.0 stored checkpoints of them."""
    draw_colours(tmp_path / "data", ("red",), 120, seed=30)
    draw_colours(tmp_path / "test", ("red",), 40, seed=31)
    draw_colours(tmp_path / "calibrate", ("red",), 30, seed=32)
    dataset = ClassifierKind().read(tmp_path / "data", "train", tiny_options)
    train_on(dataset, tmp_path / "checkpoint", tiny_options)
    bundle = tmp_path / "bundle"
    export(tmp_path / "checkpoint", bundle, ExportOptions("cpu"), calibrate=tmp_path / "calibrate")
    evaluation = evaluate(bundle, tmp_path / "test", photos / "test/green")
    assert evaluation.scores[evaluation.deciding_score].unknown_flagged == 1
    assert evaluation.scores[evaluation.deciding_score].known_flagged < 0.2
    (tmp_path / "flawed").mkdir()
    for number in range(20):
        pixels = draw("red", np.random.default_rng(number)).copy()
        pixels[20:27, 20 + number : 27 + number] = 0
        Image.fromarray(pixels).save(tmp_path / f"flawed/{number}.jpg", quality=90)
    specks = evaluate(bundle, tmp_path / "test", tmp_path / "flawed").scores
    assert specks["fused"].auroc > 0.8 > specks["mahalanobis"].auroc
    for score, reason in (("cae", "never tuned.*Table 5"), ("max_softmax", "one class")):
        with pytest.raises(OodEdgeError, match=reason):
            calibrate(bundle, options=CalibrationOptions(score=score))


def test_the_paper_preset_tunes_everything_and_decides_by_the_cae(
    few, tiny_options, tiny_vit, tmp_path
):
    trained = train_classifier(
        few, tmp_path / "out", replace(tiny_options, preset="paper", epochs=1)
    )
    pretrained, _ = load_backbone(str(tiny_vit), None, None)
    assert trained.card.default_score == "cae"
    assert not torch.equal(
        trained.model.trunk.vit.patch_embed.proj.weight, pretrained.patch_embed.proj.weight
    )


@pytest.mark.parametrize(
    ("changes", "calibration", "cause"),
    [
        ({"recipe": "frozen"}, {"score": "cae"}, "never tuned"),
        ({"recipe": "frozen", "preset": "paper"}, {}, "never tuned"),
        ({}, {"review_rate": 0.005}, "too few groups.*at least 199"),
        ({"backbone": "resnet18"}, {}, "not a plain ViT"),
        (
            {"backbone": "vit_smal_patch14_dinov2.lvd142m"},
            {},
            "Did you mean vit_small_patch14_dinov2",
        ),
        ({"backbone": "gone.safetensors"}, {}, "gone.safetensors does not exist"),
        ({"image_size": 60}, {}, "multiple of .* 14"),
        ({"epochs": 0}, {}, "--epochs is 0"),
    ],
)
def test_build_refuses_before_any_work(photos, tiny_options, tmp_path, changes, calibration, cause):
    with pytest.raises(OodEdgeError, match=cause):
        build(
            photos / "train",
            tmp_path / "b",
            replace(tiny_options, **changes),
            None,
            CalibrationOptions(**calibration),
        )
    assert not list(tmp_path.iterdir())


def test_outputs_never_replace_or_enter_anything(few, checkpoint):
    with pytest.raises(OodEdgeError, match="already exists"):
        train_classifier(few, checkpoint)
    with pytest.raises(OodEdgeError, match="inside the input"):
        train_classifier(few, few / "model")


def test_a_local_weights_file_for_a_named_backbone(tmp_path, tiny_vit):
    import timm
    from safetensors.torch import save_file

    weights = timm.create_model("test_vit").state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    vit, _ = load_backbone("test_vit", str(tmp_path / "w.safetensors"), None)
    assert torch.equal(vit.pos_embed, weights["pos_embed"])
    with pytest.raises(OodEdgeError, match="does not hold weights for test_vit"):
        load_backbone("test_vit", str(tiny_vit / "model.safetensors"), None)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", ["attention", "full"])
def test_training_on_a_real_gpu(few, tiny_vit, tmp_path, recipe):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no CUDA GPU")
    options = ClassifierOptions(
        backbone=str(tiny_vit), recipe=recipe, epochs=20, cae_epochs=1, device="cuda"
    )
    assert train_classifier(few, tmp_path / "out", options).card.training.validation_accuracy == 1
