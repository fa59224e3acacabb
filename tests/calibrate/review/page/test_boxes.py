"""A detector's frames."""

import numpy as np
import pytest

from ood_edge.runtime import Detection
from tests.support import STORED, encode, exif

SURE = Detection((10, 10, 50, 50), "dent", 0.9, 0.1, 0.5, "accept")
ODD = Detection((120, 20, 180, 80), "dent", 0.6, 3.0, 0.01, "review")


def near(*corners):
    return pytest.approx(corners, abs=0.5)


def add_frames(card, *boxes):
    for number, own in enumerate(boxes):
        card.add("abcd"[number], score=9 - number, detections=own)


def tags(tab):
    return tab("#canvas .tag").all_inner_texts()


def test_boxes_are_renamed_deleted_and_drawn_on_the_upright_picture(card, open_page):
    twin = Detection((124, 20, 180, 78), "dent", 0.5, 3.0, 0.01, "review")
    upright = np.zeros((100, 200, 3), np.uint8)
    upright[:50, :100] = 255
    turned = encode(np.ascontiguousarray(STORED[6](upright)), "JPEG", exif=exif(6))
    card.add("turned", score=10, detections=(SURE, ODD), content=turned)
    add_frames(card, (), (SURE, ODD), (ODD, twin))
    tab = open_page()
    assert tags(tab) == ["dent", "dent?"]
    shown = tab.look("#canvas").resize((8, 4))
    assert [shown.getpixel(xy) > 128 for xy in ((2, 0), (7, 0), (2, 3))] == [True, False, False]

    tab.drag((150, 50), (150, 50))
    tab.press("Delete", "u", "Escape", "s", "Delete")
    tab.drag((100, 90), (60, 60))
    tab.press("Enter")
    assert "A box has no name" in tab.text("#message")
    tab.name("crack")
    assert card.saved() == {}
    tab.press("Enter", "Enter")
    assert "press E if it is empty" in tab.text("#message")
    tab.press("e", "2")
    assert card.saved() == {
        "turned": [("dent", ODD.xyxy_px), ("crack", near(60, 60, 100, 90))],
        "a": [],
        "c": [("crack", ODD.xyxy_px)],
    }


def test_the_latest_action_is_undone_first(card, open_page):
    add_frames(card, (), ())
    tab = open_page()
    tab.drag((20, 20), (60, 60))
    tab(".tile .still").nth(1).click()
    tab.wait()
    tab.press("e")
    assert card.saved() == {"b": []}
    tab.press("u")
    assert (card.saved(), tab(".tile .box").count()) == ({}, 1)
    tab.press("u")
    assert tab(".box").count() == 0


def test_undoing_a_save_gives_back_the_drawings_and_the_group_as_they_were(card, open_page):
    add_frames(card, (), (SURE,), ())
    tab = open_page()
    tab.press("e", "u")
    assert (tab.ticks(), tab.text("#source")[-2:]) == ([True] * 3, "/a")
    tab.drag((20, 20), (60, 60))
    tab.press("1")
    for key, frames in (("Enter", "a"), ("e", "a"), ("Shift+E", "abc"), ("Shift+Enter", "ab")):
        tab.press(key)
        assert list(card.saved()) == list(frames)
        tab.press("u")
        assert (card.saved(), tags(tab), tab.ticks()) == ({}, ["dent"], [True] * 3)
    tab.press("Enter")
    assert card.saved() == {"a": [("dent", near(20, 20, 60, 60))]}


def test_a_box_is_resized_by_its_corner_and_moved_from_inside(card, open_page):
    add_frames(card, (SURE,))
    tab = open_page()
    tab.drag((50, 50), (80, 70))
    tab.drag((10, 70), (20, 60))
    tab.drag((40, 30), (50, 40))
    tab.press("Enter")
    assert card.saved() == {"a": [("dent", near(30, 20, 90, 70))]}


def test_a_box_is_made_with_the_keyboard_alone(card, open_page):
    add_frames(card, (SURE,))
    tab = open_page()
    tab.press("s", "Delete", "b", "ArrowLeft", "Shift+ArrowDown", "1", "Enter")
    ((label, (left, top, right, bottom)),) = card.saved()["a"]
    assert (label, left + right < 200, bottom - top > right - left) == ("dent", True, True)
