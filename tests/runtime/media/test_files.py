import os
from collections import Counter

import pytest

from ood_edge.runtime.media.files import describe_skipped, find_images


@pytest.mark.parametrize(
    "links", [{"loop": "loop"}, {"loop.jpg": "loop.jpg"}, {"x": "y", "y": "x"}, {"x": "a.jpg/b"}]
)
def test_a_link_that_leads_nowhere_skips_only_itself(tmp_path, links):
    (tmp_path / "z").mkdir()
    photos = [tmp_path / "a.jpg", tmp_path / "z" / "b.jpg"]
    for photo in photos:
        photo.touch()
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    skipped = Counter()
    found = [(file.path, file.problem) for file in find_images([tmp_path], skipped)]
    assert found == [(str(photo), None) for photo in photos]
    assert skipped == {"broken link": len(links)}


def test_an_entry_that_cannot_be_examined_is_reported_beside_its_neighbours(tmp_path):
    (tmp_path / "card").symlink_to("n" * 300)
    (tmp_path / "photo.jpg").touch()
    found = {os.path.basename(file.path): file.problem for file in find_images([tmp_path])}
    assert found == {"card": "cannot examine it: File name too long", "photo.jpg": None}


def test_skipped_pictures_are_told_apart_from_other_files(tmp_path):
    for name in ("a.HEIC", "notes.txt"):
        (tmp_path / name).touch()
    skipped = Counter()
    assert not list(find_images([tmp_path], skipped))
    assert "Pictures in .heic cannot be read; convert them" in describe_skipped(skipped)
