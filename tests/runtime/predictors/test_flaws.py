"""Boxes from a flaw map."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ood_edge.runtime.predictors.flaws import MOST_FLAWS, find_flaws


def test_each_region_gets_its_own_box_in_the_pictures_pixels():
    flaw_map = np.full((10, 20), -8.0)
    flaw_map[1:3, 2:5], flaw_map[7, 15], flaw_map[5, 10] = 4, 9, 0.5
    flaws = find_flaws(flaw_map, (200, 50))
    assert [(flaw.xyxy_px, flaw.score) for flaw in flaws] == [
        ((150, 35, 160, 40), 9),
        ((20, 5, 50, 15), 4),
    ]


def test_a_slope_is_no_second_flaw():
    rows, columns = np.indices((40, 40))
    assert len(find_flaws(20 - np.hypot(rows - 20, columns - 12), (40, 40))) == 1


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-30, 30)))
def test_the_first_holds_the_peak_and_all_lie_in_the_picture(flaw_map):
    rows, columns = flaw_map.shape
    flaws = find_flaws(flaw_map, (columns, rows))
    scores = [flaw.score for flaw in flaws]
    assert 1 <= len(flaws) <= MOST_FLAWS
    assert scores == sorted(scores, reverse=True)
    left, top, right, bottom = map(int, flaws[0].xyxy_px)
    assert flaw_map[top:bottom, left:right].max() == flaw_map.max() == scores[0]
    for flaw in flaws:
        left, top, right, bottom = flaw.xyxy_px
        assert 0 <= left < right <= columns
        assert 0 <= top < bottom <= rows
