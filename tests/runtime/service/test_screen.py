"""The operator's screen: what it says, and the page itself in headless Chromium."""

import base64
import shutil
from datetime import datetime, time

import pytest

from ood_edge.runtime.service.screen import board
from ood_edge.runtime.service.screen.shift import shift_start
from tests.runtime.service.clients import TOKEN, ask
from tests.runtime.service.lines import DEFECT, GOOD, STRANGE, Line

PATIENCE_MS = 60_000


@pytest.fixture(autouse=True)
def lasting_ok(monkeypatch):
    monkeypatch.setattr(board, "OK_LASTS_S", 600)


def test_ok_is_shown_only_while_it_is_the_latest_news(bundle, tmp_path, monkeypatch):
    with Line(bundle, tmp_path) as line:

        def state_after(image, query=""):
            line.score(image, query)
            return line.screen()["state"]

        assert line.screen()["state"] == "waiting"
        states = [state_after(image) for image in (GOOD, DEFECT, GOOD, b"", GOOD)]
        assert states == ["ok", "ng", "ok", "ng", "ok"]
        assert state_after(GOOD, "refused=1") == "waiting"
        monkeypatch.setattr(board, "OK_LASTS_S", 0)
        assert state_after(GOOD) == "waiting"
        monkeypatch.setattr(board, "CHECKING_AFTER_S", 0)
        line.engine.open(line.engine.part_types[0], "in hand")
        assert line.screen()["state"] == "checking"
    with Line(bundle, tmp_path) as line:
        screen = line.screen()
    assert (screen["state"], screen["last"]) == ("waiting", None)
    assert screen["counts"] == {"pass": 4, "reject": 1, "review": 0, "error": 2}


@pytest.mark.parametrize(
    ("now", "start"), [("02 05:59", "01 22:00"), ("02 06:00", "02 06:00"), ("02 23:10", "02 22:00")]
)
def test_a_shift_runs_over_midnight(now, start):
    now, start = (datetime.fromisoformat(f"2026-05-{text}") for text in (now, start))
    assert shift_start([time(14), time(6), time(22)], now) == start


def test_the_screen_is_as_protected_as_scoring(bundle, tmp_path):
    def password(text):
        return "Basic " + base64.b64encode(f"anyone:{text}".encode()).decode()

    with Line(bundle, tmp_path) as line:
        paths = ["/", "/screen/state", "/screen/screen.js"]
        paths.append(f"/screen/pictures/{line.score(DEFECT)[1]['id']}")
        for header in ({"Host": "rebound.example"}, {"Origin": "https://page.example"}):
            assert {ask(line.port, path, **header)[0] for path in paths} == {403}
        assert ask(line.port, "/screen/board.py")[0] == 404
    with Line(bundle, tmp_path, token=TOKEN) as line:
        for wrong in ("", "Basic", "Basic é", f"Basic {TOKEN}", password(TOKEN[:-1])):
            assert {ask(line.port, path, Authorization=wrong)[0] for path in paths} == {401}
        for right in (password(TOKEN), f"Bearer {TOKEN}"):
            assert ask(line.port, "/", Authorization=right)[0] == 200
        # A browser that is logged in would send the password for any page that asked it to.
        assert ask(line.port, "/score", GOOD, Authorization=password(TOKEN))[0] == 401


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        login = {"username": "operator", "password": TOKEN}
        tab = browser.new_page(http_credentials=login, viewport={"width": 800, "height": 480})
        tab.set_default_timeout(PATIENCE_MS)
        yield tab
        browser.close()


# The word that is really on top, at the middle of the sign.
_SIGN_SAYS = """word => {
    const sign = document.getElementById("sign"), style = getComputedStyle(sign);
    const top = style.display !== "none" && style.opacity === "1" ? sign : silence;
    return top.querySelector("h1").textContent === word;
}"""


@pytest.mark.slow
def test_the_page_shows_each_part_and_never_a_stale_ok(bundle, tmp_path, page):
    def says(word):
        page.wait_for_function(_SIGN_SAYS, arg=word, polling=50)

    def score(image, part_id):
        ask(line.port, f"/score?part_id={part_id}", image, Authorization=f"Bearer {TOKEN}")

    problems, addresses = [], set()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: addresses.add(request.url.split("/")[2]))
    with Line(bundle, tmp_path, token=TOKEN) as line:
        page.goto(f"http://127.0.0.1:{line.port}/")
        says("WAITING")
        score(DEFECT, "<img+src=x>")
        score(STRANGE, "B")
        says("NG")
        page.wait_for_function("() => document.querySelector('#last img').naturalWidth > 0")
        assert page.locator("#rejects b").all_text_contents() == ["B", "<img src=x>"]
        assert page.text_content("#detail").startswith("Unlike the known parts")
        score(GOOD, "C")
        says("OK")
        assert page.locator("dd").all_text_contents() == ["3", "1", "2", "33.3%"]
        assert page.evaluate("parseInt(getComputedStyle(word).fontSize)") > 480 / 4
        assert page.evaluate("document.documentElement.scrollHeight") <= 480

        page.route("**/state", lambda route: None)  # The network swallows each question.
        says("NO SIGNAL")
        page.unroute("**/state")
        says("OK")
        page.evaluate("refresh = () => new Promise(() => {}); showSilence = () => {}")
        says("NO SIGNAL")  # Even though the script has stopped.
        page.reload()
        says("OK")
    says("NO SIGNAL")
    assert (problems, addresses) == ([], {f"127.0.0.1:{line.port}"})
