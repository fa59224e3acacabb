"""Filters, audits, exports and the help."""

import csv
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def test_an_accepted_visit_is_found_and_corrected_by_itself(card, open_page):
    for name, label, camera, day in (
        ("a", "deer", "north", 1),
        ("b", "deer", "north", 2),
        ("c", "deer", "north", 3),
        ("d", "deer", "south", 2),
        ("e", "boar", "north", 2),
    ):
        card.add_visit(name, [label] * 2, accepted=(0, 1), camera=camera, day=day)
    tab = open_page()
    tab.click("See what was accepted")
    tab.choose("species", "deer")
    tab.choose("camera", "north")
    tab("[name=first_day]").fill("2026-05-02")
    expect(tab("#matching")).to_have_text("2 visits")
    tab.press("Escape", "1")
    assert card.saved() == {"b0": "boar", "b1": "boar"}
    tab.press("?")
    assert "Add a second species" in tab.text("dialog")


def test_an_audit_hides_the_models_answers_and_then_shows_its_error(card, open_page):
    card.add_visit("a", ["deer", "boar", "empty"], accepted=(0, 1, 2), camera="north")
    tab = open_page()
    tab.click("Audit")
    expect(tab("[name=events]")).to_have_value("1")
    tab.click("Start the audit")
    expect(tab(".tile")).to_have_count(3)
    tab.wait()
    assert not any(word in tab.text("main") for word in ("deer", "boar", "none found", "accepted"))
    assert tab(".find").count() == 0
    tab.click("Play")
    tab.page.wait_for_function("() => source.textContent.endsWith(':01 · north')", polling="raf")
    tab.press("p")
    tab(".tick").last.click()
    tab.press("2", "e")
    assert card.saved() == {"a0": "deer", "a1": "deer", "a2": "empty"}
    tab.click("See the audit")
    expect(tab("dialog tbody")).to_contain_text("33.3%")
    assert "1 of 3 frames" in tab.text("dialog tbody")


def test_exports_are_new_files_beside_the_results(card, open_page):
    card.add_visit("a", ["deer", "deer"], camera="north")
    card.add_visit("gone", ["deer"], camera="north", day=2)
    tab = open_page()
    tab.click("Export", "Training data")
    assert "has no labels" in tab.text("dialog .problem")
    tab.click("Close")
    tab.press("+", "1")
    (card.folder / "gone0").unlink()
    tab.click("Export", "Training data", "Training data")
    assert "reviewed-2.csv" in tab.text(".written")
    assert "no picture" in tab.text("dialog")
    tab.click("Table of frames", "camtrapR record table", "Table of visits")
    with card.results.with_name("results-events.csv").open(encoding="utf-8-sig") as file:
        visits = [(line["label"], line["count"]) for line in csv.DictReader(file)]
    assert visits == [("deer", "2"), ("deer", "1")]
    assert len(list(card.results.parent.glob("*.csv"))) == 5


def test_another_site_in_the_same_browser_gets_nothing(card, open_page):
    row = card.add("a.jpg")
    handler = partial(SimpleHTTPRequestHandler, directory=card.folder)
    attempts = """async ([address, id]) => {
        const post = {method: "POST", body: JSON.stringify({answers: {[id]: {label: "fox"}}})};
        await fetch(`${address}/api/labels`, {...post, mode: "no-cors"}).catch(() => {});
        const image = Object.assign(new Image(), {src: `${address}/api/picture?id=${id}`});
        const tries = await Promise.allSettled([
            fetch("a.jpg"),
            fetch(`${address}/api/labels`, {...post, headers: {"X-Review": "1"}}),
            fetch(`${address}/api/group`, {method: "POST", body: "{}"}),
            image.decode(),
        ]);
        return tries.map((one) => one.status);
    }"""
    tab = open_page()
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        tab.page.goto(f"http://127.0.0.1:{site.server_port}")
        outcomes = tab.page.evaluate(attempts, [tab.address, row.id])
        tab.page.goto("about:blank")
        site.shutdown()
    assert (outcomes, card.saved()) == (["fulfilled", *["rejected"] * 3], {})
