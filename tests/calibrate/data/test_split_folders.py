from pathlib import Path

import pytest

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.held_out import read_known, read_test, read_unknown
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from tests.spots import save_mask, save_part

MVTEC = "train/good test/good test/crack"
WITH_VALIDATION = f"{MVTEC} validation/good validation/crack"


def lay_out(root, folders):
    for folder in folders.split():
        save_part(root / folder / "000.png")
    save_mask(root / "ground_truth/crack/000_mask.png")
    return root


def folders_of(samples, root):
    return " ".join(str(Path(sample.path).parent.relative_to(root)) for sample in samples)


def card(*classes):
    return ModelCard("classifier", "vit", list(classes), Preprocessing(56), [], "", {}, None)


@pytest.mark.parametrize(
    ("layout", "use", "read"),
    [
        (MVTEC, "build", "train/good"),
        (MVTEC, "train", "train/good"),
        (MVTEC, "evaluate", "test/crack test/good"),
        (WITH_VALIDATION, "build", "train/good validation/good"),
        (WITH_VALIDATION, "train", "train/good"),
        (WITH_VALIDATION, "calibrate", "validation/crack validation/good"),
        ("Train/good", "build", "Train/good"),
        ("test/good test/crack", "evaluate", "test/crack test/good"),
        ("train/good test_public/bad test_private", "evaluate", "test_public/bad"),
        ("bus train", "build", "bus train"),
        ("invalid valid", "build", "invalid valid"),
    ],
)
def test_each_command_reads_its_own_split(tmp_path, layout, use, read):
    samples = read_samples(lay_out(tmp_path, layout), use)
    assert folders_of(samples, tmp_path) == read
    assert [sample.label for sample in samples] == [Path(name).name for name in read.split()]


def test_calibration_never_gets_test_images(tmp_path):
    both, only_test = lay_out(tmp_path / "a", MVTEC), lay_out(tmp_path / "b", "test/good")
    assert folders_of(read_known(both, card("good")), both) == "train/good"
    assert folders_of(read_unknown(both, card("good"), ["good"]), both) == "train/good"
    with pytest.raises(OodEdgeError, match="`test` is only for `evaluate`"):
        read_known(only_test, card("good"))


def test_other_classes_are_unknown_only_where_they_are_expected(tmp_path):
    split, plain = lay_out(tmp_path / "a", MVTEC), lay_out(tmp_path / "b", "Good crack")

    def labels(data, *classes):
        return sorted(sample.label for sample in read_test(data, card(*classes), list(classes)))

    assert labels(plain, "good") == ["crack", "good"]
    assert labels(split, "dent", "good") == labels(split / "test", "dent", "good")
    assert labels(split, "dent", "good") == ["crack", "good"]
    with pytest.raises(OodEdgeError, match="not trained on: crack"):
        labels(plain, "dent", "good")
    with pytest.raises(OodEdgeError, match=r"named as in training \(ok\)"):
        labels(split, "ok")
