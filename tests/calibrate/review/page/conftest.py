"""The page, driven in headless Chromium."""

import shutil

import pytest

from tests.calibrate.review.page.tab import Tab


@pytest.fixture(scope="package")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def laptop(browser):
    """One tab for most tests, since a new one takes longer than they do."""
    return browser.new_page(viewport={"width": 1366, "height": 768})


@pytest.fixture
def open_page(browser, laptop, serve, card):
    """Opens the card's page. With options for Playwright, it does so in a window of its own."""
    tabs, address = [], []

    def open_page(**options):
        address[:] = address or [serve(card.results)]
        tabs.append(Tab(browser.new_page(**options) if options else laptop, address[0]))
        return tabs[-1]

    yield open_page
    for tab in tabs:
        tab.leave()
        if tab.page is not laptop:
            tab.page.close()
    for origin in address:  # A later test may get the same port, and must not get its class keys.
        session = laptop.context.new_cdp_session(laptop)
        session.send(
            "Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "local_storage"}
        )
        session.detach()
    assert [fault for tab in tabs for fault in tab.faults] == []
