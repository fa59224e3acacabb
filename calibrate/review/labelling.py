"""A person at work on a queue: what waits, what comes next, and which answers are valid."""

import unicodedata
from datetime import datetime, timezone

import msgspec
import numpy as np

from ood_edge.calibrate.data.formats.boxes import MAX_BOXES_A_FRAME
from ood_edge.calibrate.data.samples import label_key
from ood_edge.calibrate.review.originals import Originals
from ood_edge.calibrate.review.queue import ReviewQueue
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from ood_edge.runtime.results.photos import label_of
from ood_edge.runtime.results.row import Result

MAX_NAME = 100


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    """A `Label` as the page sends it."""

    label: str | None = None
    boxes: list[LabelledBox] | None = None


class Labelling:
    """Only `row` may be called from several threads."""

    def __init__(self, queue: ReviewQueue, file: LabelsFile, originals: Originals) -> None:
        self.file, self.originals = file, originals
        self._use(queue)

    def _use(self, queue: ReviewQueue) -> None:
        self.queue = queue
        self.originals.expect(queue.rows.values())
        self._waiting = np.array([self._count(n) for n in range(len(queue.clusters))], int)
        self._list_classes()

    def _list_classes(self) -> None:
        self.classes = {label_key(name): name for name in self.queue.classes}
        """Each one's spelling, by `label_key`: the models' classes, then people's."""
        self._learn(self.file.labels)

    def reload(self) -> None:
        self._use(ReviewQueue(self.queue.path))

    @property
    def waiting(self) -> int:
        return int(self._waiting.sum())

    def row(self, identifier: str) -> Result:
        if (row := self.queue.rows.get(identifier)) is None:
            raise OodEdgeError("That frame is not under review. Reload the page.")
        return row

    def waiting_from(self, cluster: int, step: int = 1) -> int | None:
        """The first cluster with frames that wait, from `cluster` on, going round at the end."""
        if not len(open_clusters := np.flatnonzero(self._waiting)):
            return None
        return int(open_clusters[(step * (open_clusters - cluster) % len(self._waiting)).argmin()])

    def label(self, answers: dict[str, Answer]) -> None:
        """Save the answers as one decision, or refuse them all."""
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        labels = {key: self._check(self.row(key), answer, now) for key, answer in answers.items()}
        self.file.add(labels)
        self._learn(labels)
        self._recount(list(labels))

    def undo(self) -> list[str]:
        """Take back the latest decision, and return the ids of its frames."""
        identifiers = self.file.latest
        self.file.undo()
        self._recount(identifiers)
        self._list_classes()  # A mistyped name goes with its last label.
        return identifiers

    def _count(self, cluster: int) -> int:
        labels = self.file.labels
        return sum(label_of(row, labels) is None for row in self.queue.clusters[cluster])

    def _recount(self, identifiers: list[str]) -> None:
        cluster_of = self.queue.cluster_of
        for cluster in {cluster_of[key] for key in identifiers if key in cluster_of}:
            self._waiting[cluster] = self._count(cluster)

    def _learn(self, labels: dict[str, Label]) -> None:
        names = [label.label for label in labels.values()]
        names += [box.label for label in labels.values() for box in label.boxes or ()]
        for name in dict.fromkeys(filter(None, names)):
            self.classes.setdefault(label_key(name), name)

    def _check(self, row: Result, answer: Answer, now: str) -> Label:
        if answer.label is None and answer.boxes is None:
            return Label(now)
        wants_boxes = row.bundle_id in self.queue.detectors
        if (answer.label if wants_boxes else answer.boxes) is not None:
            raise OodEdgeError("A detector's frame takes boxes, and a classifier's takes a label.")
        self.originals.require(row)
        if answer.boxes is None:
            return Label(now, label=self._spell(answer.label or ""))
        if len(answer.boxes) > MAX_BOXES_A_FRAME:
            raise OodEdgeError(f"A frame takes at most {MAX_BOXES_A_FRAME} boxes. Delete some.")
        boxes = (LabelledBox(_place(b.xyxy_px, row), self._spell(b.label)) for b in answer.boxes)
        orientation = row.file.orientation if row.file else None
        return Label(now, boxes=tuple(boxes), orientation=orientation)

    def _spell(self, typed: str) -> str:
        return self.classes.get(label_key(typed)) or _clean_name(typed)


def _clean_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not 0 < len(name) <= MAX_NAME or any(unicodedata.category(c) == "Cc" for c in name):
        raise OodEdgeError(f"A class needs a name of 1 to {MAX_NAME} printable characters.")
    return name


def _place(xyxy_px: tuple[float, ...], row: Result) -> tuple[float, float, float, float]:
    sides = (row.width or 0, row.height or 0) * 2
    left, top, right, bottom = np.clip(xyxy_px, 0, sides).round(2).tolist()
    if not (left < right and top < bottom):
        raise OodEdgeError("A box has no area inside the frame. Delete it, and draw it again.")
    return left, top, right, bottom
