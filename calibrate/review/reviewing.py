"""A person at work on results. The page does nothing that a script cannot do here."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from ood_edge.calibrate.review.answers import Answer, ShownFrame, Visit, labels_for
from ood_edge.calibrate.review.audit import (
    DEFAULT_EVENTS,
    Audit,
    draw_audit,
    is_unaudited,
    open_audit,
)
from ood_edge.calibrate.review.frames import Frames
from ood_edge.calibrate.review.names import Names, Spelling, names_in, renamed
from ood_edge.calibrate.review.originals import Originals
from ood_edge.calibrate.review.visits import MAX_GROUP, Filter, Visits
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.labels import Label, LabelsFile
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.results.photos import label_of
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath

_WAITING = Filter()


class Review:
    """The one writer of the labels of `results`, for one thread. Any frame's id names its visit.

    Args:
        roots: where the folders that `run` was given are now, if they have moved.
        calls_at_first: call only this many events on opening, to be quick. The others wait as
            their frames do, until `frames.call_events` reaches them or nothing else is left.
    """

    def __init__(
        self, results: StrPath, *, roots: Sequence[StrPath] = (), calls_at_first: int | None = None
    ) -> None:
        self.path, self.roots, self._calls_at_first = Path(results), roots, calls_at_first
        self.originals = Originals(self.path, roots)
        with ExitStack() as stack:
            self.frames = Frames(self.path)
            stack.callback(lambda: self.frames.close())
            self.file = stack.enter_context(LabelsFile(self.path))
            self._index()
            self.close = stack.pop_all().close

    def _index(self) -> None:
        self.frames.call_events(self._calls_at_first)
        self.names = Names(self.frames, self.file.labels)
        self._visits = {by: Visits(self.frames, self.names, by_frame=by) for by in (False, True)}
        self._audit: Audit | None = None

    def reload(self) -> None:
        """Take in the rows that `run` has added."""
        earlier, self.frames = self.frames, Frames(self.path)
        earlier.close()
        self._index()

    def visits(self, *, by_frame: bool = False) -> Visits:
        return self._visits[by_frame]

    @property
    def has_visits(self) -> bool:
        """Whether any visit has more than one frame."""
        return len(self.visits()) < len(self.frames)

    def count(self, wanted: Filter = _WAITING) -> int:
        """How many visits match."""
        if wanted.status == "audit":
            return len(self._unaudited())
        return int(self._visits[wanted.by_frame].matching(wanted).sum())

    def next_group(self, wanted: Filter = _WAITING, *, seen: Iterable[str] = ()) -> list[Visit]:
        """The visits that the page shows next, or none. It passes over those with ids in `seen`."""
        passed = set(seen)
        if wanted.status == "audit":
            events = ([key for key in event if key not in passed] for event in self._unaudited())
            return self.group_of(next(filter(None, events), [])[:MAX_GROUP], wanted)
        visits = self._visits[wanted.by_frame]
        left_out = self._numbers(passed, visits)
        while (numbers := visits.group(wanted, left_out)) or self.frames.call_events():
            if group := self._show(numbers, visits):
                return group
            left_out += numbers  # Their rows are damaged.
        return []

    def group_of(self, identifiers: Iterable[str], wanted: Filter = _WAITING) -> list[Visit]:
        """The visits of these frames, as they are now."""
        is_audit = wanted.status == "audit"
        visits = self._visits[wanted.by_frame or is_audit]
        group = self._show(self._numbers(identifiers, visits), visits)
        if not is_audit:
            return group
        return [Visit(one.id, one.frames, one.model, is_unaudited(one.label)) for one in group]

    def first_visits(self, identifiers: Iterable[str]) -> list[str]:
        """An id for each visit of these frames, up to a group's worth."""
        visits = self.visits()
        numbers = self._numbers(identifiers, visits)[:MAX_GROUP]
        return [self.frames.ids[visits.members(number)[0]] for number in numbers]

    def label(self, answers: Mapping[str, Answer], *, by_frame: bool = False) -> None:
        """Save an answer for each visit, or `by_frame` for each frame, as one decision.

        Raises:
            OodEdgeError: if any answer is refused. None of them is saved then.
        """
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        visits, spell = self._visits[by_frame], Spelling(self.names.classes)
        labels: dict[str, Label] = {}
        for identifier, answer in answers.items():
            number = self.frames.number(identifier)
            visit = self._visit(int(visits.of_frame[number]), visits, waits=False)
            if visit is None:
                raise OodEdgeError(f"That frame's row in {self.path} is damaged. Run it again.")
            own = labels_for(visit, answer, now, spell)
            if answer.label is not None or answer.boxes is not None:
                self._require_picture(visit)
            if by_frame and len(self.visits().members(self.frames.visit[number])) > 1:
                own = {key: replace(label, alone=True) for key, label in own.items()}
            labels |= own
        self._add(labels)

    def rename(self, old: str, new: str) -> int:
        """Rename a class in people's labels, or merge it into `new`. Returns how many changed."""
        name = Spelling(known for known in self.names.classes if known != old)(new)
        having = {key: label for key, label in self.file.labels.items() if old in names_in(label)}
        if names_empty(name) and any(label.boxes for label in having.values()):
            raise OodEdgeError(f"A box cannot be {name}. Delete those boxes instead.")
        labels = {key: renamed(label, old, name) for key, label in having.items()}
        labels = {key: label for key, label in labels.items() if label != having[key]}
        if not labels:
            raise OodEdgeError(f"No label would change by renaming {old} to {name}.")
        self._add(labels)
        return len(labels)

    def undo(self) -> list[str]:
        """Take back the latest decision, and return the ids of its frames."""
        identifiers = self.file.latest
        self.file.undo()
        self.names.update(identifiers, self.file.labels)
        return identifiers

    def audit(self) -> Audit | None:
        """The one that has been drawn, if any."""
        self._audit = self._audit or open_audit(self.path)
        return self._audit

    def draw_audit(self, events: int = DEFAULT_EVENTS) -> Audit:
        self.reload()  # The audit is drawn from the file as it is now.
        self._audit = draw_audit(self.path, events)
        return self._audit

    def _add(self, labels: dict[str, Label]) -> None:
        self.file.add(labels)
        self.names.update(labels, self.file.labels)

    def _unaudited(self) -> list[list[str]]:
        """For each of the audit's events that has any, the frames that still need an answer."""
        audit, labels = self.audit(), self.file.labels
        events = (
            [row.id for row in sorted(event, key=_time) if is_unaudited(label_of(row, labels))]
            for event in (audit.events if audit else ())
        )
        return list(filter(None, events))

    def _numbers(self, identifiers: Iterable[str], visits: Visits) -> list[int]:
        frames = (self.frames.numbers.get(identifier) for identifier in identifiers)
        return list(dict.fromkeys(int(visits.of_frame[n]) for n in frames if n is not None))

    def _show(self, numbers: list[int], visits: Visits) -> list[Visit]:
        waiting = visits.waiting()
        group = list(filter(None, (self._visit(n, visits, bool(waiting[n])) for n in numbers)))
        self.originals.expect(frame.result for visit in group for frame in visit.frames)
        return group

    def _visit(self, number: int, visits: Visits, waits: bool) -> Visit | None:
        if not (rows := list(filter(None, map(self.frames.row, visits.members(number))))):
            return None
        frames = [
            ShownFrame(row, label_of(row, self.file.labels)) for row in sorted(rows, key=_time)
        ]
        return Visit(rows[0].id, frames, self.frames.model_of(rows[0]), waits)

    def _require_picture(self, visit: Visit) -> None:
        """Nobody can have seen a visit that has no picture."""
        rows = [frame.result for frame in visit.frames]
        if not any(map(self.originals.was_found, rows)):
            for row in rows[1:]:
                with suppress(ImageError):
                    self.originals.read(row)
                    return
            self.originals.read(rows[0])

    def __enter__(self) -> "Review":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _time(row: Result) -> tuple[str, str, int]:
    return row.captured_at or "", row.source or "", row.frame or 0
