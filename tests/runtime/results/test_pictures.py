import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.media.regions import WHOLE
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.appearance import (
    MAX_FLAW_MAP_BYTES,
    flaw_levels,
    pack_flaw_map,
    unpack_flaw_levels,
)
from ood_edge.runtime.results.pictures import boxes_picture, flaw_picture, heatmap_picture
from tests.runtime.results.test_file import result

GREY, PINK = 100, (255, 110, 200)


def drawn(size_wh, peak, roi=None, stopped=True, draw=None):
    """A grey frame whose map has `peak` a quarter of the way across and down what is seen."""
    flaw_map = np.full((16, 40), 0.9)
    flaw_map[3:5, 9:11] = peak
    flaws = Prediction(flaw_map=flaw_map, region=roi or WHOLE).flaws(size_wh) if stopped else ()
    width, height = size_wh
    row = msgspec.structs.replace(result("a"), width=width, height=height, flaws=flaws)
    frame, preprocessing = np.full((height, width), GREY, np.uint8), Preprocessing(64, roi=roi)
    if draw is boxes_picture:
        return np.asarray(boxes_picture(frame, preprocessing, row, flaw_map), int)
    return np.asarray(flaw_picture(frame, preprocessing, flaw_map, row), int)


def at(pixels, x, y):
    return pixels[int(y * pixels.shape[0]), int(x * pixels.shape[1])]


def test_a_good_part_looks_clean():
    assert np.all(drawn((400, 300), 1.0, stopped=False) == GREY)


@pytest.mark.parametrize("draw", [flaw_picture, boxes_picture])
@pytest.mark.parametrize("size_wh", [(400, 300), (4000, 100), (100, 4000)])
@pytest.mark.parametrize("peak", [2.1, 30])
def test_a_flaw_is_marked_and_can_still_be_seen(size_wh, peak, draw):
    pixels = drawn(size_wh, peak, draw=draw)
    assert pixels.shape[1] / pixels.shape[0] == pytest.approx(size_wh[0] / size_wh[1], rel=0.02)
    assert min(pixels.shape[:2]) > 50
    assert 25 < np.abs(at(pixels, 0.25, 0.25) - GREY).max() <= 0.4 * (255 - GREY) + 1
    assert np.all(at(pixels, 0.8, 0.8) == GREY)
    assert np.all(pixels == PINK, axis=2).any()


def test_maps_lie_in_the_region_which_is_outlined():
    roi = (0.5, 0.2, 0.9, 1)
    pixels = drawn((400, 300), 30, roi)
    assert at(pixels, 0.6, 0.4).tolist() == [162, 154, 84]
    assert np.all(pixels[:, :384] == GREY)
    assert set(pixels[200:, 384].ravel()) == {0, 255}
    frame = np.full((300, 400), GREY, np.uint8)
    heat = np.asarray(heatmap_picture(frame, Preprocessing(64, roi=roi), np.ones((4, 4))))
    assert at(heat, 0.45, 0.5).tolist() == [GREY] * 3 != at(heat, 0.55, 0.5).tolist()


@given(st.integers(1, 160), st.integers(1, 160), st.floats(-12, 12), st.integers(0, 99))
def test_a_kept_map_is_small_and_has_its_peak(rows, columns, mean, seed):
    flaw_map = np.random.default_rng(seed).normal(mean, 3, (rows, columns))
    packed = pack_flaw_map(flaw_map)
    kept, levels = unpack_flaw_levels(packed).astype(int), flaw_levels(flaw_map)
    assert len(packed) <= MAX_FLAW_MAP_BYTES
    assert abs(kept.max() - levels.max()) <= 9
    if np.count_nonzero(levels) < 100:
        assert np.abs(kept - levels).max() <= 9
