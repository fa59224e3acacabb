"""Every link and picture in the manual leads somewhere."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_in(page):
    spans = [span for token in tokens_of(page) for span in token.children or ()]
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans]
    return [urlsplit(target) for target in targets if target]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    titles = [
        tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_local_links_lead_somewhere(page):
    for link in links_in(page):
        if link.scheme:
            continue
        target = page.parent / link.path if link.path else page
        assert target.exists(), f"There is no {link.path}"
        if link.fragment:
            assert link.fragment in anchors_in(target), f"There is no {link.geturl()}"
