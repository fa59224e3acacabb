import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media import images
from ood_edge.runtime.media.images import Preprocessing, decode, decode_crops, read_file
from tests.support import STORED, encode, exif

PREPROCESSING = Preprocessing(32)


def noise(height=150, width=203, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def pixels(image, preprocessing=PREPROCESSING):
    return decode(image, preprocessing).pixels


@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from(list(STORED)),
    st.sampled_from(["PNG", "TIFF", "WEBP"]),
)
def test_every_orientation_gives_the_upright_pixels(height, width, orientation, kind):
    upright = noise(height, width)
    frame = decode(
        encode(STORED[orientation](upright), kind, exif=exif(orientation), lossless=True),
        PREPROCESSING,
    )
    assert frame.size_wh == (width, height)
    assert np.array_equal(frame.pixels, pixels(upright))


@pytest.mark.parametrize("orientation", STORED)
def test_jpeg_orientations_agree_up_to_compression(orientation):
    upright = np.asarray(Image.fromarray(noise(3, 4)).resize((400, 304)))
    frame = decode(
        encode(
            STORED[orientation](upright), "JPEG", exif=exif(orientation), quality=98, subsampling=0
        ),
        PREPROCESSING,
    )
    assert frame.size_wh == (400, 304)
    assert np.abs(frame.pixels.astype(int) - pixels(upright)).mean() < 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_lossless_encodings_of_grey_agree(kind):
    grey = noise()[..., 0]
    image = Image.fromarray(grey)
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    for version in (image, deep, *(image.convert(mode) for mode in ("RGB", "RGBA", "LA", "P"))):
        assert np.array_equal(pixels(encode(version, kind)), pixels(grey)), version.mode


def test_palette_and_opaque_alpha_agree_with_rgb():
    palette = Image.fromarray(noise()).quantize(64)
    expected = pixels(np.asarray(palette.convert("RGB")))
    for data in (
        encode(palette),
        encode(palette, "GIF"),
        encode(palette, "BMP"),
        encode(palette.convert("RGBA")),
    ):
        assert np.array_equal(pixels(data), expected)


def test_what_is_transparent_does_not_show():
    hidden = np.dstack([noise(), np.zeros((150, 203), np.uint8)])
    assert (pixels(hidden) == 255).all()


def test_twelve_bit_data_uses_the_stored_range():
    grey = noise()[..., 0]
    twelve = Preprocessing(32, bit_depth=12)
    assert np.array_equal(pixels(encode(grey.astype(np.uint16) << 4), twelve), pixels(grey))
    with pytest.raises(ImageError, match="12-bit range"):
        pixels(encode(grey.astype(np.uint16) << 8), twelve)


@pytest.mark.parametrize(
    ("mode", "size"), [("L", (300, 280)), ("CMYK", (300, 280)), ("RGB", (3, 2))]
)
def test_unusual_jpegs_keep_their_colour(mode, size):
    frame = decode(
        encode(Image.new("RGB", size, (90, 90, 90)).convert(mode), "JPEG"), PREPROCESSING
    )
    assert frame.size_wh == size
    assert np.abs(frame.pixels.astype(int) - 90).max() <= 2


@given(st.floats(0.01, 0.9), st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF"]))
def test_a_truncated_file_is_never_read(share, kind):
    data = encode(noise(), kind)
    with pytest.raises(ImageError):
        pixels(data[: int(len(data) * share)])


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(encode(noise(1, 1)))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match="120 megapixels"):
        pixels(bytes(data))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(images.MAX_FILE_BYTES + 1)
    with pytest.raises(ImageError, match="too large"):
        read_file(tmp_path / "huge.jpg")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (np.zeros((9, 9, 3), np.float32), "float32 array"),
        (np.zeros((3, 9, 9), np.uint8), r"shape \(3, 9, 9\)"),
    ],
)
def test_bad_input_names_its_cause(image, cause):
    with pytest.raises(ImageError, match=cause):
        pixels(image)


edges = st.lists(st.integers(0, 100), min_size=2, max_size=2, unique=True).map(sorted)
regions = st.tuples(edges, edges).map(lambda e: tuple(v / 100 for v in np.ravel(e, "F").tolist()))


@given(regions, regions, st.sampled_from(sorted(STORED)), st.sampled_from([16, 100]))
def test_nothing_under_a_mask_reaches_the_model(mask, crop, orientation, side):
    preprocessing = Preprocessing(side, ignore_regions=(mask,))
    picture = np.random.default_rng(0).integers(256, size=(100, 200, 3), dtype=np.uint8)
    left, top, right, bottom = np.round(np.multiply(mask, (200, 100, 200, 100))).astype(int)
    other = picture.copy()
    other[top:bottom, left:right] ^= 255
    files = [encode(STORED[orientation](p), exif=exif(orientation)) for p in (picture, other)]
    for part in (None, crop):
        assert np.array_equal(*(decode(file, preprocessing, part).pixels for file in files))


@given(st.lists(regions, min_size=1, max_size=3), st.sampled_from(["JPEG", "PNG"]))
def test_a_crop_is_the_same_alone_and_among_others(crops, kind):
    file = encode(np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8), kind)
    together = decode_crops(file, Preprocessing(16), crops)
    assert np.array_equal(together, [decode(file, Preprocessing(16), c).pixels for c in crops])


@pytest.mark.parametrize("orientation", sorted(STORED))
def test_a_crop_is_placed_on_the_upright_frame(orientation):
    picture = np.zeros((64, 128, 3), np.uint8)
    picture[:32, 96:] = 255
    file = encode(STORED[orientation](picture), exif=exif(orientation))
    assert decode(file, Preprocessing(8), (0.75, 0, 1, 0.5)).pixels.min() == 255
