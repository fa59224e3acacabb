"""A detector's two choices, made on the validation frames: its cut-off, and its deciding score."""

import numpy as np

from ood_edge.calibrate.box_metrics import PAPER_CONFIDENCE, Matches, Outcome
from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.export.detector.scores import FUSED

_CUT_OFFS = np.arange(5, 96) / 100
_F1_SLACK = 0.01
_RESAMPLES = 200
_WINS_NEEDED = 0.95
_LEAST_GROUPS = 20


def choose_cut_off(matches: Matches) -> float:
    """The middle one of the cut-offs whose F1 is within a point of the best."""
    precision, recall = np.array([matches.precision_recall(c) for c in _CUT_OFFS]).T
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    good = _CUT_OFFS[f1 >= f1.max() - _F1_SLACK]
    return float(good[len(good) // 2])


def choose_score(
    matches: Matches, frame_groups: np.ndarray, usable: list[str]
) -> tuple[str, dict[str, float]]:
    """The fused score, unless another tells misclassified boxes from correct ones better.

    Misclassified boxes are few, so a rival must win in 95% of resamples of the groups, and there
    must be enough groups with such a box for resampling to mean something.
    """
    right = np.flatnonzero(matches.having(Outcome.CORRECT, min_confidence=PAPER_CONFIDENCE))
    wrong = np.flatnonzero(matches.having(Outcome.MISCLASSIFIED, min_confidence=PAPER_CONFIDENCE))
    if not (len(right) and len(wrong)):
        return FUSED, {}
    groups = np.unique(frame_groups, return_inverse=True)[1][matches.frames]

    def aurocs(copies: np.ndarray) -> np.ndarray:
        sides = [np.repeat(side, copies[groups[side]]) for side in (right, wrong)]
        if not all(map(len, sides)):
            return np.zeros(len(usable))
        return np.array([auroc(*(matches.scores[name][side] for side in sides)) for name in usable])

    count, standard = len(np.unique(frame_groups)), usable.index(FUSED)
    overall = aurocs(np.ones(count, int))
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
    resampled = np.array([aurocs(copies) for copies in draws])
    wins = (resampled > resampled[:, [standard]]).mean(axis=0) >= _WINS_NEEDED
    enough = len(np.unique(groups[wrong])) >= _LEAST_GROUPS
    best = int(np.argmax(overall * wins)) if enough and wins.any() else standard
    return usable[best], dict(zip(usable, overall.tolist(), strict=True))
