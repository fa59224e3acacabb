"""The figures of any model. An image is a frame, or a crop of one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation.event_figures import EventReport, measure_events
from ood_edge.calibrate.evaluation.figure_text import counted
from ood_edge.calibrate.evaluation.flaw_figures import FlawReport, mask_cautions, measure_flaws
from ood_edge.calibrate.evaluation.judgement import Judgement
from ood_edge.calibrate.evaluation.metrics import Interval, Separation, Share, separation, share
from ood_edge.calibrate.evaluation.outcomes import Outcomes, outcome_fields
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.promises import Promise
from ood_edge.runtime.predictors.words import Words, choose_words

FEW_GROUPS = 20
"""With fewer known or unknown groups than this, the figures come with a caution."""
NOTHING = ""
"""In place of a class or a site: no label, no object, or no box."""


class ScoreReport(Separation, frozen=True, kw_only=True):
    """One score, telling known images from those with anything unknown."""

    threshold: float
    """What this score would get at the calibrated review rate."""
    known_flagged: float | None = None
    known_flagged_interval: Interval | None = None
    unknown_flagged: float | None = None
    unknown_flagged_interval: Interval | None = None


class KnownReport(msgspec.Struct, frozen=True):
    images: int
    groups: int
    unfamiliar: Share
    """Each group counts once, as in the promise."""
    above_promise: bool
    """The whole interval of `unfamiliar` lies above the review rate."""
    sent_to_review: int
    """Images, for any reason."""
    accuracy: float | None
    """Of the labels or, for a detector, of the boxes. None if there are no boxes."""


class UnknownReport(msgspec.Struct, frozen=True):
    images: int
    groups: int
    unfamiliar: float
    review: Share
    sent_to_review: int
    """Both are for any reason."""
    taken_for: str | None
    """The commonest label on those that were accepted: `NOTHING` for no box."""


class Setting(msgspec.Struct, frozen=True):
    """What `calibrate --review-rate` would make of these images. Reviews are for any reason."""

    review_rate: float
    known_review: float | None
    unknown_review: float | None
    accuracy_accepted: float | None


class Breakdowns(Outcomes, frozen=True, kw_only=True):
    bundle_id: str
    classifier_id: str | None
    graph: str
    backend: str
    deciding_score: str
    review_rate: float
    """The one in force. `promises` has the one that was asked for, if `--catch` overruled it."""
    promises: dict[str, Promise]
    only_good_parts: bool
    known_images: int
    unknown_images: int
    cautions: list[str]
    """Reasons to distrust these figures."""
    known: KnownReport | None
    by_class: dict[str, KnownReport]
    by_site: dict[str, KnownReport]
    """Empty if the labels name no site."""
    unknown: UnknownReport | None
    by_unknown_class: dict[str, UnknownReport]
    accuracy_accepted: Share | None
    """Of the labels or boxes on accepted known images."""
    accuracy_accepted_with_unknown: Share | None
    """On all accepted images, so it depends on how many are unknown."""
    settings: list[Setting]
    confusion: dict[str, dict[str, int]]
    """True class -> predicted class -> count, whether accepted or not."""
    flaws: FlawReport | None
    events: EventReport | None
    judgement: Judgement = Judgement(None, [])
    """`measure` fills it in, from the other figures."""

    @property
    def shown_events(self) -> EventReport | None:
        """None where each image is an event of its own, so that the figures would be the same."""
        events, images = self.events, self.known_images + self.unknown_images
        return events if events and events.known + events.empty + events.unknown < images else None

    @property
    def words(self) -> Words:
        return choose_words(self.only_good_parts)


def shared_breakdowns(scored: ScoredSet) -> dict[str, Any]:
    """The fields of `Breakdowns`, but for `confusion`."""
    known, unknown = np.flatnonzero(scored.known), np.flatnonzero(~scored.known)
    classes, accepted = set(scored.classes), ~scored.review
    by_class = _split(scored, known, lambda sample: sample.labels)
    by_site = _split(scored, known, lambda sample: [sample.site] if sample.site else [])
    novel = _split(scored, unknown, lambda sample: set(sample.labels) - classes or sample.labels)
    if by_site.keys() == {NOTHING}:
        by_site = {}
    return outcome_fields(scored) | {
        "bundle_id": scored.bundle_id,
        "classifier_id": scored.classifier_id,
        "graph": scored.graph,
        "backend": scored.backend,
        "deciding_score": scored.policy.score,
        "review_rate": scored.review_rate,
        "promises": scored.promises,
        "only_good_parts": not scored.words.has_labels,
        "known_images": len(known),
        "unknown_images": len(unknown),
        "cautions": scored.cautions + _gaps(scored) + mask_cautions(scored),
        "flaws": measure_flaws(scored, novel),
        "events": measure_events(scored),
        "known": _on_known(scored, known) if len(known) else None,
        "by_class": {name: _on_known(scored, rows) for name, rows in by_class.items()},
        "by_site": {name: _on_known(scored, rows) for name, rows in by_site.items()},
        "unknown": _on_unknown(scored, unknown) if len(unknown) else None,
        "by_unknown_class": {name: _on_unknown(scored, rows) for name, rows in novel.items()},
        "accuracy_accepted": accuracy(scored, accepted & scored.known),
        "accuracy_accepted_with_unknown": accuracy(scored, accepted),
        "settings": [_setting(scored, *pair) for pair in scored.rate_thresholds.items()],
    }


def score_reports(scored: ScoredSet) -> dict[str, ScoreReport]:
    known, groups, reports = scored.known, scored.groups, {}
    for name, values in scored.scores.items():
        threshold = scored.thresholds[name]
        fields = asdict(separation(values[known], groups[known], values[~known], groups[~known]))
        for field, side in (("known_flagged", known), ("unknown_flagged", ~known)):
            if flagged := share(values[side] > threshold, groups[side]):
                fields |= {field: flagged.value, f"{field}_interval": flagged.interval}
        reports[name] = ScoreReport(threshold=threshold, **fields)
    return reports


def least_familiar_first(parts: dict[str, KnownReport]) -> list[str]:
    return sorted(parts, key=lambda n: (not parts[n].above_promise, -parts[n].unfamiliar.value))


def least_caught_first(parts: dict[str, UnknownReport]) -> list[str]:
    return sorted(parts, key=lambda name: parts[name].review.value)


def accuracy(scored: ScoredSet, among: np.ndarray) -> Share | None:
    return share(scored.labels_right[among], scored.groups[among], scored.labels_given[among])


def count_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for (truth, guess), count in sorted(Counter(pairs).items()):
        table.setdefault(truth, {})[guess] = count
    return table


def ratio(part: np.ndarray, whole: np.ndarray) -> float | None:
    """The one sum over the other. None if `whole` sums to zero."""
    return float(part.sum() / whole.sum()) if whole.any() else None


def _split(
    scored: ScoredSet, rows: np.ndarray, names: Callable[[Sample], Iterable[str]]
) -> dict[str, np.ndarray]:
    parts = defaultdict(list)
    for row in rows.tolist():
        for name in set(names(scored.images[row].sample)) or [NOTHING]:
            parts[name].append(row)
    return {name: np.array(parts[name]) for name in sorted(parts)}


def _on_known(scored: ScoredSet, rows: np.ndarray) -> KnownReport:
    unfamiliar = share(scored.unfamiliar[rows], scored.groups[rows], by_group=True)
    assert unfamiliar
    return KnownReport(
        images=len(rows),
        groups=len(np.unique(scored.groups[rows])),
        unfamiliar=unfamiliar,
        above_promise=unfamiliar.interval[0] > scored.review_rate,
        sent_to_review=int(scored.review[rows].sum()),
        accuracy=ratio(scored.labels_right[rows], scored.labels_given[rows]),
    )


def _on_unknown(scored: ScoredSet, rows: np.ndarray) -> UnknownReport:
    review = share(scored.review[rows], scored.groups[rows])
    assert review
    accepted = (dict.fromkeys(scored.said(row) or [NOTHING]) for row in rows[~scored.review[rows]])
    guesses = Counter(guess for labels in accepted for guess in labels)
    return UnknownReport(
        images=len(rows),
        groups=len(np.unique(scored.groups[rows])),
        unfamiliar=float(scored.unfamiliar[rows].mean()),
        review=review,
        sent_to_review=int(scored.review[rows].sum()),
        taken_for=guesses.most_common(1)[0][0] if guesses else None,
    )


def _setting(scored: ScoredSet, rate: float, threshold: float) -> Setting:
    known = scored.known
    review = np.array([bool(reasons) for reasons in scored.reasons_at(threshold)])
    return Setting(
        rate,
        ratio(review & known, known),
        ratio(review & ~known, ~known),
        ratio(scored.labels_right[known & ~review], scored.labels_given[known & ~review]),
    )


def _gaps(scored: ScoredSet) -> list[str]:
    """What the images are too few to show."""
    gaps, words = [], scored.words
    for name, side in ((words.known, scored.known), (words.unknown, ~scored.known)):
        if 0 < (count := len(np.unique(scored.groups[side]))) < FEW_GROUPS:
            gaps.append(
                f"The {name} {words.image}s come from only {counted(count, 'group')} "
                "(bursts, events or parts), so their figures are rough."
            )
    tested = {
        label for i in np.flatnonzero(scored.known) for label in scored.images[i].sample.labels
    }
    if missing := [name for name in scored.classes if name not in tested]:
        more = f" and {len(missing) - 10:,} more" if len(missing) > 10 else ""
        gaps.append(f"No known image shows {', '.join(missing[:10])}{more}: that goes untested.")
    return gaps
