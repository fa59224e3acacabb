"""The rows of a results file that went to review, in clusters, strangest first."""

from collections import Counter
from pathlib import Path

import numpy as np

from ood_edge.calibrate.review.clusters import gather
from ood_edge.runtime.results.appearance import SKETCH_WIDTH
from ood_edge.runtime.results.photos import read_results
from ood_edge.runtime.results.row import Result


class ReviewQueue:
    """A snapshot. Labels play no part in it, so the same file always gives the same clusters.

    Attributes:
        classes: the names that the models used, commonest first.
        detectors: the ids of the bundles whose rows have boxes.
        widest_margin: the most by which a score passes its threshold.
    """

    def __init__(self, results: Path) -> None:
        self.path = results
        self._bytes = self._size()
        self.rows: dict[str, Result] = {}
        self.statuses: Counter[str] = Counter()
        self.detectors: set[str] = set()
        names: Counter[str] = Counter()
        for row in read_results(results):
            self.statuses[row.status] += 1
            if row.status == "review":
                self.rows[row.id] = row
            if row.detections is not None:
                self.detectors.add(row.bundle_id)
            if row.label is not None:
                names[row.label] += 1
            for guess in row.top_labels:  # A runner-up is listed, but not counted.
                names.setdefault(guess.label, 0)
            for box in row.detections or ():
                names[box.label] += 1
                for guess in box.top_labels:
                    names.setdefault(guess.label, 0)
        self.classes = [name for name, _ in names.most_common()]
        excesses = ((row.ood_score or 0) - row.threshold for row in self.rows.values() if row.looks)
        self.widest_margin = max(excesses, default=0.0)
        self.clusters = _clusters(list(self.rows.values()))
        self.cluster_of = {row.id: n for n, cluster in enumerate(self.clusters) for row in cluster}

    @property
    def stale(self) -> bool:
        """Whether `run` has written to the file since."""
        return self._size() not in (self._bytes, None)

    def _size(self) -> int | None:
        try:
            return self.path.stat().st_size
        except OSError:
            return None


def strangeness(row: Result) -> tuple[float, float]:
    """Lowest for the strangest. P-values compare across bundles, and scores break their ties."""
    return row.p_value or 0.0, -(row.ood_score or 0.0)


def _clusters(rows: list[Result]) -> list[list[Result]]:
    by_bundle: dict[str, list[Result]] = {}
    for row in sorted(rows, key=strangeness):
        by_bundle.setdefault(row.bundle_id, []).append(row)
    ranked = []
    for own in by_bundle.values():  # One bundle's sketches mean nothing to another's.
        vectors = np.zeros((len(own), SKETCH_WIDTH), np.float32)
        for vector, row in zip(vectors, own, strict=True):
            if row.looks is not None and len(row.looks.sketch) == SKETCH_WIDTH:
                vector[:] = row.looks.vector()
        starts: dict[str, tuple[float, float]] = {}
        for numbers in gather(vectors, [row.event for row in own]):
            cluster = [own[number] for number in numbers]
            rank = strangeness(cluster[0])  # The pieces of a long burst all take the first's.
            ranked.append((starts.setdefault(_burst(cluster[0]), rank), _in_time_order(cluster)))
    return [cluster for _, cluster in sorted(ranked, key=lambda pair: pair[0])]


def _burst(row: Result) -> str:
    return row.event or row.id


def _in_time_order(cluster: list[Result]) -> list[Result]:
    """The bursts stay in their order, and each one's frames go as they were taken."""
    places = {burst: place for place, burst in enumerate(map(_burst, cluster))}
    in_time = sorted(cluster, key=lambda r: (r.captured_at or "", r.source or "", r.frame or 0))
    return sorted(in_time, key=lambda row: places[_burst(row)])
