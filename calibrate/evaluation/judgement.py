"""Whether a model is weak, and what would help it most."""

from collections.abc import Iterator

import msgspec

from ood_edge.calibrate.evaluation.figure_text import rounded
from ood_edge.calibrate.evaluation.standing import Standing, has_good_class, shows_nothing
from ood_edge.calibrate.limits import sites_needed
from ood_edge.calibrate.workload import groups_advised
from ood_edge.runtime.results.categories import names_empty

LEAST_RIGHT = 0.7
LEAST_ACCEPTED = 0.25
MOST_WRONG = 0.15
"""Of the accepted labels, and for what is lost."""
MOST_ESCAPES_OR_REJECTS = 0.2

_GOOD_ENOUGH = 0.9
_GROUPS_AN_ERROR = 5
"""With this many times 1 / `max_error`, a mistake or two no longer spoil the promise."""
_SHOWN = 3


class Judgement(msgspec.Struct, frozen=True):
    weakness: str | None
    """Why the model is weak, if it is."""
    advice: list[str]
    """What would help, the most useful first. There is always something."""


def judge(standing: Standing) -> Judgement:
    if standing.words.has_labels:
        weaknesses, advice = _weaknesses(standing), _advice(standing)
    else:
        weaknesses, advice = _weaknesses_on_parts(standing), _advice_on_parts(standing)
    return Judgement(next(weaknesses, None), list(advice)[:_SHOWN] or [_last_step(standing)])


def _weaknesses(standing: Standing) -> Iterator[str]:
    right, accepted = standing.right, standing.accepted
    if right is not None and right < LEAST_RIGHT:
        if standing.card.detector:
            yield f"its precision or its recall is only {rounded(right)}"
        else:
            yield f"its best guess names only {rounded(right)} of the known things rightly"
    if (standing.wrong or 0) > MOST_WRONG:
        yield "too much of what it accepts is wrong"
    if (standing.lost or 0) > MOST_WRONG:
        yield "it loses too much"
    if accepted is not None and accepted < LEAST_ACCEPTED:
        yield "as it is calibrated, it saves little work"


def _weaknesses_on_parts(standing: Standing) -> Iterator[str]:
    if (standing.escapes or 0) > MOST_ESCAPES_OR_REJECTS:
        yield "too many bad parts pass"
    if _stops_too_many(standing):
        yield "it stops too many good parts"


def _stops_too_many(standing: Standing) -> bool:
    return standing.accepted is not None and 1 - standing.accepted > MOST_ESCAPES_OR_REJECTS


def _advice(standing: Standing) -> Iterator[str]:
    card, right = standing.card, 1.0 if standing.right is None else standing.right
    units = "visits" if card.animals else "parts" if has_good_class(card) else "visits or parts"
    if standing.breaks_promise:
        yield "Calibrate on images like these, such as an audit's: the promises fail on them."
    if groups := _groups_wanted(standing):
        yield (
            f"Calibrate on about {groups:,} {units}. With {standing.calibration_groups:,}, "
            "too few labels can be vouched for."
        )
    if standing.lacks_empties:
        yield (
            "To let it clear empty frames, label some `empty`, and build or calibrate again. It "
            "was calibrated on none, so every frame in which it finds no animal goes to review."
        )
    sees_whole_frames = card.kind == "classifier" and not card.crops
    if right < _GOOD_ENOUGH and sees_whole_frames and any(map(names_empty, card.classes)):
        yield "Build with --kind animals, so that it looks at the animal, and not the whole scene."
    if worst := _worst_classes(standing):
        yield f"Label more {units} with {worst}."
    elif right < _GOOD_ENOUGH:
        yield f"Label more images, from more {units}, and check the labels that you have."
    if standing.lacks_sites:
        yield (
            "Label visits at more cameras. To cover a new camera, the promises need "
            f"{sites_needed(standing.policy)} that the model did not learn from."
        )
    if (standing.escapes or 0) > MOST_ESCAPES_OR_REJECTS:
        example = f", such as {standing.hardest_unknown}" if standing.hardest_unknown else ""
        yield f"Teach it the unknown things that it accepts{example}, or calibrate with --catch."


def _groups_wanted(standing: Standing) -> int | None:
    """If the model is mostly right, and yet much of what is right goes to review."""
    max_error, right, accepted = standing.policy.max_error, standing.right, standing.accepted
    if not max_error or right is None or accepted is None or right < LEAST_RIGHT:
        return None
    wanted = round(_GROUPS_AN_ERROR / max_error)
    return wanted if standing.calibration_groups < wanted and accepted < 0.8 * right else None


def _worst_classes(standing: Standing) -> str:
    """Of those that it often gets wrong, the ones behind most mistakes."""
    poor = {
        label: (wrong, images)
        for label, (wrong, images) in standing.mistakes.items()
        if wrong > max(1, (1 - _GOOD_ENOUGH) * images) and not shows_nothing(label, standing.card)
    }
    worst = sorted(poor.items(), key=lambda item: (-item[1][0], item[1][1]))[:_SHOWN]
    return ", ".join(f"{label} ({rounded(1 - wrong / n)} right)" for label, (wrong, n) in worst)


def _advice_on_parts(standing: Standing) -> Iterator[str]:
    policy = standing.policy
    if standing.escapes is None:
        yield "Show it some bad parts, with --unknown, to count the escapes."
    elif standing.escapes > policy.review_rate:
        flaw = standing.hardest_unknown or "the flaws that escape"
        yield f"Take closer or better-lit pictures, so that they show {flaw}; or crop with --roi."
        if policy.catch is None:
            yield "Calibrate with --catch, which trades false rejects for fewer escapes."
    if standing.breaks_promise:
        yield "Teach it the good parts that it stops, with `ood-edge approve`."
    elif policy.catch is not None and _stops_too_many(standing):
        yield "Check the hardest bad samples, or lower --catch, which is what stops good parts."
    if standing.calibration_groups < (
        wanted := groups_advised(policy.review_rate, policy.confidence)
    ):
        yield f"Add good parts, to {wanted:,} or more. With few, the odd ones set the threshold."


def _last_step(standing: Standing) -> str:
    if not standing.is_test:
        return "Test it on other images, with `ood-edge evaluate`."
    if standing.escapes is None:
        return "Test it on things that it was never taught, with --unknown."
    return "Check its first real run, with `ood-edge audit`."
