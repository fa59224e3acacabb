"""Where the marks of each chart go. `templates/charts.html` draws them."""

import math
from dataclasses import dataclass

import numpy as np

from ood_edge.calibrate.evaluation.metrics import roc_curve
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_BINS = 40
_CURVE_POINTS = 300

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Axis:
    """Calling it turns a value into pixels."""

    low: float
    high: float
    start_px: float
    end_px: float

    def __call__(self, value: float) -> float:
        pixels = np.interp(value, (self.low, self.high), (self.start_px, self.end_px))
        return round(float(pixels), 1)

    def ticks(self) -> list[float]:
        least = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= least * (1 - 1e-9))
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [step * number for number in range(first, last + 1)]


@dataclass(frozen=True)
class Plot:
    """The curves of a chart, and the span of shares that its axes cover."""

    curves: list[Curve]
    right: float = 1.0
    bottom: float = 0.0


def sides(scored: ScoredSet, score: str) -> dict[str, np.ndarray]:
    """The scores of the `known` and the `unknown` images, if there are any."""
    values = scored.scores[score]
    both = {"known": values[scored.known], "unknown": values[~scored.known]}
    return {name: side for name, side in both.items() if len(side)}


def bin_edges(sides: dict[str, np.ndarray], threshold: float) -> np.ndarray:
    """One edge is the threshold. Outliers lie beyond the ends."""
    ends = [threshold]
    for side in sides.values():
        ends.extend(np.quantile(side, [0.005, 0.995]))
    width = (max(ends) - min(ends) or max(1e-6, abs(threshold))) / _BINS
    below = math.ceil((threshold - min(ends)) / width) + 1
    above = math.ceil((max(ends) - threshold) / width) + 1
    return threshold + width * np.arange(-below, above + 1)


def bars(values: np.ndarray, edges: np.ndarray) -> list[tuple[float, float, float]]:
    """Each bar's two edges, and its height as a share of the tallest. End bars hold outliers."""
    # Bins are closed on the right, so that a score at the threshold is not past it.
    counts = np.bincount((np.searchsorted(edges, values, "left") - 1).clip(0, len(edges) - 2))
    return [(edges[i], edges[i + 1], counts[i] / counts.max()) for i in np.flatnonzero(counts)]


def roc(sides: dict[str, np.ndarray]) -> Plot:
    return Plot([roc_curve(sides["known"], sides["unknown"])])


def accuracy_curve(scored: ScoredSet, among: np.ndarray) -> Curve:
    """As the threshold falls: known images sent to review, and accuracy on the rest of `among`."""
    order = np.argsort(scored.score, kind="stable")
    ends = np.flatnonzero(np.diff(scored.score[order], append=np.inf))[::-1]
    known, right, given = (
        np.where(among & ~scored.doubted, column, 0)[order].cumsum()[ends]
        for column in (scored.known, scored.labels_right, scored.labels_given)
    )
    left = given > 0
    return 1 - known[left] / scored.known.sum(), right[left] / given[left]


def trade_off(scored: ScoredSet) -> Plot | None:
    """Accuracy on known images and then, if some are unknown, on all. None if none is accepted."""
    curves = [accuracy_curve(scored, scored.known)]
    if not len(curves[0][0]):
        return None
    if not scored.known.all():
        curves.append(accuracy_curve(scored, np.ones_like(scored.known)))
    sent_now, sent_at_least = scored.review[scored.known].mean(), curves[0][0][0]
    right = min(1.0, max(0.25, 1.5 * sent_now, 1.5 * sent_at_least))
    lowest = min(float(ys[xs <= right].min(initial=1)) for xs, ys in curves)
    bottom = min(0.95, math.floor(lowest * 20) / 20)
    return Plot([_cut_at(right, curve) for curve in curves], right, bottom)


def _cut_at(right: float, curve: Curve) -> Curve:
    xs, ys = curve
    if xs[-1] < right:
        return curve
    return np.append(xs[xs < right], right), np.append(ys[xs < right], np.interp(right, xs, ys))


def polyline(curve: Curve, x: Axis, y: Axis) -> str:
    """SVG points. Of a long curve, both ends of the steps that lie at even distances along it."""
    xs, ys = curve
    steps = np.abs(np.diff(xs)) / (x.high - x.low) + np.abs(np.diff(ys)) / (y.high - y.low)
    along = np.append(0, steps.cumsum())
    reached = np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS))
    kept = np.union1d(reached, reached - 1).clip(0, len(xs) - 1)
    return " ".join(f"{x(xs[i])},{y(ys[i])}" for i in kept.tolist())
