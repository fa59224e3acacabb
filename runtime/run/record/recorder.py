"""The row that a frame gets, if any, given what the results already say of its photo."""

from array import array
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from itertools import count

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.media.files import is_stream
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.hash_index import HashIndex, frame_key, text_hash
from ood_edge.runtime.results.history import History, Row
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.run.inspector import Inspector
from ood_edge.runtime.run.record.likeness import same_path, written_since
from ood_edge.runtime.run.record.recognition import Circumstances, Recogniser, name_key, score_key
from ood_edge.runtime.run.record.sighting import Sighting

_OF_ONE_PHOTO = ("kept", "picture", "part_id", "part_type", "view", "inspection")
"""What a photo does not share with its twin."""


class Recorder:
    """For a run with a results file. One thread at a time may call it.

    Args:
        recall: called with each row, oldest first.
        wants_pictures: whether each new photo needs the model, for its heatmap or its boxes.

    Attributes:
        answers: for a `Sighter`.
        earlier_verdicts: how many of the parts seen keep a verdict that other settings gave.
    """

    def __init__(
        self,
        file: ResultsFile,
        inspectors: list[Inspector],
        circumstances: Circumstances,
        *,
        recall: Callable[[Digest], None],
        wants_pictures: bool,
    ) -> None:
        self._file, self._wants_pictures = file, wants_pictures
        self._next_sequence = self.earlier_verdicts = 0
        answers, old_rows = array("q"), array("q")

        def rows_of_files() -> Iterator[tuple[int, Digest]]:
            for position, row in file.resume(latest_only=not circumstances.sources):
                last_sequence = self._next_sequence if row.sequence is None else row.sequence
                self._next_sequence = last_sequence + 1
                recall(row)
                if not circumstances.sources:
                    continue
                if row.file is None:
                    if row.source is None or is_stream(row.source):  # It never comes again.
                        continue
                    old_rows.extend((name_key(row), position))
                    if row.ood_score is not None:
                        old_rows.extend((score_key(row), position))
                if any(_needs_no_scoring(row, inspector) for inspector in inspectors):
                    answers.extend((_answer_key(row), position))
                yield position, row

        history = History(rows_of_files())
        self.answers = _index(answers)
        self._recogniser = Recogniser(file, history, _index(old_rows), circumstances)

    def row_for(self, sighting: Sighting, inspector: Inspector) -> Result | None:
        """None if the results already say all that there is to say."""
        if sighting.frame.file is None:
            return sighting.result
        known = self._recogniser.find(sighting)
        if known is None:
            return self._with_new_id(self._answer(sighting, inspector))
        last = self._recogniser.last_at(sighting)
        if sighting.failed:
            if last and (last.id, last.status) == (known.id, "error"):
                return None
            return replace(self._answer(sighting, inspector), id=known.id)
        doubles = self._recogniser.doubles(known, sighting)
        earlier_ids = known.earlier_ids + doubles
        if not _stands(known, sighting, inspector):
            answer = self._answer(sighting, inspector, known)
            return replace(answer, id=known.id, earlier_ids=earlier_ids, kept=known.kept)
        if known.verdict and not inspector.gave(known):
            self.earlier_verdicts += 1
        if last and not doubles and self._is_up_to_date(known, last, sighting):
            return None
        ends_a_failure = last is not None and last.status == "error"  # Listeners must hear that.
        return replace(known, **sighting.origin, earlier_ids=earlier_ids, repeat=not ends_a_failure)

    def repeat_of(self, sighting: Sighting) -> Result | None:
        """The row that `row_for` saw no need to write again."""
        if sighting.failed or (known := self._recogniser.find(sighting)) is None:
            return None
        return replace(known, **sighting.origin, repeat=True)

    def write(self, result: Result) -> Result:
        result = replace(result, sequence=self._next_sequence)
        self._recogniser.add(result, self._file.append(result))
        self._next_sequence += 1
        return result

    def _is_up_to_date(self, known: Result, last: Result, sighting: Sighting) -> bool:
        """`last` is the last row about the sighting's place."""
        if (last.id, last.status) != (known.id, known.status):
            return False
        if self._recogniser.precedes_first_frame(sighting):
            return False
        if known.verdict and not known.captured_at and written_since(known, sighting):
            return False  # Its file's time is all that tells it from an identical part.
        if self._recogniser.was_met(known.id):
            return True
        fields = ("source", "root", "captured_at")
        is_as_written = all(getattr(known, name) == sighting.origin[name] for name in fields)
        return is_as_written and same_path(known, sighting)

    def _answer(
        self, sighting: Sighting, inspector: Inspector, known: Result | None = None
    ) -> Result:
        if sighting.result is not None:
            return replace(sighting.result, **sighting.origin)
        stored = [known]
        if sighting.stored_at is not None and not self._wants_pictures:
            twin = self._file.reader.row_at(sighting.stored_at)
            if twin is not None:
                stored.append(replace(twin, earlier_ids=(), **dict.fromkeys(_OF_ONE_PHOTO)))
        for row in stored:
            fits = row and not row.error and inspector.stored.fits(row)
            if row and fits and _shows_the_same(row, sighting):
                judged = inspector.stored.judge(replace(row, **sighting.origin))
                if judged.reasons and judged.flaws == ():
                    break  # It was accepted before, so its flaws were not kept.
                now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
                return replace(judged, id=sighting.frame.id, processed_at=now, repeat=False)
        return inspector.scorer.score(sighting.frame)

    def _with_new_id(self, result: Result) -> Result:
        """The id of a file's path and bytes may belong to a photo that was there before."""
        if self._recogniser.is_taken(result.id):
            return replace(result, id=random_id())
        return result


class PassingRecorder:
    """For a run with no results file, which knows only what it has seen itself."""

    def __init__(self, is_watching: bool) -> None:
        self.answers = HashIndex()
        self.earlier_verdicts = 0
        self._sequence = count()
        self._seen = HashIndex() if is_watching else None

    def row_for(self, sighting: Sighting, inspector: Inspector) -> Result | None:
        assert sighting.result is not None
        result = replace(sighting.result, **sighting.origin)
        if self._seen is None or result.file is None:
            return result
        if self._seen.last(key := text_hash(result.id)) is None:
            self._seen.add(key, 0)
            return result
        return replace(result, id=random_id()) if sighting.frame.rewritten else None

    def repeat_of(self, sighting: Sighting) -> None:
        return None

    def write(self, result: Result) -> Result:
        return replace(result, sequence=next(self._sequence))


def _needs_no_scoring(row: Row, inspector: Inspector) -> bool:
    if row.status == "error":
        return False
    return row.verdict is not None or inspector.gave(row) or inspector.stored.fits(row)


def _stands(known: Result, sighting: Sighting, inspector: Inspector) -> bool:
    """A verdict is history, and stands whatever has changed since."""
    if known.status == "error":
        return False
    return bool(known.verdict) or (inspector.gave(known) and _shows_the_same(known, sighting))


def _index(pairs: array) -> HashIndex:
    keys, positions = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
    return HashIndex(keys, positions)


def _answer_key(row: Row) -> int:
    if row.file and row.file.picture:
        return frame_key(row.file.picture, row.frame)
    return text_hash(row.id)


def _shows_the_same(row: Result, sighting: Sighting) -> bool:
    """Whether the model would be given the pixels that it was given for `row`."""
    if row.file is None:
        return True
    here = sighting.file
    return (row.file.picture, row.file.orientation) == (here.picture, here.orientation)
