import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import pixels
from ood_edge.runtime.media.images import Preprocessing, decode
from tests.support import STORED, encode

SIDE = 16


def png(values):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    colour_type = {2: 4, 3: 2, 4: 6}[values.shape[2]]
    header = struct.pack(">IIBBBBB", SIDE, SIDE, 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def tiff(values, order="<", deflate=False, planar=False):
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: SIDE, 257: SIDE, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3}
    tags |= {278: SIDE, 279: len(strip), 284: 2 if planar else 1}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(strip))
    return header + strip + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)


def opaque(values):
    return np.dstack([values, np.full((SIDE, SIDE), 65535)])


WRITERS = {
    "PNG": png,
    "PNG with alpha": lambda values: png(opaque(values)),
    "TIFF": tiff,
    "big-endian TIFF": lambda values: tiff(values, ">"),
    "deflated TIFF": lambda values: tiff(values, deflate=True),
    "deflated big-endian TIFF": lambda values: tiff(values, ">", deflate=True),
    "PPM": lambda values: b"P6 16 16 65535\n" + values.astype(">u2").tobytes(),
}


def deep(bits):
    return np.random.default_rng(0).integers(2**bits, size=(SIDE, SIDE, 3), dtype=np.uint16)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_deep_colour_is_scaled_as_grey_is(kind, bits):
    values, preprocessing = deep(bits), Preprocessing(SIDE, bit_depth=bits)
    data = WRITERS[kind](values)
    greys = [decode(encode(values[..., channel]), preprocessing) for channel in range(3)]
    expected = np.dstack([grey.pixels[..., 0] for grey in greys])
    assert np.array_equal(decode(data, preprocessing).pixels, expected)
    assert decode(data, Preprocessing(SIDE)).bits_used == greys[0].bits_used == bits


def test_deep_grey_with_alpha_is_scaled_as_grey_is():
    grey, twelve = deep(12)[..., 0], Preprocessing(SIDE, bit_depth=12)
    assert np.array_equal(decode(png(opaque(grey)), twelve).pixels[..., 0], grey >> 4)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("bit_depth", [12, 16])
def test_full_range_colour_is_an_ordinary_photo(kind, bit_depth):
    values = deep(16)
    expected = np.round(values / 257) if kind == "PPM" else values >> 8
    decoded = decode(WRITERS[kind](values), Preprocessing(SIDE, bit_depth=bit_depth))
    assert np.array_equal(decoded.pixels, expected)


@pytest.mark.parametrize("kind", WRITERS)
def test_colour_brighter_than_the_depth_is_refused(kind):
    with pytest.raises(ImageError, match="12-bit range"):
        decode(WRITERS[kind](deep(14)), Preprocessing(SIDE, bit_depth=12))


def test_deep_planes_are_refused_rather_than_garbled():
    with pytest.raises(ImageError, match="separate planes"):
        decode(tiff(deep(16), planar=True), Preprocessing(SIDE))


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from(sorted(STORED)),
    st.sampled_from([1, 2, 8]),
)
def test_strips_give_what_the_whole_image_would(height, width, orientation, factor):
    upright = np.random.default_rng(0).integers(256, size=(height, width, 4), dtype=np.uint8)
    white = Image.new("RGBA", (width, height), "white")
    expected = Image.alpha_composite(white, Image.fromarray(upright)).convert("RGB").reduce(factor)
    stored = Image.fromarray(STORED[orientation](upright))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pixels, "_STRIP_PIXELS", 1)
        assert np.array_equal(pixels.upright_8_bit(stored, orientation, factor, 16), expected)


@pytest.mark.real_data
def test_every_kind_of_png_is_read(real_data):
    paths = list((real_data / "formats" / "pngsuite").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        assert decode(path.read_bytes(), Preprocessing(SIDE)).size_wh == Image.open(path).size
