"""The few lines with which `build`, `calibrate`, `evaluate` and the report all lead."""

from dataclasses import dataclass
from typing import Literal

from ood_edge.calibrate.evaluation.figure_text import counted, rounded
from ood_edge.calibrate.evaluation.judgement import Judgement, judge
from ood_edge.calibrate.evaluation.standing import calibration_standing, word_for_nothing
from ood_edge.calibrate.summary import BundleSummary
from ood_edge.runtime.results.categories import EMPTY

Topic = Literal["accepted", "wrong", "lost", "review", "escapes", "false rejects"]

NO_ESCAPES = "Escapes were not measured."


@dataclass(frozen=True)
class Ending:
    basis: str
    """What the figures were measured on."""
    lines: list[str]
    judgement: Judgement

    @property
    def verdict(self) -> str | None:
        weakness = self.judgement.weakness
        return f"This model is weak: {weakness}." if weakness else None


def claim(topic: Topic, nothing: str = EMPTY, answers: str = "images") -> str:
    """The rest of the sentence that a share begins. `nothing` is from `word_for_nothing`."""
    return {
        "accepted": "of the images were accepted.",
        "wrong": f"of the {answers} that the model accepted were wrong.",
        "lost": f"of the images that were not {nothing} were accepted as {nothing}.",
        "review": "of all the images went to a person.",
        "escapes": "of the bad parts passed: escapes.",
        "false rejects": "of the good parts were stopped: false rejects.",
    }[topic]


def calibration_ending(summary: BundleSummary) -> Ending:
    """Of a calibrated bundle."""
    assert summary.calibration is not None
    standing, load = calibration_standing(summary), summary.calibration.workload
    words, stopped = standing.words, load.per_frame.review
    shares: dict[Topic, float | None] = {
        "accepted": standing.accepted,
        "wrong": standing.wrong,
        "lost": standing.lost if load.can_say_empty and not standing.lacks_empties else None,
        "review": stopped,
    }
    if not words.has_labels:
        shares = {"escapes": standing.escapes, "false rejects": stopped}
    answers = "boxes" if summary.detector else "images"
    lines = [
        f"{rounded(value)} {claim(topic, word_for_nothing(summary), answers)}"
        for topic, value in shares.items()
        if value is not None
    ]
    if not words.has_labels and standing.escapes is None:
        lines.insert(0, NO_ESCAPES)
    basis = f"On the {counted(load.images, f'{words.known} {words.image}')} that set the thresholds"
    if load.groups < load.images:
        basis += f", counting each of their {load.groups:,} groups once"
    return Ending(f"{basis}:", lines, judge(standing))
