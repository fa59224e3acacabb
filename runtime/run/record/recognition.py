"""Whether a frame is a photo that the results already know. `docs/photos.md` has the rules."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ood_edge.runtime.media.identity import FileFacts
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.hash_index import HashIndex, text_hash
from ood_edge.runtime.results.history import History, Row, folders_above, path_of, picture_key
from ood_edge.runtime.results.holding import holds
from ood_edge.runtime.results.row import PassRule, Result
from ood_edge.runtime.run.record.sighting import Sighting

_OLDEST_TRIED, _NEWEST_TRIED = 24, 8
"""Among very many files with one picture, as from a frozen camera, only these are compared."""


@dataclass(frozen=True)
class Circumstances:
    sources: list[str]
    """The absolute paths of the run's files and folders."""
    is_watching: bool
    calibration_id: str
    pass_rule: PassRule | None

    def gave(self, row: Row) -> bool:
        """Whether the row is by this run's calibration, and so its bundle, and its pass rule."""
        return (row.calibration_id, row.pass_rule) == (self.calibration_id, self.pass_rule)


def hints(row: Row) -> list[int]:
    """The keys that find a row with no `file`: its exact score, and its file's name and time."""
    name = os.path.basename(row.source or "")
    by_name = text_hash(f"{name} {row.frame} {row.captured_at}")
    return [by_name] if row.ood_score is None else [by_name, text_hash(repr(row.ood_score))]


class Recogniser:
    def __init__(
        self, file: ResultsFile, history: History, hinted: HashIndex, circumstances: Circumstances
    ) -> None:
        self._file, self._hinted, self._run = file, hinted, circumstances
        self._unlisted = set(history.unlisted)
        self._started_at = file.end
        positions, has_picture = history.positions, history.pictures != 0
        self._by_id = HashIndex(history.ids, positions)
        self._by_place = HashIndex(history.paths + history.frames, positions)
        self._by_picture = HashIndex(
            (history.pictures + history.frames)[has_picture], positions[has_picture]
        )
        self._ruled_out: dict[int, int] = {}
        """For a picture that many files have: how many of its oldest rows are of no more use."""

    def add(self, row: Result, position: int) -> None:
        if row.file is None:
            return
        self._by_id.add(text_hash(row.id), position)
        self._by_place.add(text_hash(row.file.path) + (row.frame or 0), position)
        if row.file.picture:
            self._by_picture.add(picture_key(row) + (row.frame or 0), position)
        self._unlisted -= folders_above(row.file.path, self._unlisted)

    def is_taken(self, identifier: str) -> bool:
        return self._by_id.last(text_hash(identifier)) is not None

    def last_at(self, sighting: Sighting) -> Result | None:
        """The last row about the place of this frame, unless its folder has failed since."""
        path = _facts(sighting).path
        position = self._by_place.last(text_hash(path) + (sighting.frame.number or 0))
        if position is None or folders_above(path, self._unlisted):
            return None
        return self._file.reader.row_at(position)

    def was_met(self, identifier: str) -> bool:
        """Whether a run that passes each file once has already written of this photo."""
        position = self._by_id.last(text_hash(identifier))
        return not self._run.is_watching and position is not None and position >= self._started_at

    def find(self, sighting: Sighting) -> Result | None:
        """The row that is now true of the sighting's photo; None if that is a new one."""
        last = self.last_at(sighting)
        known = last and self._true_row(last.id)
        if known and path_of(known) == _facts(sighting).path and _is_still(known, sighting):
            return None if self._is_next_part(known, sighting) else known
        candidates = [*self._with_picture(sighting), *self._with_hints(sighting)]
        candidates.sort(key=lambda row: _likeness(row, sighting), reverse=True)
        return next((row for row in candidates if self._has_come_here(row, sighting)), None)

    def _true_row(self, identifier: str) -> Result | None:
        """As in `History.latest`: a failure to read a photo does not undo its score."""
        failure = None
        for position in self._by_id.all(text_hash(identifier))[::-1]:
            row = self._file.reader.row_at(int(position))
            if row and row.status != "error":
                return row
            failure = failure or row
        return failure

    def _with_picture(self, sighting: Sighting) -> Iterator[Result]:
        if (picture := _facts(sighting).picture) is None:
            return
        key = text_hash(picture) + (sighting.frame.number or 0)
        positions = self._by_picture.all(key)
        if not self._run.is_watching:
            positions = positions[: positions.searchsorted(self._started_at)]
        if len(positions) > _OLDEST_TRIED + _NEWEST_TRIED:
            oldest = positions[self._skip_settled(key, positions) :][:_OLDEST_TRIED]
            positions = np.union1d(oldest, positions[-_NEWEST_TRIED:])
        for row in self._photos_at(positions):
            if row.file and row.file.picture == picture:
                yield row

    def _skip_settled(self, key: int, positions: np.ndarray) -> int:
        """Files are met in the same order each time, so the oldest that is left is the next."""
        count = self._ruled_out.get(key, 0)
        while count < len(positions):
            row = next(self._photos_at(positions[count : count + 1]), None)
            if row and not holds(path_of(row) or "", row):
                break
            count += 1
        self._ruled_out[key] = count
        return count

    def _with_hints(self, sighting: Sighting) -> Iterator[Result]:
        if not self._hinted:
            return
        keys = hints(sighting.result) if sighting.result else []
        positions = [self._by_id.all(text_hash(sighting.frame.id)), *map(self._hinted.all, keys)]
        for row in self._photos_at(np.unique(np.concatenate(positions))):
            if row.file is None and _has_same_picture(row, sighting):
                yield row

    def _photos_at(self, positions: np.ndarray) -> Iterator[Result]:
        """Those of the rows that are still true of their photos."""
        for position in positions.tolist():
            row = self._file.reader.row_at(position)
            if row and row == self._true_row(row.id):
                yield row

    def _has_come_here(self, known: Result, sighting: Sighting) -> bool:
        """`known` has the sighting's picture. Is it the same photo, or only its twin?"""
        here, there = _facts(sighting), path_of(known) or ""
        if there == here.path:
            return not self._is_next_part(known, sighting)
        # A move keeps a file's modification time, and the next part on a line has its own.
        may_be_part = self._is_on_a_line(known) or (self._run.is_watching and not known.captured_at)
        if may_be_part and _has_another_time(known, here):
            return False
        if sighting.frame.rewritten and may_be_part:
            return False
        if there not in self._run.sources and not folders_above(there, self._run.sources):
            if os.path.realpath(there) == os.path.realpath(here.path):
                return True
            if not may_be_part and _is_copy(known, sighting):
                return True
        return not holds(there, known)

    def _is_next_part(self, known: Result, sighting: Sighting) -> bool:
        """The same picture under the same name, which a line's camera may write again and again."""
        if not self._run.is_watching:
            return False
        here, rewritten = _facts(sighting), sighting.frame.rewritten
        if self._is_on_a_line(known):
            return rewritten or _has_another_time(known, here)
        was_retagged = known.file is not None and known.file.size_bytes != here.size_bytes
        return rewritten and not known.captured_at and not was_retagged

    def _is_on_a_line(self, known: Result) -> bool:
        return self._run.pass_rule is not None or known.verdict is not None


def _facts(sighting: Sighting) -> FileFacts:
    return sighting.origin["file"]


def _has_another_time(known: Result, here: FileFacts) -> bool:
    return known.file is not None and known.file.modified_us != here.modified_us


def _has_same_name(known: Result, sighting: Sighting) -> bool:
    return os.path.basename(known.source or "") == os.path.basename(_facts(sighting).path)


def _is_copy(known: Result, sighting: Sighting) -> bool:
    """As when a card that was read in place is copied to an archive."""
    captured_at = sighting.origin["captured_at"]
    return (
        bool(captured_at) and known.captured_at == captured_at and _has_same_name(known, sighting)
    )


def _likeness(known: Result, sighting: Sighting) -> tuple[bool, ...]:
    here = _facts(sighting)
    return (
        not _has_another_time(known, here),
        path_of(known) == here.path,
        known.captured_at == sighting.origin["captured_at"],
        _has_same_name(known, sighting),
    )


def _has_same_picture(known: Result, sighting: Sighting) -> bool:
    here = _facts(sighting)
    if known.frame != sighting.frame.number:
        return False
    if known.file is not None:
        return known.file.picture == here.picture
    return (
        known.id == sighting.frame.id or _has_same_score(known, sighting) or holds(here.path, known)
    )


def _has_same_score(known: Result, sighting: Sighting) -> bool:
    """Two pictures all but never get the very same raw score and guesses."""
    new = sighting.result
    if new is None or new.ood_score is None:
        return False
    fields = ("bundle_id", "width", "height", "ood_score", "frame_score", "top_labels")
    return all(getattr(known, name) == getattr(new, name) for name in fields)


def _is_still(known: Result, sighting: Sighting) -> bool:
    """Whether the file under a photo's name is still that photo, maybe damaged or mended."""
    if _has_same_picture(known, sighting):
        return True
    here, new = _facts(sighting), sighting.result
    same_size = known.file is not None and known.file.size_bytes == here.size_bytes
    same_time = known.captured_at == sighting.origin["captured_at"]
    if known.frame is not None:  # Its video may have been cut off, and copied again.
        return same_time and _has_same_score(known, sighting)
    if known.status == "error" or sighting.failed:
        is_untouched = same_size and not _has_another_time(known, here)
        return is_untouched or (same_time and known.captured_at is not None)
    if "damaged" in known.reasons or (new and "damaged" in new.reasons):
        return same_time and same_size
    return False
