"""The event figures as rows of a table, the same in the terminal and on the page."""

from typing import NamedTuple

from ood_edge.calibrate.evaluation.event_figures import EventReport
from ood_edge.calibrate.evaluation.figure_text import percent, points
from ood_edge.calibrate.evaluation.metrics import Interval


class EventRow(NamedTuple):
    title: str
    figure: str
    interval: Interval | None
    counts: str


def event_rows(events: EventReport) -> list[EventRow]:
    shares = {
        "Known species named right, by the best guess": events.named_right,
        "Accepted": events.accepted,
        "Wrong among the accepted": events.wrong_accepted,
    }
    if events.unknown:
        shares["Accepted, unknown events left out"] = events.accepted_known
        shares["Wrong among those"] = events.wrong_accepted_known
    if events.empty or (events.lost_as_empty and events.lost_as_empty.count):
        shares["With an animal, but accepted as empty"] = events.lost_as_empty
    rows = [
        EventRow(title, percent(part.value), part.interval, f"{part.count:,} of {part.among:,}")
        for title, part in shares.items()
        if part
    ]
    if events.auroc is not None:
        title, sides = (
            "AUROC, known species against unknown",
            f"{events.known:,} and {events.unknown:,}",
        )
        rows.append(EventRow(title, points(events.auroc), events.auroc_interval, sides))
    return rows
