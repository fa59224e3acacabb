import hashlib
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_edge.calibrate.data import near_copies
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.data.splits import count_groups, split
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing, decode
from tests.support import draw, encode, exif


def save(folder, files, groups=None):
    for number, data in enumerate(files):
        (folder / f"{number:04}.img").write_bytes(data)
    groups = groups or [None] * len(files)
    return [Sample(str(folder / f"{n:04}.img"), "a", group) for n, group in enumerate(groups)]


def numbered(groups):
    """Each group as the place of its first member."""
    groups = list(groups)
    return [groups.index(group) for group in groups]


def groups_of(samples):
    return numbered(image.group for image in scan(samples))


def pictures(count):
    random = np.random.default_rng(0)
    return [draw("red", random) for _ in range(count)]


def texture(random):
    return random.integers(60, 190, (56, 56)).repeat(2, axis=0).repeat(2, axis=1)


def shot(scene, random):
    """The scene with something in it, at its own exposure and with its own noise."""
    pixels = scene * random.uniform(0.9, 1.1) + random.normal(0, 2, scene.shape)
    left, top = random.integers(0, 88, 2)
    pixels[top : top + 24, left : left + 24] = texture(random)[:24, :24]
    return pixels.clip(0, 255).astype(np.uint8)


def timed(picture, seconds, camera="A"):
    taken = datetime(2024, 5, 1, 8) + timedelta(seconds=seconds)
    return encode(picture, "JPEG", exif=exif(taken=f"{taken:%Y:%m:%d %H:%M:%S}", camera=camera))


def test_events_come_from_capture_times_within_one_camera(tmp_path):
    shots = [(0, "A"), (50, "A"), (100, "A"), (300, "A"), (1, "B")]
    *first, last = pictures(6)
    files = [timed(picture, *when) for picture, when in zip(first, shots, strict=True)]
    assert groups_of(save(tmp_path, [*files, encode(last)])) == [0, 0, 0, 3, 4, 5]


def test_a_line_that_never_rests_has_the_events_that_run_gives_it(tmp_path):
    files = [timed(picture, 30 * number) for number, picture in enumerate(pictures(240))]
    assert count_groups(scan(save(tmp_path, files))) == 22


def test_a_group_typed_two_ways_is_one_group(tmp_path):
    typed = ["North/b 1", "north/B  1", "north/b 2"]
    assert groups_of(save(tmp_path, [encode(p) for p in pictures(3)], typed)) == [0, 0, 2]


@pytest.mark.parametrize("groups", [None, [f"part {number}" for number in range(19)]])
def test_copies_of_one_file_are_one_group(tmp_path, groups):
    assert count_groups(scan(save(tmp_path, [encode(pictures(1)[0])] * 19, groups))) == 1


def test_a_copy_with_other_metadata_joins_the_groups_that_hold_it(tmp_path):
    first, second, third, fourth = pictures(4)
    files = [timed(first, 0), timed(second, 5), timed(second, 9000), timed(third, 9005)]
    files += [timed(third, 0), timed(fourth, 0)]
    groups = [None, None, None, None, "b", "c"]
    assert groups_of(save(tmp_path, files, groups)) == [0, 0, 0, 0, 0, 5]


@settings(max_examples=5)
@given(st.integers(0, 10_000))
def test_bursts_are_found_by_their_content_under_any_names(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    scenes = [texture(random) for _ in range(20)]
    bursts = random.permutation(np.repeat(np.arange(20), random.integers(1, 8, 20))).tolist()
    files = [encode(shot(scenes[burst], random), "JPEG") for burst in bursts]
    assert groups_of(save(tmp_path_factory.mktemp("bursts"), files)) == numbered(bursts)


def test_noisy_frames_of_smooth_scenes_are_found_too(tmp_path):
    random = np.random.default_rng(1)
    frames = [p + random.normal(0, 4, p.shape) for p in pictures(30) for _ in range(3)]
    files = [encode(frame.clip(0, 255).astype(np.uint8)) for frame in frames]
    assert groups_of(save(tmp_path, files)) == [number // 3 * 3 for number in range(90)]


def test_one_burst_alone_is_one_group_unless_the_labels_say_otherwise(tmp_path):
    random = np.random.default_rng(0)
    scene = texture(random)
    files = [encode(shot(scene, random)) for _ in range(19)]
    assert count_groups(scan(save(tmp_path, files))) == 1
    assert count_groups(scan(save(tmp_path, files, [str(n) for n in range(19)]))) == 19


def test_parts_in_one_fixture_stay_apart_but_one_saved_again_does_not(tmp_path):
    random = np.random.default_rng(0)
    fixture = texture(random)
    parts = [shot(fixture, random) for _ in range(100)]
    groups = groups_of(save(tmp_path, [*map(encode, parts), encode(parts[7], "JPEG", quality=90)]))
    assert len(set(groups)) >= 80
    assert groups[-1] == groups[7]


def test_among_thousands_of_images_copies_are_found_and_nothing_else():
    random = np.random.default_rng(0)
    scenes = random.integers(60, 190, (1500, 56, 56), np.uint8)
    sketches = [
        near_copies.sketch_of(scene + random.integers(0, 4, scene.shape, np.uint8))
        for scene in scenes
        for _ in range(2)
    ]
    pairs = {tuple(sorted(pair)) for pair in near_copies.find_near_copies(sketches)}
    assert all(first // 2 == second // 2 for first, second in pairs)
    assert len(pairs) >= 1485


def test_roboflows_versions_of_a_picture_are_one_group(tmp_path):
    first, second = pictures(2)
    versions = [("a", first), ("a", np.flipud(first)), ("b", second)]
    samples = []
    for number, (original, pixels) in enumerate(versions):
        file = tmp_path / f"{original}_png.rf.{number:032x}.jpg"
        file.write_bytes(encode(pixels, "JPEG"))
        samples.append(Sample(str(file), "a"))
    assert groups_of(samples) == [0, 0, 2]


def test_dim_ten_bit_images_are_all_different(tmp_path):
    files = [encode(picture[..., 1].astype(np.uint16)) for picture in pictures(60)]
    images = scan(save(tmp_path, files))
    assert len({image.hashes[1] for image in images}) == count_groups(images) == 60
    assert len(split(images, 0.25, seed=0)[1]) == 15


def test_a_bundle_that_hashed_the_top_byte_knows_its_own_images_and_no_others(tmp_path):
    def short_hash(data):
        return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")

    greys = [picture[..., 1].astype(np.uint16) for picture in pictures(4)]
    bright, dim, other_bright, other_dim = greys[0] * 16, greys[1], greys[2] * 16, greys[3]
    trained = [encode(bright), encode(dim)]
    seen = {short_hash(data) for data in trained}
    seen |= {short_hash(decode(data, Preprocessing(224)).pixels.tobytes()) for data in trained}
    files = [*trained, encode(bright, "TIFF"), encode(other_bright), encode(other_dim)]
    known = [image.is_among(seen) for image in scan(save(tmp_path, files))]
    assert known == [True, True, True, False, False]


def test_unreadable_labelled_images_are_all_named(tmp_path):
    with pytest.raises(OodEdgeError, match=r"(?s)0\.img: the file is empty.*1\.img: not an image"):
        scan(save(tmp_path, [b"", b"text"]))


@pytest.mark.real_data
def test_real_bursts_are_found_and_real_parts_stay_apart(real_data):
    bursts = read_samples(real_data / "camera-trap/train.csv")
    found = count_groups(scan([Sample(sample.path, "a") for sample in bursts]))
    assert found == pytest.approx(len({sample.group for sample in bursts}), rel=0.2)
    parts = scan(read_samples(real_data / "mvtec/transistor/train"))
    assert count_groups(parts) > 0.85 * len(parts)
