"""Zooming, playing, the tints, and the layout."""

import numpy as np
import pytest

from ood_edge.runtime import Guess
from ood_edge.runtime.media.identity import FileFacts
from ood_edge.runtime.media.video import video_hash
from ood_edge.runtime.results.appearance import Appearance
from ood_edge.runtime.results.row import Flaw
from tests.live import scenes, write_video
from tests.support import encode

expect = pytest.importorskip("playwright.sync_api").expect

TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
# Each line of text that is outside the window, or outside something that would hide it.
CUT_OFF = """() => {
    const cut = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode, range = new Range();
        range.selectNode(text);
        for (const line of text.data.trim() ? range.getClientRects() : []) {
            const frames = [new DOMRect(0, 0, innerWidth, innerHeight)];
            for (let above = text.parentElement; above; above = above.parentElement) {
                if (getComputedStyle(above).overflow !== "visible" || above.matches("button"))
                    frames.push(above.getBoundingClientRect());
            }
            const isOutside = (frame) => line.left < frame.left - 2 || line.top < frame.top - 2
                || line.right > frame.right + 2 || line.bottom > frame.bottom + 2;
            if (frames.some(isOutside)) cut.push(text.data);
        }
    }
    return cut;
}"""


def touch(tab, *moments):
    """Each moment has a point for each finger."""
    device = tab.page.context.new_cdp_session(tab.page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, points in zip(kinds, [*moments, []], strict=True):
        fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
        if kind == "touchEnd":  # Fingers that leave at speed are a fling, which a tap only stops.
            tab.page.wait_for_timeout(250)
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


def test_a_large_photo_zooms_at_the_pointer_to_its_own_pixels_and_beyond(card, open_page):
    pixels = np.zeros((3648, 5472), np.uint8)
    pixels[900:910, 4000:4010] = 255
    card.add("a.bmp", content=encode(pixels, "BMP"), width=5472, height=3648, looks=None)
    tab = open_page()
    spot = tuple(map(round, tab.point(4005, 905, 5472)))
    tab.page.mouse.move(*spot)
    tab.page.mouse.wheel(0, -1200)
    expect(tab("#scale")).not_to_have_text("12%")
    assert tab("#canvas").bounding_box()["width"] > 2 * 5472
    assert (
        tab("#picture").evaluate("async (image) => (await image.decode(), image.naturalWidth)")
        == 5472
    )
    assert tab.point(4005, 905, 5472) == pytest.approx(spot, abs=15)

    before = tab.point(4005, 905, 5472)
    tab.page.mouse.down()
    tab.page.mouse.move(spot[0] - 100, spot[1] + 50)
    tab.page.mouse.up()
    x, y = tab.point(4005, 905, 5472)
    assert (x, y) == pytest.approx((before[0] - 100, before[1] + 50), abs=1)
    stage = tab("#stage").bounding_box()
    assert tab.look("#stage").getpixel((x - stage["x"], y - stage["y"])) > 200


def test_everything_works_by_touch(card, open_page):
    card.add_visit("a", ["deer", "deer"], score=9)
    card.add_visit("b", ["deer"], score=8)
    card.add_visit("c", ["deer"], look=1)
    tab = open_page(**TABLET)

    def tap(*texts):
        tab.click(*texts, how="tap")

    tap("Whole frame")
    width, (x, y) = tab("#canvas").bounding_box()["width"], tab.point(100, 50)
    touch(tab, [(x - 40, y), (x + 40, y)], [(x - 60, y), (x + 60, y)], [(x - 80, y), (x + 80, y)])
    expect(tab("#zoom")).to_contain_text("Whole frame")
    assert tab("#canvas").bounding_box()["width"] == pytest.approx(2 * width, rel=0.02)

    tap("Other class…")
    tab.page.keyboard.insert_text("mistake")
    tap("Cancel", "One more")
    tab(".tick").nth(1).tap()
    tap("Other class…")
    tab.page.keyboard.insert_text("elk")
    tap("New class “elk”", "Cannot tell")
    assert (card.saved(), card.labels()["a0"].count) == ({"a0": "elk", "a1": "elk", "b0": None}, 2)

    tap("Previous group")  # It is finished.
    tap("Next frame", "Frame before", "This frame only", "Empty", "Undo")
    assert card.saved()["a1"] == "elk"
    tap("This frame only", "deer", "Next group")
    assert card.saved() == {"a0": "deer", "a1": "deer", "b0": None}
    assert "c0" in tab.text("#source")


@pytest.mark.parametrize("window", [{}, TABLET], ids=["1366x768", "820x1180"])
def test_no_text_is_cut_off(card, open_page, window):
    names = [f"north_american_porcupine_{number}" for number in range(12)]
    for number in range(24):
        guesses = tuple(Guess(names[(number + rank) % 12], 0.3) for rank in range(3))
        card.add(
            f"{'a_long_file_name_' * 5}{number}.jpg",
            label=guesses[0].label,
            top_labels=guesses,
            reasons=("unfamiliar", "low_confidence", "damaged"),
            event=str(number % 20),
            camera=f"{card.folder} HC600 H600HG06178201",
            captured_at="2026-05-01T06:00:00",
        )
    tab = open_page(**window)
    assert (tab(".tile").count(), tab.page.evaluate(CUT_OFF)) == (20, [])


def test_a_small_window_gives_its_room_to_the_photo(card, open_page):
    card.add_visit("a", ["deer", "deer"])
    stage = open_page(viewport={"width": 1024, "height": 700})("#stage").bounding_box()
    assert stage["width"] > 450
    assert stage["height"] > 330


def test_a_visit_shows_its_animal_large_and_plays(card, open_page):
    card.add_visit("a", ["empty", "deer", "empty"])
    tab = open_page()
    assert "a1" in tab.text("#source")
    find, stage = tab("#canvas .find").bounding_box(), tab("#stage").bounding_box()
    assert find["height"] > 0.6 * stage["height"]
    size = tab(".tile img").evaluate(
        "async (i) => (await i.decode(), [i.naturalWidth, i.naturalHeight])"
    )
    assert size == pytest.approx([52, 52], abs=1)
    tab.press("p")
    tab.page.wait_for_function("() => source.textContent.includes('a0')", polling=50)
    assert tab("#canvas").bounding_box()["width"] == pytest.approx(stage["width"], abs=1)


def test_a_video_is_one_visit_whose_frames_play_in_its_tile(card, open_page):
    clip = str(write_video(card.folder / "clip.avi", scenes(("red", 5), ("blue", 5))))
    for frame in (0, 9):
        file = FileFacts(clip, video_hash(clip))
        card.add(f"{frame}", id=f"{frame}", source=clip, file=file, frame=frame, looks=None)
    card.add("still", looks=None, score=1)
    tab = open_page()
    assert tab.text(".tile.current .note") == "2 frames"
    tab.press("Shift+P")
    shows_blue = """() => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(document.querySelector(".tile img"), 0, 0, 1, 1);
        const [red, , blue] = pen.getImageData(0, 0, 1, 1).data;
        return blue > red;
    }"""
    tab.page.wait_for_function(shows_blue, polling=50)
    tab.press("o", "1")
    assert card.saved() == {"0": "cat", "9": "cat"}


@pytest.mark.parametrize("fields", [{}, {"detections": ()}])
def test_a_flaw_map_lies_in_its_region_and_can_be_turned_off(card, open_page, fields):
    flaw_map = np.full((10, 40), -2.0)
    flaw_map[:5, 20:] = 16
    looks = Appearance.of(np.ones(4), np.ones((2, 2)), flaw_map, (0.5, 0.2, 1, 1))
    card.add("a.jpg", looks=looks, flaws=(Flaw((150, 20, 200, 60), 16),), **fields)
    tab = open_page()

    def tinted():
        shot = tab.look("#canvas").resize((200, 100))
        return [
            shot.getpixel(xy) > 20 for xy in ((175, 40), (175, 10), (175, 80), (125, 40), (50, 40))
        ]

    assert tinted() == [True, False, False, False, False]
    assert tab("#canvas .flaw").bounding_box()["x"] == pytest.approx(tab.point(150, 0)[0], abs=2)
    tab.press("h")
    assert not any(tinted())
    assert tab(".flaw").count() == 0


def test_the_heatmap_shows_where_the_model_looked(card, open_page):
    card.add("a.jpg")
    heat = open_page().page.evaluate(
        "() => [...heat.getContext('2d').getImageData(0, 0, 2, 2).data]"
    )
    assert heat[3::4] == [0, 0, 0, 128]
