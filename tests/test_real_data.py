"""Real files and the real default backbone, which is downloaded."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ood_edge.calibrate import evaluate
from ood_edge.calibrate.data.formats import read_boxed, read_samples
from ood_edge.calibrate.data.samples import Sample, class_counts
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.runtime import Scorer
from ood_edge.runtime.media.images import Preprocessing, decode

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize(("folder", "count"), [("formats/pngsuite", 161), ("full-size", 30)])
def test_every_file_is_read(scorer, real_data, folder, count):
    results = list(scorer.score_many(real_data / folder))
    assert len(results) == count
    assert not [r.source for r in results if r.error or "damaged" in r.reasons]


def test_interlacing_changes_no_pixel(real_data):
    files = sorted(real_data.glob("formats/pngsuite/basi*.png"))
    assert len(files) == 15
    for file in files:
        pair = (file, file.with_name(file.name.replace("basi", "basn")))
        assert np.array_equal(*(decode(f.read_bytes(), Preprocessing(56)).pixels for f in pair))


def test_all_eight_orientations_come_out_upright(real_data):
    files = sorted(real_data.glob("formats/exif-orientation/*.jpg"))
    frames = [decode(file.read_bytes(), Preprocessing(224)) for file in files]
    assert [frame.size_wh for frame in frames] == [(1800, 1200)] * 8
    assert max(np.abs(frame.pixels.astype(int) - frames[0].pixels).mean() for frame in frames) < 3


def test_a_real_burst_is_one_event(real_data):
    images = scan([Sample(str(file), "heron") for file in real_data.glob("formats/burst/*.JPG")])
    assert len(images) == 10
    assert len({image.group for image in images}) == 1


def test_real_voc_folders_are_read_whole(real_data):
    """Some of steel's `<filename>` fields are wrong, and VOC's people have parts."""
    steel, voc = (read_boxed(real_data / name / "train", "train") for name in ("steel", "voc"))
    assert (len(steel), len(voc)) == (698, 400)
    assert list(class_counts(steel)) == ["inclusion", "patches", "rolled-in_scale", "scratches"]
    assert len(class_counts(voc)) == 15


@pytest.mark.slow
def test_a_classifier_of_whole_frames_on_camera_trap_photos(real_data, tmp_path):
    """The floors leave room for half the data, and for another processor's rounding."""
    from ood_edge.export import ClassifierOptions, ExportOptions, export, train_classifier

    def half_of(split):
        """Every other frame. They come in bursts of five, so every burst is still there."""
        header, *rows = (real_data / f"camera-trap/{split}.csv").read_text().splitlines()
        lines = [header, *(f"{real_data / 'camera-trap'}/{row}" for row in rows[::2])]
        (tmp_path / f"{split}.csv").write_text("\n".join(lines))
        return tmp_path / f"{split}.csv"

    train_classifier(half_of("train"), tmp_path / "ck", ClassifierOptions(cae_epochs=1))
    export(
        tmp_path / "ck",
        tmp_path / "b",
        ExportOptions("cpu", "fp32"),
        calibrate=half_of("calibrate"),
    )
    evaluation = evaluate(tmp_path / "b", half_of("test"), half_of("unknown"))
    report = evaluation.scores[evaluation.deciding_score]
    assert evaluation.accuracy >= 0.9
    assert report.auroc >= 0.94
    assert report.known_flagged <= 0.08
    assert report.unknown_flagged >= 0.6


@pytest.mark.slow
def test_the_shipped_finder_sees_animals_at_a_new_camera_and_parts_keep_whole_frames(real_data):
    from ood_edge.export import AnimalOptions, ClassifierOptions
    from ood_edge.export.animals.looking import search_frames
    from ood_edge.export.animals.survey import new_finder
    from ood_edge.export.kinds import settle_options
    from ood_edge.export.training.images import Dataset

    images = scan(read_samples(real_data / "camera-trap/train.csv")[::20])
    trunk, _, finder = new_finder(AnimalOptions(), 1, 2)
    found, _ = search_frames(trunk, finder, images, Preprocessing(280, height_px=210), None)
    best = found.logits[:, 0].numpy()
    is_empty = np.array([image.sample.label == "empty" for image in images])
    assert auroc(best[is_empty], best[~is_empty]) >= 0.9

    files = {
        name: sorted(real_data.glob(f"mvtec/{name}/train/good/*"))
        for name in ("screw", "transistor")
    }
    parts = scan([Sample(str(file), name, str(file)) for name in files for file in files[name][:3]])
    assert settle_options(ClassifierOptions(), Dataset("parts", parts)) == ClassifierOptions()


@pytest.mark.slow
def test_faint_scratches_on_real_parts_are_stopped_and_found(real_data, tmp_path):
    """Small, to be quick. The scratches are drawn, so that the set's own test stays unseen."""
    from ood_edge.export import ExportOptions, GoodPartsOptions, build

    files = sorted(real_data.glob("mvtec/transistor/train/good/*"))
    (tmp_path / "parts/good").mkdir(parents=True)
    for file in files[:50]:
        shutil.copy(file, tmp_path / "parts/good")
    options, exporting = GoodPartsOptions(image_size=224), ExportOptions("cpu", "fp32")
    with Scorer(build(tmp_path / "parts", tmp_path / "bundle", options, exporting)) as scorer:
        good = [scorer.score(file) for file in files[50:70]]
        found = 0
        for number, file in enumerate(files[50:70]):
            picture, x, y = Image.open(file), 250 + 5 * number, 140 + 7 * number
            ImageDraw.Draw(picture).line((x - 25, y - 15, x + 25, y + 15), (110, 110, 110), 4)
            for flaw in scorer.score(np.asarray(picture)).flaws[:1]:
                left, top, right, bottom = flaw.xyxy_px
                found += left < x < right and top < y < bottom and right - left < 160
    assert sum(row.status == "accept" for row in good) >= 16
    assert found >= 16
