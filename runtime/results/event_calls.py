"""One answer for an event, from those of its frames. Calibration and `convert` both pool here."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.results.reasons import Evidence, review_reasons
from ood_edge.runtime.results.row import Guess, Reason


class Answer(NamedTuple):
    """What a model says of a frame or an event, before any threshold."""

    guesses: tuple[Guess, ...]
    """The surest first. There is at least one."""
    score: float

    @property
    def evidence(self) -> Evidence:
        best = self.guesses[0]
        return Evidence(self.score, best.confidence, says_empty=names_empty(best.label))


def pool(frames: Sequence[Answer]) -> Answer:
    """An event is empty only if all its frames are. Else those with an animal are averaged."""
    seen = [frame for frame in frames if not names_empty(frame.guesses[0].label)]
    if not seen:
        least_sure = min((frame.guesses[0] for frame in frames), key=lambda g: g.confidence)
        return Answer((least_sure,), fmean(frame.score for frame in frames))
    totals: defaultdict[str, float] = defaultdict(float)
    for frame in seen:
        for guess in frame.guesses:
            if not names_empty(guess.label):
                totals[guess.label] += guess.confidence / len(seen)
    ranked = sorted(totals, key=lambda label: (-totals[label], label))
    guesses = tuple(Guess(label, round(totals[label], 6)) for label in ranked)
    return Answer(guesses, fmean(frame.score for frame in seen))


def event_reasons(answer: Answer, limits: Limits) -> tuple[Reason, ...]:
    """Why a pooled `answer` is reviewed, by a row's `event_limits`. No reason means `accept`."""
    return review_reasons(answer.evidence, limits)
