import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.damage import lose_sector, padded, try_file
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import Preprocessing, decode
from tests.support import encode

PREPROCESSING = Preprocessing(32)
END = b"\xff\xd9"
SCAN = b"\xff\xda"


def scene(flat_rows=slice(0), level=0):
    coarse = np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8)
    picture = np.array(Image.fromarray(coarse).resize((640, 960)))
    picture[flat_rows] = level
    return picture


def with_padded_restarts(data):
    """As many webcams write."""
    start = data.index(SCAN)
    return data[:start] + re.sub(rb"(?=\xff[\xd0-\xd7])", b"\x01" * 12, data[start:])


def with_unset_scan_fields(data):
    end = data.index(SCAN) + 14
    return data[: end - 3] + bytes(3) + data[end:]


PLAIN = encode(scene(), "JPEG")
RESTARTS = encode(scene(), "JPEG", restart_marker_rows=1)
PROGRESSIVE = encode(scene(), "JPEG", progressive=True)
FLAT_TOP = encode(scene(slice(0, 800), 128), "JPEG", optimize=True)
WHOLE = {
    "plain": PLAIN,
    "grey": encode(scene()[..., 0], "JPEG"),
    "CMYK": encode(Image.fromarray(scene()).convert("CMYK"), "JPEG"),
    "padded": padded(PLAIN),
    "padded with 0xFF": PLAIN[:-2] + b"\xff" * 600 + END + b"\xff" * 600,
    "unknown JFIF version": PLAIN[:11] + b"\x07" + PLAIN[12:],
    "unset scan fields": with_unset_scan_fields(PLAIN),
    "restarts": RESTARTS,
    "padded restarts": with_padded_restarts(RESTARTS),
    "progressive": PROGRESSIVE,
    "flat top": FLAT_TOP,
    "flat top, padded": padded(FLAT_TOP),
    "flat bottom": encode(scene(slice(160, None), 255), "JPEG", optimize=True),
    "flat, restarts": encode(
        scene(slice(160, None)), "JPEG", optimize=True, restart_marker_rows=20
    ),
    "with a preview": encode(
        scene(), "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]
    ),
}


def seen(data):
    """The pixels that could be accepted."""
    try:
        decoded = decode(data, PREPROCESSING)
    except ImageError:
        return None
    return None if decoded.damaged else decoded.pixels.astype(int)


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_file_is_not_doubted(name):
    assert not decode(WHOLE[name], PREPROCESSING).damaged


@pytest.mark.parametrize("name", ["padded", "unknown JFIF version", "padded restarts"])
def test_a_quirk_does_not_change_the_pixels(name):
    assert np.array_equal(seen(WHOLE[name]), seen(PLAIN))


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("progressive", [False, True])
def test_the_zeros_of_a_flat_area_are_not_damage(level, progressive):
    data = encode(scene(slice(80, 880), level), "JPEG", optimize=True, progressive=progressive)
    assert bytes(512) in data
    assert not decode(data, PREPROCESSING).damaged


def test_a_small_thing_lost_from_a_flat_area_is_noticed():
    picture = scene(slice(0, 800), 128)[..., 0]
    picture[400:408, 320:328] = 255
    whole = encode(picture, "JPEG", optimize=True)
    thing = re.search(rb"\0{256}[^\0]", whole).end()
    assert not decode(whole, PREPROCESSING).damaged
    assert decode(lose_sector(whole, 512, 0, thing - 256), PREPROCESSING).damaged


def test_zeros_in_metadata_are_not_damage():
    assert not decode(encode(scene(), "JPEG", comment=bytes(5000)), PREPROCESSING).damaged


@pytest.mark.filterwarnings("ignore:Image appears to be a malformed MPO")
@pytest.mark.parametrize("name", WHOLE)
def test_a_lost_sector_never_passes_as_another_picture(name):
    whole, generator = WHOLE[name], random.Random(0)
    expected = seen(whole)
    starts = [
        *range(0, 700, 50),
        *(generator.randrange(len(whole)) for _ in range(20)),
        *(whole.index(END) - back for back in (30, 100, 300, 511, 513, 600)),
    ]
    for start in starts:
        for size, fill in [(512, 0x00), (512, 0xFF), (4096, 0x00)]:
            pixels = seen(lose_sector(whole, size, fill, start))
            # One scan of a progressive file holds only the last bit of each block's level.
            slack = 4 if name == "progressive" else 0
            assert pixels is None or np.abs(pixels - expected).max() <= slack, (start, size, fill)


@pytest.mark.parametrize("name", ["plain", "padded", "unknown JFIF version", "unset scan fields"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda d, half: d[:half] + bytes(len(d) - half),
        lambda d, half: d[:half] + END,
        lambda d, half: d[:half] + d[half + 8192 :],
    ],
    ids=["zeroed tail", "closed early", "lost block"],
)
def test_lost_data_is_an_error_even_behind_a_harmless_warning(name, damage):
    with pytest.raises(ImageError, match="lost data"):
        decode(damage(WHOLE[name], len(PLAIN) // 2), PREPROCESSING)


def test_a_file_with_padded_restarts_that_is_closed_early_is_doubted():
    assert seen(WHOLE["padded restarts"][: len(RESTARTS) // 2] + END) is None


def test_padding_is_harmless_but_much_spare_data_is_doubted():
    fills = (b"\x55" * 40, bytes(9000), b"\x55" * 9000)
    damaged = [decode(PLAIN[:-2] + fill + END, PREPROCESSING).damaged for fill in fills]
    assert damaged == [False, False, True]


@pytest.mark.parametrize("name", ["plain", "CMYK", "restarts", "progressive", "flat bottom"])
@pytest.mark.parametrize("ending", [b"", b"\xff"])
def test_a_file_that_lacks_only_its_end_marker_is_read(name, ending):
    assert np.array_equal(seen(WHOLE[name][:-2] + ending), seen(WHOLE[name]))


def test_padding_may_stand_where_the_end_marker_should():
    assert np.array_equal(seen(PLAIN[:-2] + bytes(600)), seen(PLAIN))


@given(st.sampled_from(["plain", "restarts", "progressive", "flat bottom"]), st.integers(4, 3000))
def test_a_file_that_lacks_picture_data_is_an_error(name, missing):
    with pytest.raises(ImageError):
        decode(WHOLE[name][:-missing], PREPROCESSING)


def test_a_progressive_file_cut_between_scans_is_an_error():
    tables = [found.start() for found in re.finditer(b"\xff\xc4", PROGRESSIVE)]
    for cut in tables[2:]:
        with pytest.raises(ImageError, match="truncated"):
            decode(PROGRESSIVE[:cut], PREPROCESSING)


@pytest.mark.real_data
def test_real_photos_are_doubted_only_when_they_lose_a_sector(real_data):
    generator = random.Random(0)
    paths = sorted(path for path in real_data.rglob("*") if path.suffix.lower() == ".jpg")
    for path in generator.sample(paths, 200) + sorted((real_data / "full-size").iterdir())[::6]:
        counts = try_file(path.read_bytes(), generator, scorer=None)
        assert (counts["whole, but doubted"], counts["changed"]) == (0, 0), path
