"""The row that a frame gets, if any, given what the results already say of its photo."""

import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.media.files import is_stream
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.predictors.stored_scores import StoredScores
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.hash_index import HashIndex, text_hash
from ood_edge.runtime.results.history import History, Row, path_of
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.run.record.recognition import Circumstances, Recogniser, hints
from ood_edge.runtime.run.record.sighting import Sighting, answer_key


class Recorder:
    """For a run with a results file. All its methods belong to the one thread that writes.

    Args:
        recall: called with each row that this calibration wrote, oldest first.
        score: scores a frame after all, when a stored answer turns out not to serve.
        wants_pictures: whether each new photo needs the model, for its heatmap or its boxes.

    Attributes:
        answers: for a `Sighter`.
        earlier_verdicts: how many of the parts seen keep a verdict that other settings gave.
    """

    def __init__(
        self,
        file: ResultsFile,
        stored: StoredScores,
        circumstances: Circumstances,
        *,
        recall: Callable[[Digest], None],
        score: Callable[[Frame], Result],
        wants_pictures: bool,
    ) -> None:
        self._file, self._stored, self._score = file, stored, score
        self._run, self._wants_pictures = circumstances, wants_pictures
        self.next_sequence = self.earlier_verdicts = 0
        answers, hinted = array("q"), array("q")
        rows = file.resume(latest_only=not circumstances.sources)
        history = History(self._survey(rows, recall, answers, hinted))
        self.answers = _index(answers)
        self._recogniser = Recogniser(file, history, _index(hinted), circumstances)

    def _survey(
        self,
        rows: Iterable[tuple[int, Digest]],
        recall: Callable[[Digest], None],
        answers: array,
        hinted: array,
    ) -> Iterator[tuple[int, Digest]]:
        """Pass on the rows of files. A camera's frames never come again, so they take no room."""
        for position, row in rows:
            self.next_sequence = 1 + (self.next_sequence if row.sequence is None else row.sequence)
            if row.calibration_id == self._run.calibration_id:
                recall(row)
            if row.file is None:
                if is_stream(row.source):
                    continue
                for key in hints(row):
                    hinted.extend((key, position))
            if row.status != "error" and (row.verdict or self._serves(row)):
                picture = row.file and row.file.picture
                key = answer_key(picture, row.frame) if picture else answer_key(row.id)
                answers.extend((key, position))
            yield position, row

    def row_for(self, sighting: Sighting) -> Result | None:
        """None if the results already say all that there is to say."""
        if sighting.frame.file is None:
            return sighting.result
        known = self._recogniser.find(sighting)
        if known is None:
            return self._with_new_id(self._answer(sighting))
        last = self._recogniser.last_at(sighting)
        if sighting.failed:
            is_said = last and (last.id, last.status) == (known.id, "error")
            return None if is_said else replace(self._answer(sighting), id=known.id)
        if not self._stands(known, sighting):
            return replace(self._answer(sighting, known), id=known.id, kept=known.kept)
        if known.verdict and not self._run.gave(known):
            self.earlier_verdicts += 1
        is_said = last and (last.id, last.status) == (known.id, known.status)
        if is_said and (self._recogniser.was_met(known.id) or not _has_changed(known, sighting)):
            return None
        ends_a_failure = last is not None and last.status == "error"  # Listeners must hear that.
        return replace(_as_seen(known, sighting), repeat=not ends_a_failure)

    def repeat_of(self, sighting: Sighting) -> Result | None:
        """The row that `row_for` saw no need to write again."""
        known = None if sighting.failed else self._recogniser.find(sighting)
        return known and replace(_as_seen(known, sighting), repeat=True)

    def write(self, result: Result) -> Result:
        result = replace(result, sequence=self.next_sequence)
        self._recogniser.add(result, self._file.append(result))
        self.next_sequence += 1
        return result

    def _serves(self, row: Row) -> bool:
        return self._run.gave(row) or self._stored.fits(row)

    def _stands(self, known: Result, sighting: Sighting) -> bool:
        """A verdict is history, and stands whatever has changed since."""
        if known.status == "error":
            return False
        if known.verdict:
            return True
        return self._run.gave(known) and _shows_the_same(known, sighting)

    def _answer(self, sighting: Sighting, known: Result | None = None) -> Result:
        if sighting.result is not None:
            return replace(sighting.result, **sighting.origin)
        twin = None
        if sighting.stored_at is not None and not self._wants_pictures:
            twin = self._file.reader.row_at(sighting.stored_at)
        for row in (known, twin and replace(twin, kept=None, picture=None)):
            if row and not row.error and self._stored.fits(row) and _shows_the_same(row, sighting):
                judged = self._stored.judge(_as_seen(row, sighting))
                now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
                return replace(judged, id=sighting.frame.id, processed_at=now, repeat=False)
        return self._score(sighting.frame)

    def _with_new_id(self, result: Result) -> Result:
        """The id of a file's path and bytes may belong to a photo that was there before."""
        if self._recogniser.is_taken(result.id):
            return replace(result, id=secrets.token_hex(16))
        return result


class PassingRecorder:
    """For a run with no results file, which knows only what it has seen itself."""

    def __init__(self, is_watching: bool) -> None:
        self.answers = HashIndex()
        self.next_sequence = self.earlier_verdicts = 0
        self._seen = HashIndex() if is_watching else None

    def row_for(self, sighting: Sighting) -> Result | None:
        assert sighting.result is not None
        result = replace(sighting.result, **sighting.origin)
        if self._seen is None or result.file is None:
            return result
        if self._seen.last(key := text_hash(result.id)) is None:
            self._seen.add(key, 0)
            return result
        return replace(result, id=secrets.token_hex(16)) if sighting.frame.rewritten else None

    def write(self, result: Result) -> Result:
        self.next_sequence += 1
        return replace(result, sequence=self.next_sequence - 1)


def _index(pairs: array) -> HashIndex:
    keys, positions = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
    return HashIndex(keys, positions)


def _as_seen(row: Result, sighting: Sighting) -> Result:
    return replace(row, **sighting.origin)


def _shows_the_same(row: Result, sighting: Sighting) -> bool:
    """Whether the model would be given the pixels that it was given for `row`."""
    if row.file is None:
        return True
    here = sighting.origin["file"]
    return (row.file.picture, row.file.orientation) == (here.picture, here.orientation)


def _has_changed(known: Result, sighting: Sighting) -> bool:
    fields = ("source", "root", "captured_at")
    if any(getattr(known, name) != sighting.origin[name] for name in fields):
        return True
    return path_of(known) != sighting.origin["file"].path
