import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import count_groups, split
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
