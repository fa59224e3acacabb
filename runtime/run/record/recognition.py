"""Whether a frame is a photo that the results already know. `docs/photos.md` has the rules.

A frame's *place* is its file's path and, in a video, its number. An *old* row has no `file`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.hash_index import HashIndex, frame_key, text_hash
from ood_edge.runtime.results.history import History, Row, folders_above, path_of, picture_key
from ood_edge.runtime.results.holding import holds
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.record import likeness
from ood_edge.runtime.run.record.sighting import Sighting

_OLDEST_TRIED, _NEWEST_TRIED = 24, 8
"""Among very many files with one picture, as from a frozen camera, only these are compared."""


@dataclass(frozen=True)
class Circumstances:
    sources: list[str]
    """The absolute paths of the run's files and folders."""
    is_watching: bool
    gives_verdicts: bool

    def covers(self, path: str) -> bool:
        return path in self.sources or bool(folders_above(path, self.sources))


def name_key(row: Row) -> int:
    return text_hash(f"{os.path.basename(row.source or '')} {row.frame} {row.captured_at}")


def score_key(row: Row) -> int:
    return text_hash(repr(row.ood_score))


def _is_broken(row: Result) -> bool:
    return row.status == "error" or "damaged" in row.reasons


class Recogniser:
    """`old_rows` has the position of each old row by its `name_key`, and by its `score_key`."""

    def __init__(
        self, file: ResultsFile, history: History, old_rows: HashIndex, circumstances: Circumstances
    ) -> None:
        self._reader, self._old_rows, self._run = file.reader, old_rows, circumstances
        self._started_at = file.end
        self._unlisted, self._merged = set(history.unlisted), history.merged
        positions, has_picture = history.positions, history.pictures != 0
        self._by_id = HashIndex(history.ids, positions)
        self._by_place = HashIndex(history.paths + history.frames, positions)
        self._by_picture = HashIndex(
            (history.pictures + history.frames)[has_picture], positions[has_picture]
        )
        self._cut_videos = set(history.pictures[history.failed & (history.frames > 0)].tolist())
        self._settled: dict[int, int] = {}
        """For a picture that many files have: how many of its oldest rows are of no more use."""

    def add(self, row: Result, position: int) -> None:
        if row.file is None or not self._run.sources:
            return
        self._by_id.add(text_hash(row.id), position)
        self._by_place.add(frame_key(row.file.path, row.frame), position)
        if row.file.picture:
            self._by_picture.add(frame_key(row.file.picture, row.frame), position)
        if row.error and row.frame:
            self._cut_videos.add(picture_key(row))
        self._merged.update(map(text_hash, row.earlier_ids))
        self._unlisted -= folders_above(row.file.path, self._unlisted)

    def is_taken(self, identifier: str) -> bool:
        return self._by_id.last(text_hash(identifier)) is not None

    def was_met(self, identifier: str) -> bool:
        """Whether a run that passes each file once has already written of this photo."""
        position = self._by_id.last(text_hash(identifier))
        return not self._run.is_watching and position is not None and position >= self._started_at

    def last_at(self, sighting: Sighting) -> Result | None:
        """The last row about the place of this frame, unless its folder has failed since."""
        position = self._by_place.last(frame_key(sighting.file.path, sighting.frame.number))
        if position is None or folders_above(sighting.file.path, self._unlisted):
            return None
        return self._reader.row_at(position)

    def precedes_first_frame(self, sighting: Sighting) -> bool:
        """A frame's row belongs to the video whose first frame was written before it."""
        if not sighting.frame.number:
            return False
        own = self._by_place.last(frame_key(sighting.file.path, sighting.frame.number))
        first = self._by_place.last(frame_key(sighting.file.path, 0))
        return own is not None and first is not None and own < first

    def find(self, sighting: Sighting) -> Result | None:
        """The row that is now true of the sighting's photo; None if that is a new one."""
        here = self._photo_at(sighting)
        if here is None or not self._is_still(here, sighting):
            return self._from_elsewhere(sighting)
        # A photo may have been broken when it came here, and only now show which one it is.
        is_mended = _is_broken(here) and not likeness.same_picture(here, sighting)
        if is_mended and not here.verdict and (whole := self._from_elsewhere(sighting)):
            return whole
        return None if self._is_next_part(here, sighting) else here

    def _photo_at(self, sighting: Sighting) -> Result | None:
        last = self.last_at(sighting)
        known = self._true_row(last.id) if last else None
        return known if known and likeness.same_path(known, sighting) else None

    def _from_elsewhere(self, sighting: Sighting) -> Result | None:
        candidates = [*self._with_picture(sighting), *self._old_with_picture(sighting)]
        candidates.sort(key=lambda row: likeness.closeness(row, sighting), reverse=True)
        return next((row for row in candidates if self._has_come_here(row, sighting)), None)

    def doubles(self, known: Result, sighting: Sighting) -> tuple[str, ...]:
        """The other ids that turn out to be `known`'s. Parts with a verdict are never merged."""
        rows = self._old_doubles(known, sighting)
        if known.captured_at and not known.verdict:
            if likeness.same_path(known, sighting):
                rows += self._deleted_copies(known, sighting)
            else:
                rows += self._broken_selves(known, sighting)
        return tuple(sorted({one for row in rows for one in (row.id, *row.earlier_ids)}))

    def _deleted_copies(self, known: Result, sighting: Sighting) -> list[Result]:
        positions = self._by_picture.all(frame_key(sighting.file.picture or "", known.frame))
        if len(positions) < 2:
            return []
        return [
            row
            for row in self._true_rows_at(positions[-_NEWEST_TRIED:])
            if row.id != known.id and not row.verdict and likeness.is_copy(row, sighting)
            if not os.path.lexists(path_of(row) or "")
        ]

    def _broken_selves(self, known: Result, sighting: Sighting) -> list[Result]:
        here = self._photo_at(sighting)
        if here is None or here.verdict or not _is_broken(here):
            return []
        times = known.captured_at, sighting.origin["captured_at"]
        return [here] if here.captured_at and here.captured_at in times else []

    def _old_doubles(self, known: Result, sighting: Sighting) -> list[Result]:
        """Version 0.1.0 gave a photo an id for each path and metadata that it had."""
        if known.file is not None or known.verdict or known.error:
            return []
        rows = self._old_with_score(known)
        if known.captured_at:  # A double may have been scored by another bundle.
            rows += self._old_with_name(known)
        return [row for row in rows if self._is_double(row, known, sighting)]

    def _is_double(self, row: Result, known: Result, sighting: Sighting) -> bool:
        if row.id == known.id or row.verdict or row.error:
            return False
        if not (likeness.same_score(row, known) or likeness.same_picture(row, sighting)):
            return False
        if path_of(row) in (path_of(known), sighting.file.path):
            return True
        if row.captured_at != known.captured_at or not self._has_come_here(row, sighting):
            return False
        if likeness.same_name(row, sighting):
            return True
        # Under another name, it may be an identical file that has moved too and is still to be met.
        return row.captured_at is not None and likeness.same_path(known, sighting)

    def _is_still(self, known: Result, sighting: Sighting) -> bool:
        """Whether the file under a photo's name is still that photo."""
        if likeness.same_picture(known, sighting):
            return True
        if known.frame is None or (known.frame == 0 and sighting.failed):
            return likeness.is_damaged_or_mended(known, sighting)
        # A video may have been cut off and copied again. But two videos can begin alike.
        is_same_video = (
            known.captured_at is not None
            or picture_key(known) in self._cut_videos
            or likeness.same_size(known, sighting)
        )
        is_same_frame = likeness.same_score(known, sighting.result)
        return is_same_video and is_same_frame and likeness.same_capture_time(known, sighting)

    def _is_next_part(self, known: Result, sighting: Sighting) -> bool:
        """The same picture under the same name, which a line's camera may write again and again."""
        was_retagged = not (
            known.file is None or known.error or likeness.same_size(known, sighting)
        )
        if not self._run.is_watching or was_retagged or sighting.frame.touched:
            return False
        if not self._is_on_a_line(known):
            return sighting.frame.rewritten and not known.captured_at
        if known.captured_at:
            return sighting.frame.rewritten
        return sighting.frame.rewritten or likeness.written_since(known, sighting)

    def _has_come_here(self, known: Result, sighting: Sighting) -> bool:
        """`known` has the sighting's picture. Is it the same photo, or only its twin?"""
        if likeness.same_path(known, sighting):
            return not self._is_next_part(known, sighting)
        there = path_of(known) or ""
        if not self._run.covers(there) and (
            likeness.same_source(known, sighting)
            or likeness.is_copy(known, sighting)
            or os.path.realpath(there) == os.path.realpath(sighting.file.path)
        ):
            return True
        return not self._is_identical_part(known, sighting) and not holds(there, known)

    def _is_identical_part(self, known: Result, sighting: Sighting) -> bool:
        """The same picture under another path, which does not mean a move if parts look alike."""
        is_on_a_line = self._is_on_a_line(known)
        if not is_on_a_line and (known.captured_at or not self._run.is_watching):
            return False
        if sighting.frame.rewritten:
            return True
        if likeness.same_name(known, sighting) and (known.captured_at or not is_on_a_line):
            return False
        return likeness.written_since(known, sighting)

    def _is_on_a_line(self, known: Result) -> bool:
        return self._run.gives_verdicts or known.verdict is not None

    def _with_picture(self, sighting: Sighting) -> Iterator[Result]:
        if (picture := sighting.file.picture) is None:
            return
        key = frame_key(picture, sighting.frame.number)
        positions = self._by_picture.all(key)
        if not self._run.is_watching:
            positions = positions[: positions.searchsorted(self._started_at)]
        for row in self._true_rows_at(self._worth_trying(key, positions)):
            if row.file and row.file.picture == picture:
                yield row

    def _old_with_picture(self, sighting: Sighting) -> list[Result]:
        if not self._old_rows:
            return []
        rows = list(self._true_rows_at(self._by_id.all(text_hash(sighting.frame.id))))
        if sighting.result:
            # Many folders use the same names, and each try by name means hashing the file.
            rows += self._old_with_score(sighting.result) or self._old_with_name(sighting.result)
        return [row for row in rows if row.file is None and likeness.same_picture(row, sighting)]

    def _old_with_score(self, row: Result) -> list[Result]:
        key = score_key(row)
        rows = self._true_rows_at(self._worth_trying(key, self._old_rows.all(key)))
        return [old for old in rows if likeness.same_score(old, row)]

    def _old_with_name(self, row: Result) -> list[Result]:
        return list(self._true_rows_at(self._old_rows.all(name_key(row))))

    def _worth_trying(self, key: int, positions: np.ndarray) -> np.ndarray:
        """Files are met in the same order each time, so the oldest that is missing is the next."""
        if len(positions) <= _OLDEST_TRIED + _NEWEST_TRIED:
            return positions
        start = self._settled.get(key, 0)
        while start < len(positions):
            row = next(self._true_rows_at(positions[start : start + 1]), None)
            if row and not holds(path_of(row) or "", row):
                break
            start += 1
        self._settled[key] = start
        return np.union1d(positions[start : start + _OLDEST_TRIED], positions[-_NEWEST_TRIED:])

    def _true_rows_at(self, positions: np.ndarray) -> Iterator[Result]:
        """Those of the rows that are still true of their photos."""
        for position in positions.tolist():
            row = self._reader.row_at(position)
            if row and row == self._true_row(row.id):
                yield row

    def _true_row(self, identifier: str) -> Result | None:
        """As in `History.latest`: a failure to read a photo does not undo its score."""
        key, failure = text_hash(identifier), None
        if key in self._merged:
            return None
        for position in self._by_id.all(key)[::-1].tolist():
            row = self._reader.row_at(position)
            if row and row.status != "error":
                return row
            failure = failure or row
        return failure
