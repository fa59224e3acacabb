"""`--to camtrapr`: the table that camtrapR's `recordTable` would make, from accepted events."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path

import msgspec

from ood_edge.calibrate.conversion.archive import Archive, Event
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.conversion.paths import Paths
from ood_edge.calibrate.conversion.spreadsheet import open_table
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.errors import require_choice, require_range
from ood_edge.runtime.media.files import camera_name
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.results.history import path_of

_COLUMNS = """Station Species DateTimeOriginal Date Time delta.time.secs delta.time.mins
    delta.time.hours delta.time.days Directory FileName n_images count event labelled_by
    warnings""".split()  # noqa: SIM905
_MINUTES_A_YEAR = 365 * 24 * 60


@dataclass(frozen=True)
class Independence:
    """camtrapR's `minDeltaTime` and `deltaTimeComparedTo`."""

    minutes: float = 0
    compared_to: str = "lastIndependentRecord"

    def __post_init__(self) -> None:
        require_range("interval", self.minutes, 0, _MINUTES_A_YEAR)
        require_choice("compared-to", self.compared_to, ("lastIndependentRecord", "lastRecord"))


class _Record(msgspec.Struct, array_like=True):
    station: str
    species: str
    start: datetime
    end: datetime
    path: str
    frames: int
    count: int
    event: str
    method: str
    warnings: set[str]
    delta_s: int = 0


def write_record_table(archive: Archive, path: Path, independence: Independence) -> None:
    written = 0
    # R takes a byte order mark for part of the first column's name.
    with open_table(path, _COLUMNS, encoding="utf-8") as write:
        for _, own in groupby(_sorted(_records(archive)), lambda r: (r.station, r.species)):
            for record in _independent(own, independence):
                write(_row(record))
                written += 1
    log.info("The table has %d records.", written)


def _records(archive: Archive) -> Iterator[_Record]:
    in_doubt, unread, untimed = Omissions(), Omissions(), Omissions()
    spellings: dict[str, str] = {}
    for event in archive.events():
        first = event.photos[0].result
        where = first.source or first.id
        seen = [species for species in event.call.species if not names_empty(species.label)]
        if event.call.status != "accept":
            (unread if event.call.status == "error" else in_doubt).add(where)
        elif seen and event.span is None:
            untimed.add(where, event.call.method == "human")
        elif event.span:
            start, end = (time.replace(microsecond=0) for time in event.span)
            warnings = {notice for photo in event.photos for notice in photo.result.warnings}
            for species in seen:
                yield _Record(
                    _storable(_station(event, archive.paths)),
                    spellings.setdefault(label_key(species.label), _storable(species.label)),
                    start,
                    end,
                    _storable(path_of(first) or ""),
                    len(event.photos),
                    species.count,
                    event.id,
                    species.method,
                    set(warnings),
                )
    in_doubt.report(
        "events that are still under review",
        "Records may be missing. Label them with `ood-edge review`, and convert again. Those "
        "marked 'cannot tell' stay out. --to events lists them all.",
    )
    unread.report("events that could not be read", "--to csv says why.")
    untimed.report("events with no capture time", "--to events keeps them.")


def _station(event: Event, paths: Paths) -> str:
    """The camera's folder, so that a station outlives the camera that stands there."""
    if (name := paths.name_of(event.photos[0].result)) is None:
        return event.camera
    folder = camera_name(name, "").replace(os.sep, "/")
    if folder == ".":
        return os.path.basename(camera_name(os.path.join(paths.top, name), ""))
    return folder


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _sorted(records: Iterable[_Record]) -> Iterator[_Record]:
    """By station, species and time. A nameless database sorts on disk what is too much to hold."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE records (station, species, start, record)")
        database.executemany(
            "INSERT INTO records VALUES (?, ?, ?, ?)",
            ((r.station, r.species, str(r.start), msgspec.msgpack.encode(r)) for r in records),
        )
        for (record,) in database.execute(
            "SELECT record FROM records ORDER BY station, species, start"
        ):
            yield msgspec.msgpack.decode(record, type=_Record)


def _independent(records: Iterator[_Record], independence: Independence) -> Iterator[_Record]:
    """One species at one station. A visit that comes too soon is folded into the record before."""
    kept = next(records)
    for record in records:
        since = kept.end if independence.compared_to == "lastRecord" else kept.start
        record.delta_s = max(0, round((record.start - since).total_seconds()))
        if record.delta_s >= 60 * independence.minutes:
            yield kept
            kept = record
        else:
            kept.end, kept.count = max(kept.end, record.end), max(kept.count, record.count)
            kept.frames += record.frames
            kept.warnings |= record.warnings
            if record.method == "human":
                kept.method = "human"
    yield kept


def _row(record: _Record) -> list[object]:
    # camtrapR rounds each unit from the one before.
    minutes = round(record.delta_s / 60, 1)
    hours = round(minutes / 60, 1)
    return [
        record.station,
        record.species,
        *(record.start, record.start.date(), record.start.time()),
        *(record.delta_s, minutes, hours, round(hours / 24, 1)),
        *os.path.split(record.path),
        *(record.frames, record.count, record.event, record.method),
        tuple(sorted(record.warnings)),
    ]
