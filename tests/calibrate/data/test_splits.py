from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate import CalibrationOptions
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import count_groups, split
from ood_edge.export.building import _set_calibration_aside
from ood_edge.runtime import OodEdgeError


def image(number, label, group, reviewed=False):
    sample = Sample(f"{label}/IMG_{number}.jpg", label, reviewed=reviewed)
    return ScannedImage(sample, group, (number, number), None, (8, 8))


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 25)), min_size=1),
    st.floats(0.05, 0.9),
    st.integers(0, 99),
)
def test_no_split_cuts_a_group_or_starves_a_class(entries, fraction, seed):
    images = [image(n, label, f"g{group}") for n, (label, group) in enumerate(entries)]
    kept, held = split(images, fraction, seed)
    assert sorted(i.hashes for i in kept + held) == [i.hashes for i in images]
    assert not {i.group for i in kept} & {i.group for i in held}
    for label in "abc":
        assert sum(i.sample.label == label for i in kept) >= sum(
            i.sample.label == label for i in held
        )
    assert split(images[::-1], fraction, seed) == (kept, held)


def test_the_groups_that_a_split_takes_are_those_that_calibration_counts():
    _, held = split([image(n, "a", f"file {n}") for n in range(500)], 0.25, seed=0)
    assert count_groups(held) == 125
    numbers = {i.hashes[0] for i in held}
    assert sum(number + 1 in numbers for number in numbers) < 60


@given(st.sets(st.integers(0, 59), min_size=1, max_size=10), st.integers(0, 99))
def test_reviewed_frames_and_their_groups_are_never_held_out(reviewed, seed):
    images = [image(n, "ab"[n // 30], f"g{n // 3}", n in reviewed) for n in range(60)]
    kept, held = split(images, 0.5, seed)
    assert held
    assert len(kept) + len(held) == 60
    assert {i.group for i in held}.isdisjoint(f"g{n // 3}" for n in reviewed)


def test_reviewed_frames_alone_are_refused():
    with pytest.raises(OodEdgeError, match="Give the original data too"):
        split([image(n, "a", f"g{n}", reviewed=True) for n in range(20)], 0.2, seed=0)


def at_sites(count, visits=6):
    """Two frames a visit."""
    images = [image(n, "ab"[n // 2 % 2], f"g{n // 2}") for n in range(2 * visits * count)]
    return [replace(one, site=f"site {n // (2 * visits)}") for n, one in enumerate(images)]


@pytest.mark.parametrize(("sites", "held_sites"), [(20, 7), (35, 10), (40, 20), (120, 30)])
def test_build_holds_out_whole_sites_and_enough_to_count_if_it_can(sites, held_sites):
    kept, held = _set_calibration_aside(at_sites(sites), "data", 0, CalibrationOptions())
    assert not {one.site for one in kept} & {one.site for one in held}
    assert len({one.site for one in held}) == held_sites


def test_few_sites_are_split_by_group():
    kept, held = _set_calibration_aside(at_sites(19), "data", 0, CalibrationOptions())
    assert {one.site for one in kept} & {one.site for one in held}


@given(st.integers(0, 99))
def test_a_site_with_reviewed_frames_or_a_shared_group_is_not_cut(seed):
    images = at_sites(8)
    images[0] = replace(images[0], sample=replace(images[0].sample, reviewed=True))
    images[20] = replace(images[20], group=images[40].group)
    kept, held = split(images, 0.4, seed, min_sites=1)
    assert held
    assert "site 0" not in {one.site for one in held}
    assert not {one.group for one in kept} & {one.group for one in held}


@pytest.mark.parametrize(
    ("defects", "options", "held_groups", "can_promise"),
    [
        (200, {}, (150, 150), True),
        (50, {}, (150, 225), True),
        (50, {"max_miss": 1}, (113, 113), False),
        (30, {}, (108, 108), False),
    ],
)
def test_build_holds_out_more_if_that_gives_enough_defects(
    defects, options, held_groups, can_promise
):
    images = [image(n, "good" if n < 400 else "dent", f"g{n}") for n in range(400 + defects)]
    _, held = _set_calibration_aside(images, "data", 0, CalibrationOptions(**options))
    assert held_groups[0] <= len(held) <= held_groups[1]
    assert (sum(one.sample.label == "dent" for one in held) >= 19) == can_promise
