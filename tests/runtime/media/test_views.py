from collections import Counter

import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.runtime import Scorer
from ood_edge.runtime.media.decoding import memory
from ood_edge.runtime.media.images import Preprocessing, decode, open_original
from tests.runtime.media.test_images import noise, regions
from tests.support import encode, exif

FILES = {
    "4:2:0": lambda pixels: encode(pixels, "JPEG", subsampling=2),
    "4:2:2": lambda pixels: encode(pixels, "JPEG", subsampling=1),
    "grey": lambda pixels: encode(pixels[..., 0], "JPEG"),
    "progressive": lambda pixels: encode(pixels, "JPEG", progressive=True),
    "restarts": lambda pixels: encode(pixels, "JPEG", restart_marker_blocks=3),
    "padded": lambda pixels: encode(pixels, "JPEG")[:-2] + bytes(40) + b"\xff\xd9",
    "upside down": lambda pixels: encode(pixels, "JPEG", exif=exif(3)),
    "PNG": encode,
    "16 bits": lambda pixels: pixels[..., 0].astype(np.uint16) * 16,
}
masks = st.lists(regions, max_size=1).map(tuple)


@pytest.mark.parametrize("kind", FILES)
@given(
    st.integers(1, 260),
    st.integers(1, 260),
    st.lists(st.tuples(regions, st.sampled_from([2, 8, 30]), st.booleans()), max_size=5),
    masks,
    st.booleans(),
)
def test_a_view_does_not_depend_on_the_views_before_it(kind, height, width, views, mask, is_kept):
    file = FILES[kind](noise(height, width))
    first = Preprocessing(16, bit_depth=12, ignore_regions=mask)
    opened = open_original(file, first)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "is_small", lambda image: is_kept)
        decode(opened, first)
        for crop, side, is_alike in views:
            own = Preprocessing(side, bit_depth=12, ignore_regions=mask if is_alike else ())
            assert np.array_equal(decode(opened, own, crop).pixels, decode(file, own, crop).pixels)


@pytest.fixture
def decoded_shapes(monkeypatch):
    shapes, real = [], simplejpeg.decode_jpeg

    def decode_jpeg(*arguments, **options):
        pixels = real(*arguments, **options)
        shapes.append(pixels.shape[:2])
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", decode_jpeg)
    return shapes


def test_a_later_scale_is_decoded_only_as_far_down_as_its_crop(decoded_shapes):
    preprocessing = Preprocessing(50)
    opened = open_original(encode(noise(800, 600), "JPEG"), preprocessing)
    for crop in (None, (0, 0, 0.9, 0.9), (0, 0, 0.1, 0.1), (0.5, 0, 0.6, 0.08)):
        decode(opened, preprocessing, crop)
    whole, top = decoded_shapes
    assert whole == (100, 75)
    assert 80 <= top[0] < 120


def test_a_finder_and_its_crops_share_their_decoding(animal_bundle, survey, decoded_shapes):
    with Scorer(animal_bundle, backend="cpu") as scorer:
        rows = []
        for file in sorted(survey.glob("test/*/*.[jp][pn]g"))[::6]:
            decoded_shapes.clear()
            rows.append(scorer.score(encode(Image.open(file), "JPEG")))
            assert set(Counter(width for _, width in decoded_shapes).values()) == {1}
    assert any(row.detections for row in rows)
