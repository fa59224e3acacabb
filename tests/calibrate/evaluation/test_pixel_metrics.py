import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from ood_edge.calibrate.evaluation.pixel_metrics import PixelCounts, connected_sizes
from ood_edge.calibrate.evaluation.scored_flaws import aim_of

ALL = slice(None), slice(None)


def flaws_of(mask):
    return ndimage.label(mask, np.ones((3, 3)))


def counted(maps, masks):
    counts = PixelCounts()
    for values, mask in zip(maps, masks, strict=True):
        counts.add(values.astype(np.float32), ALL, mask)
    return counts


def aupro_by_every_threshold(maps, masks):
    flaws = []
    for values, mask in zip(maps, masks, strict=True):
        labels, count = flaws_of(mask)
        flaws += [values[labels == number + 1] for number in range(count)]
    sound, curve = maps[~masks], [(0, 0)]
    for threshold in np.unique(maps)[::-1]:
        x, y = np.mean(sound >= threshold), np.mean([np.mean(f >= threshold) for f in flaws])
        if x >= 0.3:
            x0, y0 = curve[-1]
            curve.append((0.3, y0 + (y - y0) * (0.3 - x0) / (x - x0)))
            break
        curve.append((x, y))
    x, y = np.transpose(curve)
    return np.sum(np.diff(x) * (y[1:] + y[:-1]) / 2) / 0.3


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 999))
def test_flaws_are_joined_as_scipy_joins_them(rows, columns, share, seed):
    mask = np.random.default_rng(seed).random((rows, columns)) < share
    labels = flaws_of(mask)[0][mask]
    assert np.array_equal(connected_sizes(mask), np.bincount(labels)[labels])


@pytest.mark.parametrize(
    ("step", "spread", "tolerance"), [(1, 1, 1e-9), (0.1, 5, 1e-9), (1e-6, 1, 2e-4)]
)
@pytest.mark.parametrize("seed", range(2))
def test_the_figures_are_those_of_trying_every_threshold(step, spread, tolerance, seed):
    random = np.random.default_rng(seed)
    masks = ndimage.uniform_filter(random.normal(size=(4, 15, 24)), (0, 3, 3)) > 0.4
    masks[0] = False
    maps = (spread * random.normal(1.5 * masks - 2) / step).round() * step
    counts = counted(maps, masks)
    assert counts.aupro() == pytest.approx(aupro_by_every_threshold(maps, masks), abs=tolerance)
    expected = roc_auc_score(masks.ravel(), maps.ravel())
    assert counts.auroc() == pytest.approx(expected, abs=tolerance)


def test_a_map_that_says_nothing_gets_what_guessing_does():
    counts = counted([np.zeros((9, 9))], [np.eye(9, dtype=bool)])
    assert (counts.auroc(), counts.aupro()) == pytest.approx((0.5, 0.15))
    assert counted([np.zeros((9, 9))], [np.zeros((9, 9), bool)]).aupro() is None


def test_a_region_hides_no_flaw_and_earns_no_credit():
    mask = np.zeros((10, 20), bool)
    mask[2, 2] = mask[2, 15] = True
    counts = PixelCounts()
    counts.add(np.where(mask, 1e30, -1e30)[:, :10], (slice(None), slice(10)), mask)
    assert (counts.auroc(), counts.aupro()) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(
    ("box", "on_flaw", "tight", "iou"),
    [
        ((10, 10, 30, 30), True, True, 1),
        ((0, 0, 39, 40), True, True, 400 / 1560),
        ((0, 0, 41, 40), True, False, 400 / 1640),
        ((30, 10, 50, 30), False, False, 0),
        ((20, 10, 30, 15), False, False, 50 / 400),  # In the bounding box, but off the crack.
    ],
)
def test_a_tight_box_is_on_the_mask_and_not_much_larger(box, on_flaw, tight, iou):
    mask = np.zeros((100, 100), bool)
    mask[10:30, 10:30] = np.eye(20)
    assert aim_of(tuple(np.divide(box, 100)), mask) == (on_flaw, tight, pytest.approx(iou))


def test_a_speck_may_have_a_box_of_a_fiftieth_of_the_frame():
    mask = np.zeros((100, 100), bool)
    mask[5, 5] = True
    assert aim_of((0, 0, 0.14, 0.14), mask).tight
    assert not aim_of((0, 0, 0.15, 0.14), mask).tight
