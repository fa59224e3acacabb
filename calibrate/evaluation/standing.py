"""The few figures by which a model is judged, whether from calibration or from a test."""

from dataclasses import dataclass, field

from ood_edge.calibrate.data.samples import names_good_parts
from ood_edge.calibrate.summary import BundleSummary
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.predictors.words import Words, words_for
from ood_edge.runtime.results.categories import EMPTY, names_empty


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Shares are of known images, unless they say otherwise. None means nothing to count."""

    card: ModelCard
    policy: Policy
    calibration_groups: int
    is_test: bool
    """Else the images set the thresholds."""
    accepted: float | None
    wrong: float | None = None
    """Of the accepted labels, or a detector's accepted boxes."""
    lost: float | None = None
    right: float | None = None
    """Best guesses for images that show something; a detector's precision or recall, the lower."""
    mistakes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each class, its images with a wrong best guess, and all its images."""
    escapes: float | None = None
    """Of the unknown images, those accepted."""
    hardest_unknown: str | None = None
    breaks_promise: bool = False
    """Clearly, on a test."""
    lacks_sites: bool = False
    """The images are from several sites, and yet the promises cover no new camera."""
    lacks_empties: bool = False
    """As in `CalibrationSummary`."""

    @property
    def words(self) -> Words:
        return words_for(self.card)


def shows_nothing(label: str, card: ModelCard) -> bool:
    return names_empty(label) or names_good_parts(label) or label in card.good_classes


def word_for_nothing(card: ModelCard) -> str:
    """What the model calls a frame with no animal or defect: `empty`, or its good classes."""
    return " or ".join(name for name in card.classes if shows_nothing(name, card)) or EMPTY


def has_good_class(card: ModelCard) -> bool:
    return any(shows_nothing(name, card) and not names_empty(name) for name in card.classes)


def right_share(mistakes: dict[str, tuple[int, int]], card: ModelCard) -> float | None:
    """Empty frames are left out, since a survey that is mostly empty would flatter any model."""
    counts = [pair for label, pair in mistakes.items() if not shows_nothing(label, card)]
    total = sum(images for _, images in counts)
    return 1 - sum(wrong for wrong, _ in counts) / total if total else None


def calibration_standing(summary: BundleSummary) -> Standing:
    calibration = summary.calibration
    assert calibration is not None
    load, samples = calibration.workload, calibration.unknown
    right = right_share(load.mistakes, summary)
    if load.precision is not None and load.recall is not None:
        right = min(load.precision, load.recall)
    return Standing(
        card=summary,
        policy=calibration,
        calibration_groups=load.groups,
        is_test=False,
        accepted=1 - load.per_frame.review,
        wrong=load.frames.wrong if load.frames else None,
        lost=load.frames.lost if load.frames else None,
        right=right,
        mistakes=load.mistakes,
        escapes=1 - samples.caught / samples.images if samples else None,
        lacks_sites=calibration.sites > 1 and calibration.covers == "these_cameras",
        lacks_empties=calibration.lacks_empties,
    )
