import io

import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import (
    SUFFIXES,
    UNREADABLE_SUFFIXES,
    Preprocessing,
    decode,
    read_file,
)
from tests.support import encode

PREPROCESSING = Preprocessing(8)
RED, BLUE = Image.new("RGB", (40, 30), "red"), Image.new("RGB", (40, 30), "blue")
REDUCED = {ExifTags.Base.NewSubfileType: 1}


def tiff(*pages):
    buffer = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(buffer) as file:
        for image, tags in pages:
            image.save(file, "TIFF", tiffinfo=tags)
            file.newFrame()
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG"])
def test_several_pictures_in_one_file_are_refused(kind):
    with pytest.raises(ImageError, match=r"only (the|its) first.*a file of its own"):
        decode(encode(RED, kind, save_all=True, append_images=[BLUE]), PREPROCESSING)


def test_a_page_behind_a_thumbnail_is_noticed():
    with pytest.raises(ImageError, match="several pages"):
        decode(tiff((RED, {}), (RED.reduce(2), REDUCED), (BLUE, {})), PREPROCESSING)


@pytest.mark.parametrize(
    "data",
    [
        encode(RED, "MPO", save_all=True, append_images=[BLUE.reduce(2)]),
        tiff((RED, {}), (BLUE.reduce(2), REDUCED), (BLUE.reduce(4), REDUCED)),
        tiff((BLUE.reduce(2), REDUCED), (RED, {})),
    ],
    ids=["MPO", "thumbnails last", "thumbnail first"],
)
def test_a_preview_is_not_another_picture(data):
    decoded = decode(data, PREPROCESSING)
    assert decoded.size_wh == RED.size
    assert np.abs(decoded.pixels.astype(int) - (255, 0, 0)).max() <= 2


@pytest.mark.parametrize(("name", "kind"), [("a.HEIC", "HEIC"), ("a.nef", "camera raw")])
def test_a_format_that_cannot_be_read_is_named_by_its_suffix(tmp_path, name, kind):
    (tmp_path / name).write_bytes(encode(RED, "TIFF"))
    with pytest.raises(ImageError, match=f"{kind} files cannot be read; convert it"):
        read_file(tmp_path / name)
    assert (tmp_path / name).suffix.lower() in UNREADABLE_SUFFIXES - SUFFIXES


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC"),
        (b"\0\0\0\x1cftypavif" + bytes(99), "AVIF"),
        (tiff((RED, {ExifTags.Base.DNGVersion: b"\1\4\0\0"})), "camera raw"),
    ],
    ids=["HEIC", "AVIF", "DNG"],
)
def test_a_format_that_cannot_be_read_is_named_by_its_content(data, kind):
    with pytest.raises(ImageError, match=f"{kind} files cannot be read; convert it"):
        decode(data, PREPROCESSING)


def test_an_endless_strip_is_refused():
    with pytest.raises(ImageError, match="200,000 pixels a side"):
        decode(encode(Image.new("L", (1, 200_001))), PREPROCESSING)
