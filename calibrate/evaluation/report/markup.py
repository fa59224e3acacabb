"""Building the page as a tree, so that every string stays text whatever it holds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from ood_edge.calibrate.evaluation.figure_text import percent, points, span
from ood_edge.calibrate.evaluation.metrics import Interval

Content: TypeAlias = Element | str | Iterable["Content"] | None

ROWS_SHOWN = 12
MAX_ROWS = 500


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """`name` may end in CSS classes, as in `p.note`. In attributes, `_` stands for `-`."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), text)
    _fill(element, content)
    return element


def _fill(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + content
    elif isinstance(content, str):
        element.text = (element.text or "") + content
    elif content is not None:
        for part in content:
            _fill(element, part)


def section(anchor: str, title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), content, id=anchor)


def label(text: str) -> Element:
    """A name from the user's data. It cannot turn the text around it right to left."""
    return tag("bdi", text)


def table(head: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Element:
    """The first cell of a row is its heading."""
    body = (
        tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in others))
        for first, *others in rows
    )
    heading = tag("thead", tag("tr", (tag("th", cell, scope="col") for cell in head)))
    return tag("div.scroll", tag("table", heading, tag("tbody", body)))


def long_table(head: Sequence[Content], rows: Sequence[Sequence[Content]]) -> Content:
    """The first rows, with the others folded away."""
    if len(rows) <= ROWS_SHOWN + 3:
        return table(head, rows)
    cut = f"{len(rows) - MAX_ROWS:,} more are in the output of --json."
    return [
        table(head, rows[:ROWS_SHOWN]),
        tag(
            "details",
            tag("summary", f"The other {len(rows) - ROWS_SHOWN:,}"),
            table(head, rows[ROWS_SHOWN:MAX_ROWS]),
            tag("p.note", cut) if len(rows) > MAX_ROWS else None,
        ),
    ]


def glossary(terms: Mapping[str, str]) -> Element:
    return tag("dl", ([tag("dt", term), tag("dd", text)] for term, text in terms.items()))


def estimate(value: float | None, interval: Interval | None, *, unit: bool = True) -> Content:
    """A figure, with its likely range under it."""
    shown = percent(value) if unit else points(value)
    return [shown, tag("small", span(interval)) if interval else None]
