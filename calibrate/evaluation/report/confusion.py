"""What the confusion matrix shows. Of many classes, it is those that are mixed up most."""

from dataclasses import dataclass

from ood_edge.calibrate.evaluation.breakdowns import NOTHING

MAX_CLASSES_SHOWN = 15


@dataclass(frozen=True)
class Matrix:
    classes: list[str]
    rows: list[str]
    """Of `classes`, some unknown ones and `NOTHING`, those that occur in the test."""
    totals: dict[str, int]
    mix_ups: list[tuple[str, str, int]]
    """Truth, guess and count, the commonest first. Empty if the matrix shows them all."""


def choose_matrix(counts: dict[str, dict[str, int]], classes: list[str]) -> Matrix:
    # A model that finds animals may also say `person`, which is none of its classes.
    said = (guess for row in counts.values() for guess in row if guess != NOTHING)
    classes = list(dict.fromkeys([*classes, *said]))
    mix_ups = [
        (truth, guess, count)
        for truth, row in counts.items()
        for guess, count in row.items()
        if guess != truth
    ]
    mix_ups.sort(key=lambda mix_up: -mix_up[2])
    mixed_up = [name for truth, guess, _ in mix_ups for name in (truth, guess)]
    ranked, known = dict.fromkeys(mixed_up + classes), set(classes)
    shown = sorted([name for name in ranked if name in known][:MAX_CLASSES_SHOWN])
    strangers = [name for name in ranked if name not in known and name != NOTHING]
    rows = [*shown, *sorted(strangers[:MAX_CLASSES_SHOWN]), NOTHING]
    shows_all = max(len(classes), len(strangers)) <= MAX_CLASSES_SHOWN
    return Matrix(
        classes=shown,
        rows=[name for name in rows if name in counts],
        totals={truth: sum(row.values()) for truth, row in counts.items()},
        mix_ups=[] if shows_all else mix_ups,
    )
