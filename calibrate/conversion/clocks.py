"""Cameras' clocks: the user's corrections, and the wrong ones that are left."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from ood_edge.calibrate.conversion.dates import Order, order_of, with_year_first
from ood_edge.calibrate.conversion.paths import Folder, Paths, camera_of, folder_of, folders_holding
from ood_edge.calibrate.data.formats.table import other_columns, read_rows
from ood_edge.calibrate.data.samples import list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.metadata import times_in
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.camera_clock import is_plausible
from ood_edge.runtime.results.row import Notice, Result

_REQUIRED = ("camera", "camera_time", "true_time")
_COLUMNS = (*_REQUIRED, "from", "before")


def time_of(result: Result) -> datetime | None:
    """By the camera's clock, with no time zone."""
    return datetime.fromisoformat(result.captured_at) if result.captured_at else None


@dataclass(frozen=True)
class _Correction:
    camera: str
    shift: timedelta
    start: datetime
    end: datetime
    """The times, by the camera's own clock, to which it applies. `end` is not among them."""


class Corrections:
    """The table that `docs/events.md` describes."""

    def __init__(self, path: Path, results: Iterable[Result], paths: Paths) -> None:
        """It reads all of `results` once, so that a wrong table is refused before any work."""
        self._path, self._paths, self._now = path, paths, datetime.now(timezone.utc)
        self._by_name: defaultdict[Folder, list[_Correction]] = defaultdict(list)
        rows = dict.fromkeys(_read_corrections(path))
        if unread := other_columns(path, _COLUMNS, _REQUIRED):  # One may be meant for `before`.
            log.warning(
                "%s: not reading %s, but only %s.", path, ", ".join(unread), ", ".join(_COLUMNS)
            )
        for row in rows:
            self._by_name[folder_of(row.camera)].append(row)
        cameras, photos = set[str](), Counter[_Correction | None]()
        for result in results:
            cameras.add(camera_of(result))
            photos[self._find(result)] += 1
        if unused := [row.camera for row in rows if not photos[row]]:
            raise OodEdgeError(
                f"In {path}, no photo has the camera and times of the row for {unused[0]}. Delete "
                "it, correct its `from` and `before`, or name a folder or one of these cameras:\n"
                + list_some(sorted(cameras))
            )
        log.info("Corrected the times of %d frames by %s.", photos.total() - photos[None], path)

    def apply(self, result: Result) -> Result:
        time, correction = time_of(result), self._find(result)
        if time is None or correction is None:
            return result
        precision = "auto" if result.frame is None else "milliseconds"
        captured_at = (time + correction.shift).isoformat(timespec=precision)
        warnings: list[Notice] = [notice for notice in result.warnings if notice != "camera_clock"]
        if not is_plausible(captured_at, self._now):
            warnings.append("camera_clock")
        return replace(result, captured_at=captured_at, warnings=tuple(warnings))

    def _find(self, result: Result) -> _Correction | None:
        if (time := time_of(result)) is None:
            return None
        camera, name = camera_of(result), self._paths.name_of(result)
        names = {_camera_key(camera), _camera_key(camera.rpartition(" (")[0] or camera)}
        names.update(folders_holding(name or ""))
        found = [
            row
            for name in names & self._by_name.keys()
            for row in self._by_name[name]
            if row.start <= time < row.end
        ]
        if len(found) > 1:
            rows = " and ".join(sorted(row.camera for row in found))
            raise OodEdgeError(
                f"{self._path} corrects {result.source} twice, in the rows for {rows}. Keep one, "
                "or part them with the columns `from` and `before`."
            )
        if found and not datetime.min - time <= found[0].shift <= datetime.max - time:
            raise OodEdgeError(f"In {self._path}, check the years of {found[0].camera}.")
        return found[0] if found else None


_camera_key = lru_cache(1024)(folder_of)


def _read_corrections(path: Path) -> list[_Correction]:
    rows = read_rows(path, _COLUMNS, _REQUIRED, dict)
    order = order_of(row[column] for row in rows for column in _COLUMNS if column != "camera")
    return read_rows(path, _COLUMNS, _REQUIRED, lambda row: _correction(row, order))


def _correction(row: dict[str, str], order: Order | None) -> _Correction:
    shift = _time(row, "true_time", order) - _time(row, "camera_time", order)
    start = _time(row, "from", order, may_be_a_date=True) if row["from"] else datetime.min
    end = _time(row, "before", order, may_be_a_date=True) if row["before"] else datetime.max
    return _Correction(row["camera"], shift, start, end)


def _time(
    row: dict[str, str], column: str, order: Order | None, *, may_be_a_date: bool = False
) -> datetime:
    seen, remedy = f"{column} is {row[column]!r}", "write it as 2026-05-01 08:00:00"
    try:
        cell = with_year_first(row[column], order)
    except ValueError as error:
        raise ValueError(f"{seen}, and {error}; {remedy}") from error
    spellings = [cell, f"{cell} 00:00"] if may_be_a_date else [cell]
    if (time := next(times_in(spellings), None)) is None:
        raise ValueError(f"{seen}; {remedy}")
    return time


class WrongClocks:
    def __init__(self) -> None:
        self._spans: dict[str, tuple[int, str, str]] = {}

    def note(self, result: Result) -> None:
        if "camera_clock" in result.warnings and (time := result.captured_at):
            count, first, last = self._spans.get(camera_of(result), (0, time, time))
            self._spans[camera_of(result)] = count + 1, min(first, time), max(last, time)

    def report(self) -> None:
        cameras = [
            f"{camera}: {count} frames, dated {first[:10]} to {last[:10]}"
            for camera, (count, first, last) in sorted(self._spans.items())
        ]
        if cameras:
            log.warning(
                "These cameras' clocks were wrong, and so are their times in this export. Correct "
                "them with a --clocks table:\n%s",
                list_some(cameras, most=20),
            )
