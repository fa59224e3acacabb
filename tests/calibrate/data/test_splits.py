import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.calibrate.data.splits import split
from ood_edge.runtime import OodEdgeError
from tests.support import draw, encode, exif


def image(number, label, group=None, content=None):
    path = f"{label}/IMG_{number}.jpg"
    content = number if content is None else content
    return ScannedImage(
        Sample(path, label), group or path, group is not None, (content, content), None, (8, 8)
    )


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


def test_without_groups_neighbouring_names_stay_together_across_classes():
    _, held = split([image(n, "ab"[n % 2]) for n in range(1000)], 0.25, seed=0)
    is_held = np.isin(np.arange(1000), [i.hashes[0] for i in held])
    assert is_held.sum() == 250
    assert np.sum(np.diff(is_held) != 0) <= 20


def test_a_copy_of_a_kept_image_is_not_held_out():
    kept, held = split([image(n, "a", f"g{n}", content=n % 150) for n in range(200)], 0.3, seed=0)
    assert len(held) > 20
    assert not {i.hashes for i in kept} & {i.hashes for i in held}


def test_events_come_from_exif_times_within_one_camera(tmp_path):
    shots = [
        ("A", "08:00:00"),
        ("A", "08:00:50"),
        ("A", "08:01:40"),
        ("A", "08:05:00"),
        ("B", "08:00:01"),
        ("B", None),
    ]
    samples = []
    for number, (camera, time) in enumerate(shots):
        tags = exif(taken=time and f"2024:05:01 {time}", camera=camera)
        (tmp_path / f"{number}.jpg").write_bytes(
            encode(draw("red", np.random.default_rng(number)), "JPEG", exif=tags)
        )
        samples.append(Sample(str(tmp_path / f"{number}.jpg"), "ab"[number % 2]))
    groups = [scanned.group for scanned in scan(samples)]
    assert [groups.index(group) for group in groups] == [0, 0, 0, 3, 4, 5]


def test_a_group_typed_two_ways_is_one_group(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(draw("red", np.random.default_rng(0))))
    typed = ["North/b 1", "north/B  1", "north/b 2"]
    first, second, third = scan([Sample(str(tmp_path / "a.png"), "x", group) for group in typed])
    assert first.group == second.group != third.group


def test_unreadable_labelled_images_are_all_named(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "b.jpg").write_text("text")
    with pytest.raises(OodEdgeError, match=r"(?s)a\.jpg: the file is empty.*b\.jpg: not an image"):
        scan([Sample(str(file), "x") for file in sorted(tmp_path.iterdir())])
