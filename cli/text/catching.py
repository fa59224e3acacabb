"""What a calibration does to its `--unknown` samples, as plain text."""

import math

from ood_edge.calibrate.catching import RUINOUS_COST, Catching, Cost
from ood_edge.calibrate.evaluation.figure_text import counted, percent, rate, rounded, span
from ood_edge.calibrate.summary import CalibrationSummary
from ood_edge.cli.text.tables import some_rows, table
from ood_edge.runtime.predictors.words import Words


def how_surely(calibration: CalibrationSummary) -> str:
    confidence = calibration.confidence
    return "on average" if confidence is None else f"with {rate(confidence)} confidence"


def describe_cost(cost: Cost, words: Words) -> str:
    return (
        f"about {percent(cost.expected)} of {words.known} {words.frame}s "
        f"(95% interval {span(cost.interval)})"
    )


def describe_catching(calibration: CalibrationSummary, found: Catching, words: Words) -> list[str]:
    """In paragraphs, with what matters most last."""
    parts = [_counts(found, words)]
    if found.hard_samples:
        parts.append(_hard_samples(found, words))
    ending = [_promise(calibration, found, words), _proof(found, words)]
    parts.append("\n".join([*ending, *_cost(calibration, found, words)]))
    return parts


def _counts(found: Catching, words: Words) -> str:
    def row(name: str, images: int, caught: int) -> list[str]:
        return [f"  {name}", str(images), str(caught), str(images - caught)]

    head = [f"{words.unknown} samples", "images", words.flagged, words.misses]
    rows = [[title.capitalize() for title in head], row("all", found.images, found.caught)]
    if any(found.by_kind):
        kinds = found.by_kind.items()
        rows += some_rows([row(name or "(no label)", k.images, k.caught) for name, k in kinds])
    note = f"With {found.graph}."
    if found.groups < found.images:
        note += (
            f" They count as {counted(found.groups, 'group')}, since some look like one "
            f"{words.group}. A `group` column in a CSV overrules that."
        )
    return f"{table(rows)}\n{note}"


def _hard_samples(found: Catching, words: Words) -> str:
    known = f"{words.known} {words.frame}s"
    rows = [
        [
            f"{sample.score:.4g}",
            sample.name,
            f"{rounded(sample.p_value)} of {known} look as strange",
            words.flagged if sample.is_caught else f"would {words.missed}",
        ]
        for sample in found.hard_samples
    ]
    more = found.hard_count - len(rows)
    return (
        f"These samples score like {known}. Check that each is {words.unknown}, and that its "
        f"picture shows it:\n{table(rows, '  ')}" + (f"\n  ... and {more} more" if more else "")
    )


def _promise(calibration: CalibrationSummary, found: Catching, words: Words) -> str:
    promise = calibration.promises.get("catch")
    if promise is None:
        return "The samples did not set the threshold, so no share of them is promised."
    if promise.state == "promised":
        return (
            f"At least {rate(promise.asked)} of {words.unknown} {words.frame}s like these will be "
            f"{words.flagged}, {how_surely(calibration)}. That covers this mix as a whole: not "
            f"each kind of {words.kind}, nor any other kind."
        )
    cause = "no number of samples can prove it"
    if found.groups_needed is not None:
        cause = f"that takes {found.groups_needed} separate samples, and there are {found.groups}"
    return (
        f"Catching {rate(promise.asked)} is not promised: {cause}. Instead, the threshold catches "
        "every sample that was shown."
    )


def _proof(found: Catching, words: Words) -> str:
    # Rounded down, so that the bound is never flattered.
    least = math.floor(100 * found.caught_at_least)
    return (
        f"With 95% confidence, {counted(found.groups, 'separate sample')} can show only that at "
        f"least {least}% of such {words.frame}s are {words.flagged}: up to {100 - least}% may "
        f"{words.missed}."
    )


def _cost(calibration: CalibrationSummary, found: Catching, words: Words) -> list[str]:
    if not calibration.is_overruled:
        if calibration.catch is not None:
            return [f"This costs nothing more: the {words.rate}'s threshold is strict enough."]
        if found.caught == found.images:
            return []
        cost = describe_cost(found.cost_of_all, words)
        return [f"Catching them all, with --catch 1, would cost {cost}."]
    lines = [
        f"This costs {describe_cost(found.cost, words)} in {words.false_alarms}. --no-catch goes "
        f"back to {rate(calibration.review_rate)}."
    ]
    if found.cost.expected >= RUINOUS_COST:
        lines.append(
            "Warning: that cost is ruinous. The model can hardly tell the hardest samples from "
            f"{words.known} {words.frame}s. Mend their labels, take closer or better-lit pictures, "
            "or ask for a lower --catch."
        )
    return lines
