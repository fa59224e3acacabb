import random

import numpy as np
import pytest
from PIL import Image

from benchmarks.damage import lose_sector
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import Preprocessing, decode
from tests.support import encode

PREPROCESSING = Preprocessing(8)
NOISE = np.random.default_rng(0).integers(64, size=(200, 900), dtype=np.uint8)


@pytest.mark.parametrize("fill", [0x00, 0xFF])
def test_a_png_that_lost_a_sector_is_an_error(fill):
    generator = random.Random(0)
    for level in (0, 6):
        whole = encode(NOISE, compress_level=level)
        for start in [generator.randrange(len(whole) - 20) for _ in range(30)] + [len(whole) - 99]:
            with pytest.raises(ImageError):
                decode(lose_sector(whole, 512, fill, start), PREPROCESSING)


@pytest.mark.parametrize("fill", [0x00, 0xFF])
@pytest.mark.parametrize("compression", ["tiff_adobe_deflate", "tiff_lzw", "jpeg", "packbits"])
def test_a_compressed_tiff_that_lost_a_sector_is_an_error(compression, fill):
    whole = encode(NOISE, "TIFF", compression=compression)
    for start in range(512, len(whole) - 2048, 7 * 512):
        with pytest.raises(ImageError):
            decode(lose_sector(whole, 512, fill, start), PREPROCESSING)


def test_the_zeros_of_a_flat_deflated_tiff_are_not_damage():
    whole = encode(
        Image.new("L", (5000, 5000), 7), "TIFF", compression="tiff_adobe_deflate", strip_size=2**30
    )
    assert bytes(512) in whole
    assert (decode(whole, PREPROCESSING).pixels == 7).all()
