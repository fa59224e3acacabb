"""An evaluation in words that need no statistics, for the terminal and the top of the report."""

from dataclasses import dataclass

from ood_edge.calibrate.evaluation.box_figures import DetectorEvaluation
from ood_edge.calibrate.evaluation.breakdowns import Breakdowns, UnknownReport
from ood_edge.calibrate.evaluation.ending import NO_ESCAPES, Ending, claim
from ood_edge.calibrate.evaluation.figure_text import counted, rate, rounded
from ood_edge.calibrate.evaluation.metrics import Count, Share
from ood_edge.calibrate.evaluation.tested_standing import is_broken
from ood_edge.runtime.results.categories import EMPTY


@dataclass(frozen=True)
class Statement:
    title: str
    share: Share | None
    claim: str
    """The rest of the sentence that `share` begins, or a whole one."""
    details: list[str]
    warning: str = ""
    of_known: Share | None = None
    """The same share with the unknown images left out, if the test has such."""

    @property
    def headline(self) -> str:
        return f"{rounded(self.share.value)} {self.claim}" if self.share else self.claim

    @property
    def aside(self) -> str:
        return f"Of the known ones alone, {rounded(self.of_known.value)}." if self.of_known else ""


def statements(evaluation: Breakdowns) -> list[Statement]:
    """What is accepted and what nobody would notice in it; then the work, and what it catches."""
    of_classes = _accepted, _wrong, _lost, _work, _caught, _objects_found
    makers = of_classes if evaluation.words.has_labels else (_escapes, _false_rejects)
    made = [make(evaluation) for make in makers]
    return [statement for statement in made if statement]


def evaluation_ending(evaluation: Breakdowns) -> Ending:
    words = evaluation.words
    basis = f"On {counted(evaluation.known_images, f'{words.known} {words.image}')}"
    if evaluation.unknown:
        basis += f" and {counted(evaluation.unknown_images, f'{words.unknown} one')}"
    lines = [f"{one.headline} {one.aside}".strip() for one in statements(evaluation)]
    return Ending(f"{basis}:", lines, evaluation.judgement)


def _accepted(evaluation: Breakdowns) -> Statement:
    work = evaluation.review_work
    accepted = Count(work.rest.value, work.rest.interval, work.among - work.count, work.among)
    of_known = evaluation.accepted_known if evaluation.unknown else None
    return Statement("Accepted", accepted, claim("accepted"), [_that_is(accepted)], "", of_known)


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
    of_known = evaluation.wrong_accepted_known if evaluation.unknown else None
    warning = _broken(evaluation, "max_error")
    return Statement("Wrong", wrong, claim("wrong"), details, warning, of_known)


def _lost(evaluation: Breakdowns) -> Statement | None:
    lost = evaluation.lost_as_empty
    if lost is None:
        return None
    details = [_that_is(lost)]
    if lost.count:
        details.append("Nobody would look at those again.")
    if cleared := evaluation.empty_cleared:
        details.append(
            f"Of the {cleared.among:,} with nothing to find, it cleared {rounded(cleared.value)}."
        )
    of_known = evaluation.lost_as_empty_known if evaluation.unknown else None
    said = claim("lost", " or ".join(evaluation.empty_classes) or EMPTY)
    return Statement("Lost", lost, said, details, _broken(evaluation, "max_miss"), of_known)


def _broken(evaluation: Breakdowns, promise: str) -> str:
    if not is_broken(evaluation, promise):
        return ""
    asked = rate(evaluation.promises[promise].asked)
    return f"On the known images, that is clearly above the promised {asked}."


def _work(evaluation: Breakdowns) -> Statement:
    work = evaluation.review_work
    details, warning = _on_the_rate(evaluation)
    return Statement("Review", work, claim("review"), [_that_is(work), *details], warning)


def _false_rejects(evaluation: Breakdowns) -> Statement | None:
    rejects = evaluation.false_rejects
    if rejects is None:
        return None
    details, warning = _on_the_rate(evaluation)
    details = [_that_is(rejects), *details]
    return Statement("False rejects", rejects, claim("false rejects"), details, warning)


def _on_the_rate(evaluation: Breakdowns) -> tuple[list[str], str]:
    """Whether the review rate held: the details, and a warning."""
    known, words = evaluation.known, evaluation.words
    if known is None:
        return [], ""
    image, in_force = f"{words.known} {words.image}", rate(evaluation.review_rate)
    setting = f"The model was set to call at most {in_force} of {image}s unfamiliar"
    if (promise := evaluation.promises["review_rate"]).state == "overruled":
        setting = (
            f"--catch overruled the {words.rate} of {rate(promise.asked)}, so the model was "
            f"expected to call about {in_force} of {image}s unfamiliar"
        )
    counting = f", counting each {words.group} once" if known.groups < known.images else ""
    details = [f"{setting}, and here it was {rounded(known.unfamiliar.value)}{counting}."]
    warning = ""
    if known.above_promise:
        warning = f"Clearly too many {image}s look unfamiliar. Calibrate on more like these."
    elif known.unfamiliar.value > evaluation.review_rate:
        details.append("A gap of this size can be chance.")
    sites = evaluation.by_site
    above = [name for name, site in sites.items() if name and site.above_promise]
    if above and len(sites) > 1:
        worst = max(above, key=lambda name: sites[name].unfamiliar.interval[0])
        there = rounded(sites[worst].unfamiliar.value)
        details.append(f"The site that stands out, at {there}, is {worst}.")
    if doubted := evaluation.outcomes["known"]["doubted"]:
        details.append(f"Other doubts {words.doubted} {counted(doubted, f'more {image}')}.")
    return details, warning


def _caught(evaluation: Breakdowns) -> Statement:
    known, unknown = evaluation.known, evaluation.unknown
    if unknown is None:
        advice = (
            "To see how many new things the model would catch, add --unknown with images of "
            "things that it was never taught."
        )
        return Statement("Unknown", None, "Nothing unknown was tested.", [advice])
    said = "of the unknown images went to a person"
    if known:
        said += f", against {rounded(known.sent_to_review / known.images)} of the known ones"
    details = [f"That is {unknown.sent_to_review:,} of {unknown.images:,}."]
    if hardest := _weak_spot(evaluation, unknown):
        there = rounded(evaluation.by_unknown_class[hardest].review.value)
        details.append(f"The clearest weak spot, at {there}, is {hardest}.")
    more, warning = _on_the_catch(evaluation, unknown)
    return Statement("Unknown", unknown.review, f"{said}.", details + more, warning)


def _escapes(evaluation: Breakdowns) -> Statement:
    escapes, unknown = evaluation.escapes, evaluation.unknown
    if escapes is None or unknown is None:
        advice = "To see how many bad parts would pass, add --unknown with pictures of some."
        return Statement("Escapes", None, NO_ESCAPES, [advice])
    details = [
        _that_is(escapes),
        f"The true share may be as high as {rounded(escapes.interval[1])}.",
    ]
    if hardest := _weak_spot(evaluation, unknown):
        there = rounded(1 - evaluation.by_unknown_class[hardest].review.value)
        details.append(f"The clearest weak spot is {hardest}, of which {there} escaped.")
    more, warning = _on_the_catch(evaluation, unknown)
    return Statement("Escapes", escapes, claim("escapes"), details + more, warning)


def _weak_spot(evaluation: Breakdowns, unknown: UnknownReport) -> str | None:
    caught = {name: report.review for name, report in evaluation.by_unknown_class.items() if name}
    if len(caught) < 2:
        return None
    hardest = min(caught, key=lambda name: caught[name].interval[1])
    return hardest if caught[hardest].interval[1] < unknown.review.value else None


def _on_the_catch(evaluation: Breakdowns, unknown: UnknownReport) -> tuple[list[str], str]:
    """Whether enough unknown images were caught: the details, and a warning."""
    known, promise = evaluation.known, evaluation.promises.get("catch")
    details, warning = [], ""
    if promise and promise.state == "promised":
        details.append(
            f"It was set to catch {rate(promise.asked)} or more of those like its samples."
        )
        if unknown.review.interval[1] < promise.asked:
            warning = "It clearly catches fewer of these. Calibrate with samples like them."
    # Both sides count images, and every reason for review.
    if known and unknown.review.interval[0] <= known.sent_to_review / known.images:
        warning = "This test does not show that the model can tell the two apart."
    return details, warning


def _objects_found(evaluation: Breakdowns) -> Statement | None:
    if not isinstance(evaluation, DetectorEvaluation) or not evaluation.recall_interval:
        return None
    detail = "The model drew no box there."
    if evaluation.precision_interval:
        detail = f"Of the boxes that it drew there, {rounded(evaluation.precision)} were right."
    recall = Share(evaluation.recall, evaluation.recall_interval)
    said = "of the objects in the known images were found and rightly named."
    return Statement("Objects", recall, said, [detail])


def _that_is(count: Count, which: str = "") -> str:
    opening = f"That is {count.count:,} of {count.among:,}"
    return f"{opening}: {which}." if which else f"{opening}."
