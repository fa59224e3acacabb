"""Stored calibration scores, and the p-values that they give."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ood_edge.runtime.bundle.limits import Limits

CALIBRATION_VERSION = 2
"""Version 1 has one fixed confidence, counts groups, and treats every camera alike."""


class Policy(msgspec.Struct, frozen=True):
    """What the user asked for."""

    score: str
    review_rate: float
    confidence: float | None
    review_below: float
    """The least confidence for a label, while `max_error` is off."""
    min_confidence: float | None = None
    """Detectors only."""
    classify: tuple[str, ...] = ()
    classifier_score: str | None = None
    """Pairs only: the detector's classes whose boxes the classifier sees, and its score."""
    catch: float | None = None
    """The least share of frames like `Calibration.unknown` to call unfamiliar."""
    boxes: bool = False
    """Whether the animals came from `--boxes`, and not from the bundle's own finder."""
    max_error: float | None = None
    """The largest share of accepted labels that may be wrong."""
    max_miss: float | None = None
    """The largest share of frames with an animal or a defect to accept as empty or good."""

    @property
    def scoring(self) -> list[Any]:
        """The settings that change a row's raw scores, not only what is made of them."""
        given = ["boxes"] if self.boxes else []  # Without them, rows keep their `scoring_id`.
        return [self.score, self.min_confidence, self.classify, self.classifier_score, *given]


class CalibrationImages(msgspec.Struct, frozen=True):
    """One entry an image, in the order of every record's lists."""

    fingerprint: str
    names: list[str]
    labels: list[str]
    groups: list[int]
    classes: list[str]
    """Those that the images show."""
    sizes_wh: list[tuple[int, int]] = []
    """The few sizes that the frames have. Empty if their sizes vary freely."""
    hashes: list[int] = []
    """Of each image's pixels. Version 0.1.0 stored none."""
    sites: list[int] = []
    """Empty unless each image has one."""
    has_new_sites: bool = False
    """Whether every image was scored by a model that had learnt nothing from its site."""
    has_named_groups: bool = False
    """Whether the labels gave each image its group."""


class BoxRecord(msgspec.Struct, frozen=True):
    """Every box that a detector would emit for the calibration images."""

    images: list[int]
    scores: dict[str, list[float]]
    precision: float | None
    recall: float | None
    """None where the labels have no boxes."""
    given: list[int] = []
    wrong: list[int] = []
    """For each image, how many of its boxes count, and how many of those are wrong."""


class Record(msgspec.Struct, frozen=True):
    """What one graph gave for the calibration images, on one backend."""

    graph: str
    backend: str
    backend_details: str
    fingerprint: str
    scores: dict[str, list[float]]
    probes: dict[str, list[list[float]]]
    guesses: list[list[tuple[str, float]]] = []
    """Each image's best labels with their confidences, if the model gives such."""
    predicted: list[int] = []
    """In their place, version 0.1.0 stored the best label's class number."""
    confidences: list[float] = []
    box_confidences: list[float] = []
    """As in `Evidence`. Only detectors and pairs have the second."""
    crowded: list[int] = []
    damaged: list[int] = []
    """The numbers of the images that go to review for these reasons."""
    boxes: BoxRecord | None = None
    classifier: "Record | None" = None
    """Pairs only: the classifier's graph and probes."""
    threshold: float = 0.0
    """A deciding score strictly above this is `unfamiliar`."""
    threshold_for: str = "review_rate"
    """The field of `Policy` whose promise needed the strictest threshold."""
    unknown_scores: dict[str, list[float]] = {}
    """Those of `Calibration.unknown`, if this backend or one that reproduces it scored them."""
    limits: Limits | None = None
    """For frames, if `max_error` or `max_miss` set them: ask `Calibration.limits`."""
    event_limits: Limits | None = None

    @property
    def parts(self) -> list["Record"]:
        """In the order of `Bundle.parts`."""
        return [self, self.classifier] if self.classifier else [self]


class Calibration(msgspec.Struct, frozen=True):
    bundle_id: str
    created_at: str
    policy: Policy
    images: CalibrationImages
    records: list[Record]
    scoring_changed: bool = False
    """Whether an earlier calibration is known to have had another `Policy.scoring`."""
    unknown: CalibrationImages | None = None
    """The samples that `calibrate --unknown` was last shown. Their labels are their kinds."""
    good_classes: list[str] = []
    """The labels that say that a part has no defect."""
    counts_sites: bool = False
    """Whether the promises count sites, not groups, and so hold for a new camera."""
    cameras: "dict[str, Calibration]" = {}
    """Those with thresholds of their own. All share this one's `Policy.scoring`."""
    format_version: int = 1
    id: str = ""

    @property
    def units(self) -> list[int]:
        """For each image, the number of what the promises count."""
        return self.images.sites if self.counts_sites else self.images.groups

    def name_for(self, camera: str | None) -> str | None:
        """The key of `cameras` that serves a row's `camera`: the longest that fits.

        A name fits if it is that camera, or its folder, or the end of the folder's path.
        """
        if camera is None or not self.cameras:
            return None
        folder = camera.rpartition(" (")[0] if camera.endswith(")") else camera
        paths = [f"/{one}".replace("\\", "/") for one in (camera, folder)]

        def fits(name: str) -> bool:
            end = "/" + name.replace("\\", "/").strip("/")
            return name == camera or any(path.endswith(end) for path in paths)

        return max(filter(fits, self.cameras), key=len, default=None)

    def for_camera(self, camera: str | None) -> "Calibration":
        name = self.name_for(camera)
        return self if name is None else self.cameras[name]

    def limits(self, record: Record) -> Limits:
        return record.limits or Limits(record.threshold, self.policy.review_below)

    def records_of(self, graph: str, backend: str) -> list[Record]:
        """Those of `graph`, with the one that `backend` made first."""
        records = [record for record in self.records if record.graph == graph]
        return sorted(records, key=lambda record: record.backend != backend)

    def record_like(self, other: Record) -> Record:
        """Of the same graph as another calibration's, which this one must have a record of."""
        records = self.records_of(other.graph, other.backend)
        return min(records, key=lambda record: record.fingerprint != other.fingerprint)

    def rate_in_force(self, record: Record) -> float:
        """The share of known frames that `record` should call unfamiliar.

        That is the review rate, unless another promise overruled it.
        """
        if record.threshold_for == "review_rate":
            return self.policy.review_rate
        p_values = PValues(record.scores[self.policy.score], self.units)
        return p_values.rate_past(record.threshold)


def group_weights(groups: Any) -> NDArray[np.float64]:
    """Each image's share of its group, so that every group counts once."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1.0 / sizes[index]


class PValues:
    """The hierarchical conformal p-value, p(s) = (1 + sum_g #{s_gi >= s} / n_g) / (G + 1).

    See Lee, Barber and Willett, "Distribution-free inference with hierarchical data",
    arXiv:2306.06342.
    """

    def __init__(self, scores: Any, groups: Any) -> None:
        order = np.argsort(scores)
        self.sorted_scores = np.asarray(scores, dtype=np.float64)[order]
        at_or_above = np.append(np.cumsum(group_weights(groups)[order][::-1])[::-1], 0.0)
        # Rounded, so that a sum of thirds cannot land a hair above the review rate.
        self._values = np.round((1 + at_or_above) / (len(np.unique(groups)) + 1), 10)

    def __call__(self, scores: Any) -> Any:
        return self._values[np.searchsorted(self.sorted_scores, scores, side="left")]

    def rate_past(self, threshold: float) -> float:
        """The largest p-value that a score above `threshold` can get."""
        return float(self(np.nextafter(threshold, np.inf)))
