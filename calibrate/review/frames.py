"""Every frame of a results file, as a few numbers each, so that 100,000 can be sifted at once."""

import gc
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from ood_edge.calibrate.conversion.calling import call_event
from ood_edge.calibrate.review.audit import group_of
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.words import words_for_row
from ood_edge.runtime.results.appearance import SKETCH_WIDTH
from ood_edge.runtime.results.categories import ANIMAL
from ood_edge.runtime.results.file import ResultsReader
from ood_edge.runtime.results.photos import Photo, Photos
from ood_edge.runtime.results.row import Digest, Limits, Result

_SAMPLED_ROWS = 200
_NO_SKETCH = bytes(SKETCH_WIDTH)


class _Box(msgspec.Struct, gc=False):
    label: str


class _Looks(msgspec.Struct, gc=False):
    sketch: bytes


class _Brief(Digest, frozen=True, kw_only=True, gc=False):
    """The fields of a `Result` that sifting reads. Skipping the rest is quick."""

    label: str | None = None
    p_value: float | None = None
    detections: tuple[_Box, ...] | None = None
    looks: _Looks | None = None
    event_limits: Limits | None = None


@dataclass(frozen=True)
class Model:
    """What a bundle's rows tell of it."""

    boxed: bool = False
    """Its frames take boxes, not a label."""
    has_labels: bool = True
    """False for a model of good parts."""
    finds_animals: bool = False
    """Its `looks` are those of an animal's crop."""
    is_starter: bool = False
    """It finds animals, and names no species."""


class Frames:
    """A snapshot, in which labels play no part. Each array has an entry a frame.

    Attributes:
        numbers: each frame's place in the arrays, under every id that it has had.
        said: the names that the model gave each frame.
        classes: the names that the models used, commonest first.
        visit: the number of the frame's visit. A part, and a frame that takes boxes, is alone.
        doubted: whether the frame went to review.
        visit_doubted: whether its visit waits for its label. It begins as `doubted`, and
            `call_events` makes it follow the call that the exports give the event.
        rank: lowest for the frame to show first.
    """

    def __init__(self, results: Path) -> None:
        self.path = results
        self._bytes = self._size()
        with ExitStack() as stack, no_garbage_collection():
            self._index(self._read(stack))
            self.close = stack.pop_all().close

    def _read(self, stack: ExitStack) -> list[_Brief]:
        briefs: list[_Brief] = []

        def scan(reader: ResultsReader) -> Iterator[tuple[int, Digest]]:
            for position, brief in reader.scan(_Brief):
                briefs.append(cast(_Brief, brief))
                yield position, brief

        self._photos = stack.enter_context(Photos(self.path, scan))
        history = self._photos.history
        self._rows: list[int] = history.true_rows().tolist()
        for index in history.moved_with.keys() & self._rows:
            if row := self._row_at(index):
                place = {"source": row.source, "camera": row.camera, "event": row.event}
                briefs[index] = msgspec.structs.replace(briefs[index], **place)
        self._rows = [i for i in self._rows if not briefs[i].error or self._row_at(i)]
        return [briefs[index] for index in self._rows]

    def _index(self, rows: list[_Brief]) -> None:
        self.ids = [row.id for row in rows]
        self.numbers = {old: n for n, row in enumerate(rows) for old in row.earlier_ids}
        self.numbers.update(zip(self.ids, range(len(rows)), strict=True))
        self.failed = np.array([row.status == "error" for row in rows], bool)
        self.doubted = np.array([row.status == "review" for row in rows], bool)
        self.times = np.array([row.captured_at or "" for row in rows], "U23")
        self.cameras, self.camera = _numbered(row.camera or "" for row in rows)
        self.said = [_names(row) for row in rows]
        self._learn_models(rows)
        self.visit = _numbered(self._visit_keys(rows))[1]
        self.visit_doubted = self.doubted.copy()
        self._uncalled = _by_visit(rows, self.visit)
        self.rank = self._rank(rows)
        sketches = (row.looks.sketch if row.looks else b"" for row in rows)
        joined = b"".join(one if len(one) == SKETCH_WIDTH else _NO_SKETCH for one in sketches)
        self.sketches = np.frombuffer(joined, np.int8).reshape(-1, SKETCH_WIDTH)

    def call_events(self, most: int | None = None) -> bool:
        """Bring `visit_doubted` in line for more visits. Returns whether any was left to do."""
        taken = list(islice(self._uncalled, most))
        for frames in taken:
            if not self._is_doubted(frames):
                self.visit_doubted[list(frames)] = False
            elif not any(row.status == "review" for row in frames.values()):
                self.visit_doubted[list(frames)] = True
        return bool(taken)

    def _is_doubted(self, frames: dict[int, _Brief]) -> bool:
        """Whether the exports would leave this visit under review."""
        briefs = list(frames.values())
        if _have_one_voice(briefs):
            return briefs[0].status == "review"
        rows = list(filter(None, map(self.row, frames)))
        if not rows or (len(briefs) == 1 and (rows[0].verdict or not rows[0].top_labels)):
            return briefs[0].status == "review"
        return call_event([Photo(row, None, False) for row in rows]).status == "review"

    def __len__(self) -> int:
        return len(self.ids)

    def number(self, identifier: str) -> int:
        if identifier not in self.numbers:
            raise OodEdgeError(f"That frame is not in {self.path.name}. Reload the page.")
        return self.numbers[identifier]

    def row(self, number: int) -> Result | None:
        """None if it is damaged, or if its part of the results has been taken away."""
        return self._row_at(self._rows[number])

    def _row_at(self, index: int) -> Result | None:
        return next((photo.result for photo in self._photos.at([index])), None)

    def model_of(self, row: Result) -> Model:
        return self.models[row.bundle_id]

    @property
    def stale(self) -> bool:
        """Whether `run` has written to the file since."""
        return self._size() not in (self._bytes, None)

    def _size(self) -> int | None:
        try:
            return self.path.stat().st_size
        except OSError:
            return None

    def _learn_models(self, rows: list[_Brief]) -> None:
        bundles, self.bundle = _numbered(row.bundle_id for row in rows)
        self.models: dict[str, Model] = {}
        names: Counter[str] = Counter()
        for number, bundle in enumerate(bundles):
            own = np.flatnonzero((self.bundle == number) & ~self.failed).tolist()
            sample = list(filter(None, map(self.row, own[:_SAMPLED_ROWS])))
            counts = Counter(chain.from_iterable(map(self.said.__getitem__, own)))
            counts.update(dict.fromkeys(_runners_up(sample), 0))
            model = self.models[bundle] = _model(sample)
            if model.is_starter:
                del counts[ANIMAL]
            names.update(counts)
        self.classes = [name for name, _ in names.most_common()]

    def _visit_keys(self, rows: list[_Brief]) -> Iterator[Hashable]:
        lone = {key for key, model in self.models.items() if model.boxed or not model.has_labels}
        for number, row in enumerate(rows):
            is_alone = row.bundle_id in lone or row.verdict or row.status == "error"
            yield number if is_alone else group_of(cast(Result, row)) or number

    def _rank(self, rows: list[_Brief]) -> np.ndarray:
        """The strangest first. P-values compare across bundles, and scores break their ties."""
        p_values = np.array([row.p_value or 0.0 for row in rows])
        scores = np.array([row.ood_score or 0.0 for row in rows])
        # A starter's labels will calibrate the first model, so its visits come in a random order.
        starters = np.array([model.is_starter for model in self.models.values()], bool)
        draws = np.random.default_rng(0).random(len(rows))[self.visit]
        return np.lexsort((-scores, np.where(starters[self.bundle], draws, p_values))).argsort()


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for some takes a fifth of the time that reading does."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _numbered(keys: Iterable[Hashable]) -> tuple[list, np.ndarray]:
    """The distinct keys in the order in which they first come, and each key's place among them."""
    places: dict[Hashable, int] = {}
    numbers = np.array([places.setdefault(key, len(places)) for key in keys], np.int64)
    return list(places), numbers


def _by_visit(rows: list[_Brief], visits: np.ndarray) -> Iterator[dict[int, _Brief]]:
    """Each visit's rows by their numbers. It is lazy, since the page can open without most."""
    for _, numbers in groupby(visits.argsort(kind="stable").tolist(), key=visits.item):
        yield {number: rows[number] for number in numbers}


def _names(row: _Brief) -> tuple[str, ...]:
    if not row.detections or (len(row.detections) == 1 and row.detections[0].label == row.label):
        return () if row.label is None else (row.label,)
    return tuple(sorted({row.label or row.detections[0].label, *(b.label for b in row.detections)}))


def _runners_up(rows: list[Result]) -> Iterator[str]:
    for row in rows:
        for ranking in (row.top_labels, *(box.top_labels for box in row.detections or ())):
            yield from (guess.label for guess in ranking)


def _model(sample: list[Result]) -> Model:
    finds = any(row.detections is not None for row in sample)
    named = next((row for row in sample if row.label is not None), None)
    if named is None:
        return Model(boxed=finds)
    if finds:
        return Model(finds_animals=True, is_starter=any("untrained" in r.reasons for r in sample))
    return Model(has_labels=words_for_row(named).has_labels)


def _have_one_voice(rows: list[_Brief]) -> bool:
    """Then their visit's status is theirs, and no row need be read in full."""
    first = rows[0]
    return all(
        (row.status, row.label, row.event_limits) == (first.status, first.label, None)
        and not (row.status == "accept" and len(_names(row)) > 1)
        for row in rows
    )
