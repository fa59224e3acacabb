"""What the product calls things. A model of good parts has a production line's words."""

from dataclasses import dataclass

from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.results.row import Result


@dataclass(frozen=True, kw_only=True)
class Words:
    has_labels: bool
    """If not, the model's one label, its confidence and its accuracy say nothing."""
    known: str
    unknown: str
    image: str
    frame: str
    """`known` or `unknown` goes before either of these, and an s makes their plurals."""
    flagged: str
    """What happens past the threshold."""
    false_alarm: str
    """The same, when it happens to a known frame."""
    false_alarms: str
    sent: str
    """What happens for any reason."""
    doubted: str
    """As in `other doubts sent 3 more`."""
    missed: str
    misses: str
    """For unknown frames that are accepted."""
    misses_title: str
    false_alarms_title: str
    rate: str
    """What `--review-rate` sets."""
    kind: str
    """What the subfolders of `--unknown` name."""
    group: str
    check: str
    """What to do about a known image that looks strange."""

    def model(self, card: ModelCard) -> str:
        if card.animals:
            return "model of animals"
        return card.kind if self.has_labels else "model of good parts"


OF_CLASSES = Words(
    has_labels=True,
    known="known",
    unknown="unknown",
    image="image",
    frame="frame",
    flagged="called unfamiliar",
    false_alarm="called unfamiliar",
    false_alarms="false alarms",
    sent="sent to review",
    doubted="sent",
    missed="slip through",
    misses="missed",
    misses_title="Unknown, but accepted",
    false_alarms_title="Known, but called unfamiliar",
    rate="review rate",
    kind="unknown",
    group="burst or event",
    check="Check their labels",
)

OF_GOOD_PARTS = Words(
    has_labels=False,
    known="good",
    unknown="bad",
    image="part",
    frame="part",
    flagged="stopped",
    false_alarm="stopped as false rejects",
    false_alarms="false rejects",
    sent="stopped",
    doubted="stopped",
    missed="escape",
    misses="escapes",
    misses_title="Escapes, or bad parts that passed",
    false_alarms_title="False rejects, or good parts that were stopped",
    rate="false-reject rate",
    kind="defect",
    group="part",
    check="Check that they are good parts",
)


def choose_words(only_good_parts: bool) -> Words:
    return OF_GOOD_PARTS if only_good_parts else OF_CLASSES


def words_for(card: ModelCard) -> Words:
    return choose_words(predictor_type(card.kind).knows_only_good_parts(card))


def words_for_row(row: Result) -> Words:
    """For where the bundle is not at hand. A model with a choice of labels ranks two or more."""
    is_one_label = row.label is not None and row.detections is None
    return choose_words(is_one_label and len(row.top_labels) < 2)
