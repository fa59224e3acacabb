"""Counting a run's results, for its closing summary."""

from collections import Counter

from ood_edge.runtime.predictors.words import Words
from ood_edge.runtime.printable import printable
from ood_edge.runtime.results.row import Result

_MOST_LISTED = 12
_ERRORS_LISTED = 5


class Tally:
    def __init__(self, words: Words) -> None:
        self._words = words
        self.statuses: Counter[str] = Counter()
        self.already_scored = self.repeats = self.trained_on = 0
        self._labels: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._verdicts: Counter[str] = Counter()
        self._errors: list[str] = []
        self.untrained: Counter[str] = Counter()
        """The labels of a starter's rows."""

    def add(self, result: Result | None) -> None:
        """`None` stands for an image that an earlier run scored."""
        if result is None:
            self.already_scored += 1
            return
        if result.repeat:
            self.repeats += 1
            return
        self.statuses[result.status] += 1
        self._reasons.update(result.reasons)
        if "untrained" in result.reasons:
            self.untrained[str(result.label)] += 1
        if result.verdict:
            self._verdicts[result.verdict] += 1
        self.trained_on += result.trained_on
        if result.status == "accept" and result.label is None:
            shown = {f"showing {box.label}" for box in result.detections or ()}
            self._labels.update(shown or ["with no box"])
        elif result.status == "accept":
            self._labels[str(result.label)] += 1
        elif result.status == "error" and len(self._errors) < _ERRORS_LISTED:
            self._errors.append(f"  {result.source}: {result.error}")

    def describe(self, elapsed_s: float) -> str:
        total, counts = self.statuses.total(), self.statuses
        lines = [
            f"Scored {total} {'image' if total == 1 else 'images'} in {elapsed_s:.1f} s "
            f"({total / max(elapsed_s, 1e-3):.1f} a second): "
            f"{counts['accept']} accept, {counts['review']} review, {counts['error']} error."
        ]
        if not total and (self.already_scored or self.repeats):
            lines = ["Scored 0 images, since none is new."]
        tallies = {"Accepted": self._labels, "Review": self._reasons, "Likely": self.untrained}
        if not self._words.has_labels:
            tallies = {"Stopped": self._reasons}
            lines += self._describe_parts()
        for title, tally in (tallies | {"Verdicts": self._verdicts}).items():
            if tally:
                listed = ", ".join(
                    f"{count} {name}" for name, count in tally.most_common(_MOST_LISTED)
                )
                lines.append(f"{title}: {listed}{', ...' if len(tally) > _MOST_LISTED else '.'}")
        if self.trained_on:
            lines.append(
                f"The model was trained on {self.trained_on} of these images. It does better on "
                "those than on new ones, so do not judge it by them."
            )
        if self._errors:
            lines += [
                "Errors:" if counts["error"] == len(self._errors) else "First errors:",
                *self._errors,
            ]
        if self.already_scored:
            lines.append(f"{self.already_scored} more were already in the results file.")
        if self.repeats:
            lines.append(
                f"{self.repeats} more were scored before, and now have their present name, time "
                "or saved copy."
            )
        return "\n".join(map(printable, lines))

    def _describe_parts(self) -> list[str]:
        passed, stopped = self.statuses["accept"], self.statuses["review"]
        if not passed + stopped:
            return []
        return [
            f"{stopped} of {passed + stopped} parts stopped ({stopped / (passed + stopped):.1%}): "
            "bad parts and false rejects. Any escapes are among the others."
        ]
