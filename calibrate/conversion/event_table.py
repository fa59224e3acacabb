"""`--to events`: a CSV with one row for each species of each event."""

from collections import Counter
from pathlib import Path

from ood_edge.calibrate.conversion.archive import Archive, Event
from ood_edge.calibrate.conversion.calling import Species
from ood_edge.calibrate.conversion.spreadsheet import open_table
from ood_edge.runtime.progress import log

_COLUMNS = """event camera start end frames status label best_guess count ood_score
    labelled_by""".split()  # noqa: SIM905


def write_events(archive: Archive, path: Path) -> None:
    statuses: Counter[str] = Counter()
    with open_table(path, _COLUMNS) as write:
        for event in archive.events():
            statuses[event.call.status] += 1
            for species in event.call.species or [None]:
                write(_row(event, species))
    log.info(
        "Events: %d in all, %d accepted, %d under review, %d unreadable.",
        statuses.total(),
        *(statuses[status] for status in ("accept", "review", "error")),
    )


def _row(event: Event, species: Species | None) -> list[object]:
    call = event.call
    times = [time.isoformat(timespec="seconds") for time in event.span or ()] or ["", ""]
    guess = species if species and species.method == "machine" else call.best_guess
    counted = species or guess
    return [
        event.id,
        event.camera,
        *times,
        len(event.photos),
        call.status,
        species.label if species else None,
        guess.label if guess else None,
        counted.count if counted else None,
        call.ood_score,
        species.method if species else call.method,
    ]
