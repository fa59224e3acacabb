"""An audit: a random sample of a run's events, accepted ones included, for a person to label.

    audit = draw_audit(results)             # once; `open_audit(results)` after that
    audit.waiting(labels)                   # the events to show, in this order
    audit.result(labels)                    # the true error, overall and for each camera

`labels` are the run's ordinary labels: `read_labels(results)`, or `LabelsFile.labels`.
"""

import heapq
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from ood_edge.calibrate.review.audit_result import AuditResult, LabelledEvent, measure
from ood_edge.calibrate.review.originals import has_file
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import Label
from ood_edge.runtime.media.video import is_video
from ood_edge.runtime.results.photos import label_of, read_results
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath, read_document, short_hash, write_document

DEFAULT_EVENTS = 200
EVENTS_A_CAMERA = 20
"""Each camera gets this many, if the audit is large enough, before the busy ones get more."""

_VERSION = 1


class _Member(msgspec.Struct, frozen=True):
    camera: str
    frames: list[str]


class _Drawn(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = _VERSION
    members: list[_Member]
    cameras: list[tuple[str, int]]
    """Each one's events, of which the members are a sample."""
    frames: int
    calibrations: list[str]


class Audit:
    """The sample as it was drawn, with each frame's row as it is now.

    Attributes:
        events: each one's rows. Any number of them, taken from the start, is a random sample.
    """

    def __init__(self, results: Path, drawn: _Drawn) -> None:
        self._drawn = drawn
        wanted = {frame for member in drawn.members for frame in member.frames}
        rows: dict[str, Result] = {}
        self._frames_now = self._frames_trained_on = 0
        for row in read_results(results):
            if row.status != "error":
                self._frames_now += 1
                self._frames_trained_on += row.trained_on
                rows.update(dict.fromkeys(wanted.intersection((row.id, *row.earlier_ids)), row))
        found = [
            (
                member.camera,
                list({rows[f].id: rows[f] for f in member.frames if f in rows}.values()),
            )
            for member in drawn.members
        ]
        self._cameras = [camera for camera, event in found if event]
        self.events = [event for _, event in found if event]

    def waiting(self, labels: dict[str, Label]) -> list[list[Result]]:
        """The events with a frame that has no label yet. "Cannot tell" is a label."""
        return [event for event in self.events if not all(_answer(r, labels) for r in event)]

    def counted(self, labels: dict[str, Label]) -> list[LabelledEvent]:
        """The events up to the first that waits. Someone chose those labelled out of turn.

        Until the audit is finished, they end with one that was wholly accepted. Any just after
        that may have their labels only because the model doubted them.
        """
        counted: list[LabelledEvent] = []
        for camera, event in zip(self._cameras, self.events, strict=True):
            frames = [(row, label) for row in event if (label := _answer(row, labels))]
            if len(frames) < len(event):
                while counted and any(row.status != "accept" for row, _ in counted[-1].frames):
                    counted.pop()
                break
            counted.append(LabelledEvent(camera, frames))
        return counted

    def result(self, labels: dict[str, Label]) -> AuditResult:
        drawn = self._drawn
        rows = [row for event in self.events for row in event]
        counted = self.counted(labels)
        # A later model may have learnt from this very audit.
        new = [event for event in counted if not any(row.trained_on for row, _ in event.frames)]
        overall, cameras = measure(new, dict(drawn.cameras))
        return AuditResult(
            overall=overall,
            cameras=cameras,
            events_drawn=len(drawn.members),
            events_waiting=len(self.waiting(labels)),
            events_gone=len(drawn.members) - len(self.events),
            events_trained_on=len(counted) - len(new),
            frames_trained_on=self._frames_trained_on,
            frames_not_saved=sum(not row.kept and not has_file(row) for row in rows),
            frames_added=max(0, self._frames_now - drawn.frames),
            frames_judged_again=sum(row.calibration_id not in drawn.calibrations for row in rows),
        )


def audit_path(results: Path) -> Path:
    """`results.jsonl` has its audit in `results.audit.json`."""
    return results.with_name(f"{results.name.removesuffix('.jsonl')}.audit.json")


def open_audit(results: StrPath) -> Audit | None:
    """None if none has been drawn."""
    drawn = _read(Path(results))
    return Audit(Path(results), drawn) if drawn else None


def draw_audit(results: StrPath, events: int = DEFAULT_EVENTS) -> Audit:
    """Draw `events` whole events from the results as they are now, and store the choice.

    An event's turn comes from a hash of its photos' ids. So drawing again gives the same sample,
    which can only grow or take in new rows. Every camera gets at least one event. No event is
    drawn that has a frame on which the model was trained.
    """
    if events < 1:
        raise OodEdgeError(f"An audit needs at least 1 event, not {events}.")
    path = Path(results)
    members = earlier.members if (earlier := _read(path)) else []
    events = max(events, len(members))
    ids_of: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    trained_on, calibrations = set(), set()
    for row in read_results(path):
        if row.status != "error":
            ids_of[camera_of(row), group_of(row) or row.id].append(row.id)
            calibrations.add(row.calibration_id)
            if row.trained_on:
                trained_on.add(row.id)
    if not ids_of:
        raise OodEdgeError(f"Every row of {path} is an error, so there is nothing to audit.")
    # Those that were drawn before stay, so that their labels stay fair for the next build.
    trained_on -= {frame for member in members for frame in member.frames}
    cameras: defaultdict[str, list[list[str]]] = defaultdict(list)
    for (camera, _), ids in ids_of.items():
        if trained_on.isdisjoint(ids):
            cameras[camera].append(ids)
    if not cameras:
        raise OodEdgeError(
            f"The model was trained on every event of {path}, so an audit would flatter it. "
            "Run it on other photos, and audit those."
        )
    sizes = {camera: len(cameras[camera]) for camera in sorted(cameras)}
    # Hashed again, since the least of many ids is low, which would favour long events.
    turns = {
        camera: iter(sorted(own, key=lambda ids: short_hash(min(ids))))
        for camera, own in cameras.items()
    }
    drawn = _Drawn(
        members=[_Member(camera, next(turns[camera])) for camera in _deal(sizes, events)],
        cameras=list(sizes.items()),
        frames=sum(map(len, ids_of.values())),
        calibrations=sorted(calibrations),
    )
    write_document(audit_path(path), drawn, indent=None)
    return Audit(path, drawn)


def group_of(row: Result) -> str | None:
    """Frames of one video are near copies, even with no event."""
    is_video_file = row.frame is not None and row.source and is_video(row.source)
    return row.event or (_as_text(row.source or "") if is_video_file else None)


def camera_of(row: Result) -> str:
    return _as_text(row.camera or "")


def _as_text(name: str) -> str:
    """A file's name may not be valid UTF-8."""
    return name.encode("utf-8", "backslashreplace").decode()


def _deal(sizes: dict[str, int], events: int) -> list[str]:
    """The camera of each member: in rounds at first, and then in proportion to their events."""
    dealt: list[str] = []
    taken: Counter[str] = Counter()
    queue = [(0, 0.0, camera) for camera in sizes]
    while queue and len(dealt) < max(events, len(sizes)):
        camera = heapq.heappop(queue)[2]
        dealt.append(camera)
        taken[camera] += 1
        if taken[camera] < sizes[camera]:
            turn = min(taken[camera], EVENTS_A_CAMERA), taken[camera] / sizes[camera]
            heapq.heappush(queue, (*turn, camera))
    return dealt


def is_unaudited(label: Label | None) -> bool:
    """A label that the frame only got from its visit may not be true of it."""
    return label is None or label.unseen


def _answer(row: Result, labels: dict[str, Label]) -> Label | None:
    label = label_of(row, labels)
    return None if is_unaudited(label) else label


def _read(results: Path) -> _Drawn | None:
    if not (path := audit_path(results)).exists():
        return None
    remedy = "Delete it and draw the audit again, which chooses the same events."
    return read_document(path, _Drawn, version=_VERSION, remedy=remedy)
