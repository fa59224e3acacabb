"""How sure a label must be, so that `--max-error` and `--max-miss` hold.

`docs/calibration.md` gives the method, and `benchmarks/promises.py` measures it.
"""

import numpy as np

from ood_edge.calibrate.answers import Answers
from ood_edge.calibrate.thresholds import find_threshold, groups_needed
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.limits import NEVER, Limits
from ood_edge.runtime.bundle.rates import upper_bound

_STANDARD_ERRORS = 0.674
"""The normal's upper quartile. It pays for choosing the lowest limit that looks good enough."""
_LEAST_SHARE = 0.1
_PLENTY = 5
"""A run of under that share of all labels is taken for luck, unless it has this many times
the groups that it needs."""
_EVEN_ODDS = 0.5
_STEPS = 40


def find_limits(
    answers: Answers, policy: Policy, threshold: float, *, may_clear: bool = True
) -> Limits:
    """The limits that accept most, of those that keep the policy's promises.

    Args:
        may_clear: if false, nothing is accepted as empty.
    """
    eligible, sureness = answers.accepted(Limits(threshold, 0)), answers.sureness
    clear_from = 0.0 if may_clear else NEVER
    if may_clear and policy.max_miss is not None:
        clear_from = _limit_for_misses(answers, eligible, policy.max_miss, policy.confidence)
    if policy.max_error is None:
        own = max(clear_from, policy.review_below) if clear_from else None
        return Limits(threshold, policy.review_below, own)

    eligible &= ~answers.says_empty | (sureness >= clear_from)
    empties, others = eligible & answers.says_empty, eligible & ~answers.says_empty
    is_mixed = bool(empties.any() and others.any())
    confidence = policy.confidence
    if confidence is not None and is_mixed:
        confidence = 1 - (1 - confidence) / 3

    def limit(among: np.ndarray) -> float:
        assert policy.max_error is not None
        return _limit_for_errors(answers, among, policy.max_error, confidence)

    def accepted(limits: tuple[float, float]) -> float:
        chosen = (others & (sureness >= limits[0])) | (empties & (sureness >= limits[1]))
        return float(answers.weights[chosen].sum())

    # One limit for all lets each kind of label lend the other its evidence. Two limits let a
    # model that cannot name its animals still clear the empty frames.
    common = limit(eligible)
    choices = [(common, common), *([(limit(others), limit(empties))] if is_mixed else [])]
    for_labels, for_empties = max(choices, key=accepted)
    box_from = for_labels if (answers.box_confidence < 1).any() else 0.0
    return Limits(threshold, for_labels, max(for_empties, clear_from), box_from)


def _limit_for_misses(
    answers: Answers, eligible: np.ndarray, max_miss: float, confidence: float | None
) -> float:
    """A miss is a false alarm, with the confidence in `empty` as the score."""
    occupied = ~answers.is_empty
    units = answers.units[occupied]
    if len(np.unique(units)) < groups_needed(max_miss, confidence):
        return NEVER
    scores = np.where(eligible & answers.says_empty, answers.sureness, -1)[occupied]
    surest_miss = find_threshold(scores, units, max_miss, confidence)
    return max(0.0, round(surest_miss + 1e-6, 6))  # Confidences have six places.


def _limit_for_errors(
    answers: Answers, among: np.ndarray, max_error: float, confidence: float | None
) -> float:
    among = among & (answers.given > 0)
    if not among.any():
        return NEVER
    run = _Run(answers, among)
    if confidence is None:
        passed = np.flatnonzero(run.holds_on_average(max_error))
    else:
        passed = run.bounded(max_error, confidence)
    if not len(passed):
        return NEVER
    limit = float(run.limits[max(passed)])
    # If every label passed, nothing speaks against one that is a little less sure still.
    return min(limit, _EVEN_ODDS) if limit == run.limits[-1] else limit


class _Run:
    """Totals over the labels that each of `limits` would accept, from the strictest limit down."""

    def __init__(self, answers: Answers, among: np.ndarray) -> None:
        sureness, weights = answers.sureness, answers.weights
        order = np.flatnonzero(among)[np.argsort(-sureness[among], kind="stable")]
        self._all = weights @ answers.given
        self._given = (weights * answers.given)[order]
        self._wrong = (weights * answers.wrong)[order]
        self._units = answers.units[order]
        self._ends = np.flatnonzero(np.diff(sureness[order], append=-1))
        self.limits = sureness[order][self._ends]
        self.given = self._given.cumsum()[self._ends]
        self.wrong = self._wrong.cumsum()[self._ends]
        # Kish's effective number: a group of which one frame is accepted counts for little.
        self.groups = self.given**2 / self._squares(self._given, answers.groups[order])

    def holds_on_average(self, max_error: float) -> np.ndarray:
        """Whether the errors leave room for one more group that is all wrong, and for chance."""
        spare = max_error * self.given - self.wrong
        one_group = (1 - max_error) * self.given / self.groups
        variance = self._squares(self._wrong - max_error * self._given, self._units)
        room = np.maximum(one_group, _STANDARD_ERRORS * np.sqrt(variance))
        is_long = self.given >= _LEAST_SHARE * self._all
        is_long |= self.groups >= _PLENTY / max_error
        return is_long & (spare >= room - 1e-9)

    def bounded(self, max_error: float, confidence: float) -> np.ndarray:
        """The limits that pass Learn then Test's fixed sequences (arXiv:2110.01052).

        They start where 80%, 40%, 20% and 10% of the labels are accepted, which no error
        decides, and each goes down until a limit fails.
        """
        steps = self.given.searchsorted(self.given[-1] * np.arange(1, _STEPS + 1) / _STEPS - 1e-9)
        starts = [_STEPS * share // 100 - 1 for share in (80, 40, 20, 10)]
        enough = 1.25 * groups_needed(max_error, confidence)
        starts = [one for one in starts if self.groups[steps[one]] >= enough] or [_STEPS - 1]
        each = 1 - (1 - confidence) / len(starts)
        error, counts = self.wrong / self.given, self._counts()
        passed = []
        for start in starts:
            for step in steps[start:]:
                if upper_bound(error[step] * counts[step], counts[step], each) > max_error:
                    break
                passed.append(step)
        return np.array(passed, int)

    def _counts(self) -> np.ndarray:
        """How many independent labels would vary as much (Korn and Graubard), up to `groups`."""
        error = self.wrong / self.given
        wrong, given = (self._squares(one, self._units) for one in (self._wrong, self._given))
        cross = self._squares(self._wrong + self._given, self._units) - wrong - given
        variance = (wrong - error * cross + error**2 * given) / self.given**2
        counts = error * (1 - error) / variance.clip(1e-12)
        return np.where(variance > 1e-12, np.minimum(counts, self.groups), self.groups)

    def _squares(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """At each limit, the sum over `keys` of the square of each one's total so far."""
        order = np.argsort(keys, kind="stable")
        before = values[order].cumsum() - values[order]
        own_before = np.empty_like(before)
        own_before[order] = before - before[keys[order].searchsorted(keys[order])]
        return (values * (values + 2 * own_before)).cumsum()[self._ends].clip(0)
