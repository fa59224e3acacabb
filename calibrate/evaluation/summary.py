"""An evaluation in words that need no statistics, for the terminal and the top of the report."""

from dataclasses import dataclass

from ood_edge.calibrate.evaluation.box_figures import DetectorEvaluation
from ood_edge.calibrate.evaluation.breakdowns import Breakdowns
from ood_edge.calibrate.evaluation.figure_text import counted, rate, rounded
from ood_edge.calibrate.evaluation.metrics import Share
from ood_edge.calibrate.evaluation.outcomes import Count


@dataclass(frozen=True)
class Statement:
    share: Share | None
    claim: str
    """The rest of the sentence that `share` begins, or a whole one."""
    details: list[str]
    warning: str = ""

    @property
    def headline(self) -> str:
        return f"{rounded(self.share.value)} {self.claim}" if self.share else self.claim


def statements(evaluation: Breakdowns) -> list[Statement]:
    """What nobody would notice comes first, then the work, then what that work catches."""
    made = [make(evaluation) for make in (_wrong, _lost, _work, _caught, _objects_found)]
    return [statement for statement in made if statement]


def _wrong(evaluation: Breakdowns) -> Statement | None:
    wrong = evaluation.wrong_accepted
    if wrong is None:
        return None
    slipped = evaluation.outcomes["unknown"]["wrong"] if evaluation.unknown else 0
    mistaken, parts = wrong.count - slipped, []
    if slipped:
        parts.append(counted(slipped, "unknown image"))
    if mistaken:
        has_boxes = isinstance(evaluation, DetectorEvaluation)
        mistake = "a wrong or missing box" if has_boxes else "a wrong label"
        parts.append(f"{counted(mistaken, 'known image')} with {mistake}")
    details = [_that_is(wrong, ", and ".join(parts))]
    if 0 < slipped < wrong.among:
        alone = rounded(mistaken / (wrong.among - slipped))
        details.append(f"With no unknown images in the test, the share would be {alone}.")
    return Statement(wrong, "of the images that the model accepted were wrong.", details)


def _lost(evaluation: Breakdowns) -> Statement | None:
    lost = evaluation.lost_as_empty
    if lost is None:
        return None
    names = " or ".join(evaluation.empty_classes) or "empty"
    claim = f"of the images that were not {names} were accepted as {names}."
    details = [_that_is(lost)]
    if lost.count:
        details.append("Nobody would look at those again.")
    return Statement(lost, claim, details)


def _work(evaluation: Breakdowns) -> Statement:
    work, known, promised = evaluation.review_work, evaluation.known, rate(evaluation.review_rate)
    claim, details = "of all the images went to a person.", [_that_is(work)]
    if known is None:
        return Statement(work, claim, details)
    counting = ", counting each burst or event once" if known.groups < known.images else ""
    details.append(
        f"The model was set to call at most {promised} of known images unfamiliar, and here it "
        f"was {rounded(known.unfamiliar.value)}{counting}."
    )
    warning = ""
    if known.above_promise:
        warning = "Clearly too many known images look unfamiliar. Calibrate on more like these."
    elif known.unfamiliar.value > evaluation.review_rate:
        details.append("A gap of this size can be chance.")
    sites = evaluation.by_site
    above = [name for name, site in sites.items() if name and site.above_promise]
    if above and len(sites) > 1:
        worst = max(above, key=lambda name: sites[name].unfamiliar.interval[0])
        there = rounded(sites[worst].unfamiliar.value)
        details.append(f"The site that stands out, at {there}, is {worst}.")
    if doubted := evaluation.outcomes["known"]["doubted"]:
        details.append(f"Other doubts sent {counted(doubted, 'more known image')}.")
    return Statement(work, claim, details, warning)


def _caught(evaluation: Breakdowns) -> Statement:
    known, unknown = evaluation.known, evaluation.unknown
    if unknown is None:
        advice = (
            "To see how many new things the model would catch, add --unknown with images of "
            "things that it was never taught."
        )
        return Statement(None, "Nothing unknown was tested.", [advice])
    claim = "of the unknown images went to a person"
    details = [f"That is {unknown.sent_to_review:,} of {unknown.images:,}."]
    warning = ""
    if known:
        # Both sides count images, and every reason for review.
        known_share = known.sent_to_review / known.images
        claim += f", against {rounded(known_share)} of the known ones"
        if unknown.review.interval[0] <= known_share:
            warning = "This test does not show that the model can tell the two apart."
    caught = {name: report.review for name, report in evaluation.by_unknown_class.items() if name}
    if len(caught) > 1:
        hardest = min(caught, key=lambda name: caught[name].interval[1])
        if caught[hardest].interval[1] < unknown.review.value:
            there = rounded(caught[hardest].value)
            details.append(f"The clearest weak spot, at {there}, is {hardest}.")
    return Statement(unknown.review, f"{claim}.", details, warning)


def _objects_found(evaluation: Breakdowns) -> Statement | None:
    if not isinstance(evaluation, DetectorEvaluation) or not evaluation.recall_interval:
        return None
    detail = "The model drew no box there."
    if evaluation.precision_interval:
        detail = f"Of the boxes that it drew there, {rounded(evaluation.precision)} were right."
    recall = Share(evaluation.recall, evaluation.recall_interval)
    claim = "of the objects in the known images were found and rightly named."
    return Statement(recall, claim, [detail])


def _that_is(count: Count, which: str = "") -> str:
    opening = f"That is {count.count:,} of {count.among:,}"
    return f"{opening}: {which}." if which else f"{opening}."
