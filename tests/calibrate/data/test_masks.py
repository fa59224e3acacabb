import numpy as np
import pytest
from PIL import Image, ImageFilter

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.mask_pixels import read_mask
from ood_edge.calibrate.data.masks import find_masks
from ood_edge.calibrate.data.samples import Sample
from ood_edge.runtime.errors import ImageError
from tests.spots import save_mask, save_part
from tests.support import STORED, exif

SIZE = (80, 64)
TRUTH = np.zeros((64, 80), bool)
TRUTH[10:30, 20:40] = True
WHITE = Image.fromarray(TRUTH).convert("L")


@pytest.fixture
def root(tmp_path):
    """Deep enough that no other test's folder is searched."""
    return tmp_path / "a/b/c"


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("test/crack/007.png", ["ground_truth/crack/007_mask.png"]),
        ("test/ko/007.bmp", ["ground_truth/ko/007.png"]),
        ("test/crack/007.png", ["test/ground_truth/crack/007_mask.png"]),
        ("test/crack/007.png", ["ground_truth/crack/007/000.png", "ground_truth/crack/007/1.png"]),
        ("test/crack/007.png", ["masks/test/crack/007.png"]),
        ("test/crack/007.png", ["GT/007.tif"]),
        ("Images/Anomaly/007.JPG", ["Masks/Anomaly/007.png"]),
        ("crack/007.png", ["masks/mask_007.png"]),
        ("crack/007.png", ["Mask_images/007_mask1.png", "Mask_images/007_mask2.png"]),
        ("crack/007.png", ["crack/Label/007_label.PNG"]),
        ("crack/007.png", ["crack/007_GT.png"]),
        ("crack/007.jpg", ["crack/007.png"]),
    ],
)
def test_masks_are_found_where_people_keep_them(root, image, masks):
    photo = save_part(root / image)
    files = tuple(str(save_mask(root / mask)) for mask in masks)
    save_mask(root / "ground_truth/dent/007_mask.png")
    assert find_masks([Sample(str(photo), "crack")]) == [files]
    assert [sample.path for sample in read_samples(root, "evaluate")] == [str(photo)]


def test_neither_a_photo_nor_another_images_mask_is_taken(root):
    photos = [save_part(root / name) for name in ("crack/1.png", "dent/1.png", "dent/2.png")]
    save_mask(root / "masks/1.png")
    save_part(root / "no_mask/2.png")
    save_part(root / "dent/2.jpg")
    assert find_masks([Sample(str(photo), "") for photo in photos]) == [(), (), ()]
    assert len(read_samples(root)) == 5


def test_a_csv_names_masks(root):
    for name in "abc":
        save_part(root / f"{name}.png")
    (root / "t.csv").write_text("file,label,Mask Path\na.png,x,m\\1.png\nb.png,x,NA\nc.png,x,yes\n")
    assert find_masks(read_samples(root / "t.csv")) == [(str(root / "m/1.png"),), (), ()]


def palette(colours):
    image = Image.fromarray(TRUTH.astype(np.uint8))
    image.putpalette(colours)
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("bits.png", Image.fromarray(TRUTH)),
        ("ones.png", Image.fromarray(TRUTH.astype(np.uint8))),
        ("numbers.png", Image.fromarray((TRUTH * (1 + np.arange(80) % 7)).astype(np.uint8))),
        ("shades.png", Image.fromarray((TRUTH * np.repeat([60, 255], (30, 50))).astype(np.uint8))),
        ("deep.png", Image.fromarray(TRUTH.astype(np.uint16) * 65535)),
        ("deep-ones.png", Image.fromarray(TRUTH.astype(np.uint16))),
        ("float.tif", Image.fromarray(TRUTH.astype(np.float32))),
        ("blue.png", palette([0, 0, 0, 0, 0, 128])),
        ("layer.png", Image.merge("LA", [Image.new("L", SIZE), WHITE])),
        ("white-layer.png", Image.merge("LA", [Image.new("L", SIZE, 255), WHITE])),
        ("lossy.jpg", WHITE),
        ("half.png", WHITE.resize((40, 32), Image.Resampling.NEAREST)),
        ("larger.png", WHITE.resize((800, 192), Image.Resampling.NEAREST)),
    ],
)
def test_a_mask_marks_the_same_however_it_was_saved(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, SIZE, SIZE), TRUTH)


def test_a_soft_edge_is_cut_in_its_middle(tmp_path):
    WHITE.filter(ImageFilter.GaussianBlur(1.5)).save(tmp_path / "soft.png")
    assert np.sum(read_mask(tmp_path / "soft.png", SIZE, SIZE) != TRUTH) <= 12  # The corners.


def test_a_hairline_survives_a_coarser_grid(tmp_path):
    Image.fromarray(np.eye(800, dtype=bool)).save(tmp_path / "crack.png")
    assert np.array_equal(read_mask(tmp_path / "crack.png", (800, 800), (80, 80)), np.eye(80))


def test_a_sideways_mask_is_turned_by_its_tag_or_refused(tmp_path):
    sideways = Image.fromarray(STORED[6](np.asarray(WHITE)))
    sideways.save(tmp_path / "tagged.png", exif=exif(6))
    sideways.save(tmp_path / "bare.png")
    assert np.array_equal(read_mask(tmp_path / "tagged.png", SIZE, SIZE), TRUTH)
    with pytest.raises(ImageError, match="sideways"):
        read_mask(tmp_path / "bare.png", SIZE, SIZE)
