"""The page, driven in headless Chromium."""

import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from ood_edge.runtime import Detection, Guess
from ood_edge.runtime.results.appearance import Appearance
from ood_edge.runtime.results.row import Flaw
from tests.support import STORED, encode, exif

api = pytest.importorskip("playwright.sync_api")
expect = api.expect


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_page()
        browser.close()


@pytest.fixture
def page(tab, serve):
    problems = []
    tab.on("pageerror", note := lambda error: problems.append(error))
    yield tab
    tab.remove_listener("pageerror", note)
    tab.goto("about:blank")
    assert problems == []


def press(page, *keys):
    page.wait_for_function("() => document.body.ariaBusy === 'false'")
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_function("() => document.body.ariaBusy === 'false'")


def name_class(page, name):
    press(page, "n")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def drag(page, start, end):
    """In the pixels of a 200 by 100 original."""
    area = page.locator("#canvas").bounding_box()
    scale = area["width"] / 200
    page.mouse.move(area["x"] + start[0] * scale, area["y"] + start[1] * scale)
    page.mouse.down()
    page.mouse.move(area["x"] + end[0] * scale, area["y"] + end[1] * scale)
    page.mouse.up()


def test_one_key_labels_a_group_less_what_is_left_out(card, serve, page):
    card.add("mild.jpg", look=1, score=1.5, reasons=("low_confidence",))
    for name, score in (("a.jpg", 5), ("b.jpg", 4), ("c.jpg", 3)):
        card.add(name, score=score)
    address, asked = serve(card.results), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address)
    expect(page.locator("#facts")).to_contain_text("unlike what the model was trained on")
    expect(page.locator("#score")).to_have_text("5.00, threshold 1.00")
    expect(page.locator("#guesses li")).to_have_text(["cat70%", "dog20%"])
    heat = page.evaluate("() => [...heat.getContext('2d').getImageData(0, 0, 2, 2).data]")
    assert heat[3::4] == [0, 0, 0, 128]

    press(page, "ArrowRight", "Shift+X", "ArrowRight", "x")
    name_class(page, "pine marten")
    assert card.saved() == {"a.jpg": "pine marten", "c.jpg": "pine marten"}
    expect(page.locator("#source")).to_contain_text("b.jpg")
    press(page, "2")
    expect(page.locator("#why")).to_contain_text("torn between")
    press(page, "3")
    assert (card.saved()["b.jpg"], card.saved()["mild.jpg"]) == ("dog", "pine marten")
    expect(page.locator("#finished")).to_be_visible()

    press(page, "Shift+ArrowDown", "1")
    assert (card.saved()["a.jpg"], card.saved()["c.jpg"]) == ("cat", "cat")
    assert card.saved()["b.jpg"] == "dog"
    page.reload()
    press(page, "u", "Control+z", "u")
    assert card.saved() == {"a.jpg": "pine marten", "c.jpg": "pine marten"}
    press(page, "u")
    expect(page.locator("#progress")).to_have_text("0 of 4 frames done")
    expect(page.locator("#classes")).not_to_contain_text("marten")
    assert all(url.removeprefix("blob:").startswith(address) for url in asked)


def test_boxes_are_renamed_deleted_and_drawn_on_the_upright_picture(card, serve, page):
    sure = Detection((10, 10, 50, 50), "dent", 0.9, 0.1, 0.5, "accept")
    odd = Detection((120, 20, 180, 80), "dent", 0.6, 3.0, 0.01, "review")
    twin = Detection((124, 20, 180, 78), "dent", 0.5, 3.0, 0.01, "review")
    upright = np.zeros((100, 200, 3), np.uint8)
    upright[:50, :100] = 255
    turned = encode(np.ascontiguousarray(STORED[6](upright)), "JPEG", exif=exif(6))
    card.add("a.jpg", score=9, detections=(sure, odd), content=turned)
    for number, (name, boxes) in enumerate({"b": (), "c": (sure, odd), "d": (odd, twin)}.items()):
        card.add(f"{name}.jpg", score=8 - number, detections=boxes)
    page.goto(serve(card.results))
    press(page)
    expect(page.locator("#boxes .tag")).to_have_text(["dent", "dent?"])
    shown = Image.open(io.BytesIO(page.locator("#canvas").screenshot())).convert("L").resize((8, 4))
    assert [shown.getpixel(xy) > 128 for xy in ((2, 0), (7, 0), (2, 3))] == [True, False, False]

    drag(page, (150, 50), (150, 50))
    press(page, "Delete", "u", "s", "Delete")
    drag(page, (100, 90), (60, 60))
    press(page, "Enter")
    expect(page.locator("#message")).to_contain_text("A box has no name")
    name_class(page, "crack")
    assert card.saved() == {}
    press(page, "Enter", "Enter")
    expect(page.locator("#message")).to_contain_text("press E if it is empty")
    press(page, "e", "2")
    assert card.saved() == {
        "a.jpg": [("dent", odd.xyxy_px), ("crack", pytest.approx((60, 60, 100, 90), abs=0.5))],
        "b.jpg": [],
        "d.jpg": [("crack", odd.xyxy_px)],
    }


def test_bursts_are_left_out_whole_and_shift_takes_the_group(card, serve, page):
    box = Detection((10, 10, 50, 50), "dent", 0.9, 0.1, 0.5, "accept")
    card.add("a1.jpg", score=9, event="a", detections=(box,))
    card.add("a2.jpg", event="a", detections=())
    card.add("b1.jpg", event="b", detections=(box,))
    card.add("b2.jpg", event="b", detections=(box,))
    page.goto(serve(card.results))
    press(page, "b", "Shift+E")
    assert card.saved() == {"b1.jpg": [], "b2.jpg": []}
    press(page, "Shift+Enter")
    assert card.saved() == {"a1.jpg": [("dent", box.xyxy_px)], "b1.jpg": [], "b2.jpg": []}


def test_a_new_class_gets_a_key_even_when_all_are_taken(card, serve, page):
    for number in range(12):
        guesses = Guess(f"class {number:02}", 1.0), Guess("class 00", 0.0)
        card.add(f"{number}.jpg", label=guesses[0].label, top_labels=guesses)
    page.goto(serve(card.results))
    press(page, "o", "1", "o")
    name_class(page, "marten")
    press(page, "2")
    assert sorted(card.saved().values()) == ["class 00", *["marten"] * 11]


def test_names_stay_text_and_frames_with_no_picture_get_no_label(card, serve, page):
    markup = "<img src=x onerror=alert(1)><b>"
    card.add(f"{markup}\udcff.jpg", score=9, event=markup)
    card.add("gone.jpg", score=8)
    card.add("reused.jpg", score=7)
    (card.folder / "gone.jpg").rename(card.folder / "reused.jpg")
    page.goto(serve(card.results))
    expect(page.locator("#source")).to_contain_text(markup)
    name_class(page, markup)
    assert list(card.saved().values()) == [markup]
    expect(page.locator("#classes")).to_contain_text(markup)
    expect(page.locator("b, img[src=x]")).to_have_count(0)
    expect(page.locator("#placeholder")).to_contain_text("Mount the card")
    press(page, "ArrowRight", "1")
    expect(page.locator("#placeholder")).to_contain_text("has changed since it was scored")
    expect(page.locator("#message")).to_contain_text("takes no label")
    press(page, "Shift+C")
    assert list(card.saved().values()) == [markup, None, None]


def test_rows_that_run_appends_are_offered_and_a_failed_save_is_shown(card, serve, page):
    card.add("a.jpg")
    card.add("b.jpg", look=1)
    page.goto(serve(card.results))
    card.add("late.jpg", look=2, score=9)
    with card.results.open("ab") as file:
        file.write(b'{"schema": 1, "id": "half')
    press(page, "1")
    expect(page.locator("#stale")).to_be_visible()
    press(page, "r")
    expect(page.locator("#source")).to_contain_text("late.jpg")
    page.route("**/api/labels", lambda route: route.abort(), times=1)
    press(page, "1")
    expect(page.locator("#message")).to_contain_text("does not answer")
    expect(page.locator("#progress")).to_have_text("1 of 3 frames done")


def test_a_finished_page_takes_new_rows_by_itself(card, serve, tab):
    card.add("fine.jpg", status="accept")
    with tab.context.browser.new_context() as context:
        page = context.new_page()
        page.clock.install()
        page.goto(serve(card.results))
        expect(page.locator("#finished")).to_contain_text("accepted 1 frame")
        card.add("late.jpg")
        page.clock.fast_forward(6000)
        expect(page.locator("#source")).to_contain_text("late.jpg")


def test_another_site_in_the_same_browser_gets_nothing(card, serve, page):
    row = card.add("a.jpg")
    handler = partial(SimpleHTTPRequestHandler, directory=card.folder)
    attempts = """async ([address, id]) => {
        const post = {method: "POST", body: JSON.stringify({[id]: {label: "fox"}})};
        await fetch(`${address}/api/labels`, {...post, mode: "no-cors"}).catch(() => {});
        const image = Object.assign(new Image(), {src: `${address}/api/picture?id=${id}`});
        const tries = await Promise.allSettled([
            fetch("a.jpg"),
            fetch(`${address}/api/labels`, {...post, headers: {"X-Review": "1"}}),
            fetch(`${address}/api/group`),
            image.decode(),
        ]);
        return tries.map((one) => one.status);
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        outcomes = page.evaluate(attempts, [serve(card.results), row.id])
        page.goto("about:blank")
        site.shutdown()
    assert (outcomes, card.saved()) == (["fulfilled", *["rejected"] * 3], {})


@pytest.mark.parametrize("fields", [{}, {"detections": ()}])
def test_a_flaw_map_lies_in_its_region_and_can_be_turned_off(card, serve, page, fields):
    flaw_map = np.full((10, 40), -2.0)
    flaw_map[:5, 20:] = 16
    looks = Appearance.of(np.ones(4), np.ones((2, 2)), flaw_map, (0.5, 0.2, 1, 1))
    card.add("a.jpg", looks=looks, flaws=(Flaw((150, 20, 200, 60), 16),), **fields)
    page.goto(serve(card.results))
    press(page)

    def tinted():
        shot = Image.open(io.BytesIO(page.locator("#canvas").screenshot())).convert("L")
        places = (175, 40), (175, 10), (175, 80), (125, 40), (50, 40)
        return [shot.resize((200, 100)).getpixel(place) > 20 for place in places]

    assert tinted() == [True, False, False, False, False]
    flaw, frame = (page.locator(name).bounding_box() for name in ("#flaws .flaw", "#canvas"))
    assert (flaw["x"] - frame["x"]) / frame["width"] == pytest.approx(0.75, abs=0.01)
    press(page, "h")
    assert not any(tinted())
    expect(page.locator(".flaw")).to_have_count(0)


def test_a_stopped_part_is_not_shown_as_good(card, serve, page):
    card.add("a.jpg", label="good", top_labels=(Guess("good", 1.0),))
    page.goto(serve(card.results))
    expect(page.locator("#guesses")).to_have_text("None marked")
