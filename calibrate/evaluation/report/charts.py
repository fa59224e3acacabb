"""Charts as inline SVG. Position, labels or dashes say everything that colour does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from ood_edge.calibrate.evaluation.figure_text import rate
from ood_edge.calibrate.evaluation.metrics import Share, roc_curve
from ood_edge.calibrate.evaluation.report.markup import Content, tag

_WIDTH, _HEIGHT = 360, 250
_BINS = 40
_CURVE_POINTS = 300

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start_px: float
    end_px: float

    def __call__(self, value: float) -> float:
        return float(np.interp(value, (self.low, self.high), (self.start_px, self.end_px)))

    def ticks(self) -> list[float]:
        least = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * m for m in (1, 2, 5, 10) if power * m >= least * (1 - 1e-9))
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [step * number for number in range(first, last + 1)]


def histogram(score: str, values: np.ndarray, known: np.ndarray, threshold: float) -> Element:
    """Known images above unknown ones, each on its own scale. The end bars hold the outliers."""
    sides = [(n, values[s]) for n, s in (("known", known), ("unknown", ~known)) if s.any()]
    ends = [threshold, *(end for _, side in sides for end in np.quantile(side, [0.005, 0.995]))]
    width = (max(ends) - min(ends) or max(1e-6, abs(threshold))) / _BINS
    below, above = (math.ceil(abs(end - threshold) / width) + 1 for end in (min(ends), max(ends)))
    edges = threshold + width * np.arange(-below, above + 1)
    x, top, bottom = _Axis(edges[0], edges[-1], 12, _WIDTH - 12), 22, _HEIGHT - 40
    at, row = x(threshold), (bottom - top) / len(sides)
    parts: list[Content] = [tag("rect.zone", x=at, y=top, width=x.end_px - at, height=bottom - top)]
    for number, (name, side) in enumerate(sides):
        # Bins are closed on the right, so that a score at the threshold is not past it.
        bins = (np.searchsorted(edges, side, "left") - 1).clip(0, len(edges) - 2)
        counts, base = np.bincount(bins), top + row * (number + 1)
        for index in np.flatnonzero(counts):
            height = max(1.5, float(counts[index] / counts.max()) * (row - 24))
            left, right = x(edges[index]), x(edges[index + 1]) - 0.8
            bar = tag(f"rect.{name}", x=left, y=base - height, width=right - left, height=height)
            parts.append(bar)
        parts.append(tag("line.axis", x1=x.start_px, x2=x.end_px, y1=base, y2=base))
        parts.append(tag("line.limit", x1=at, x2=at, y1=base - row + 22, y2=base))
        past = f"{np.sum(side > threshold):,} of {len(side):,} past the threshold"
        parts += [
            _text(name.capitalize(), x.start_px + 3, base - row + 16, "start", f"strong.{name}"),
            _text(past, x.end_px - 3, base - row + 16, "end"),
        ]
    return _svg(
        f"Histogram of {score}, with its threshold",
        parts,
        tag("line.limit", x1=at, x2=at, y1=top - 6, y2=top + 2),
        _text("threshold", min(max(at, 36), _WIDTH - 36), 12, "middle", "strong"),
        [_text(f"{tick:.4g}", x(tick), bottom + 15) for tick in x.ticks()],
        _text("← familiar", x.start_px, _HEIGHT - 5, "start"),
        _text("score", _WIDTH / 2, _HEIGHT - 5),
        _text("strange →", x.end_px, _HEIGHT - 5, "end"),
    )


def roc(score: str, values: np.ndarray, known: np.ndarray, threshold: float) -> Element:
    x, y, frame = _frame((0, 1), (0, 1), "Known called unfamiliar", "Unknown called unfamiliar")
    now = (float(np.mean(values[side] > threshold)) for side in (known, ~known))
    return _svg(
        f"ROC curve of {score}",
        frame,
        tag("line.chance", x1=x(0), y1=y(0), x2=x(1), y2=y(1)),
        _text("guessing", x(0.56), y(0.46), "start"),
        _line(x, y, roc_curve(values[known], values[~known]), "known"),
        _dot(x, y, *now),
    )


def accuracy_curves(
    curves: Sequence[tuple[Curve, tuple[float, float] | None]], answers: str
) -> Element:
    """Each curve comes with the point that the bundle is at. The second curve is dashed."""
    points = [point for _, point in curves if point]
    reach = min(1.0, max([0.25, *(1.5 * at for at, _ in points), 1.5 * curves[0][0][0][0]]))
    lowest = min(float(ys[xs <= reach].min(initial=1)) for (xs, ys), _ in curves)
    floor = min(0.95, math.floor(lowest * 20) / 20)
    titles = "Known images sent to review", f"Accepted {answers} that are right"
    x, y, frame = _frame((0, reach), (floor, 1), *titles)
    lines = []
    for ((xs, ys), _), style in zip(curves, ("known", "unknown"), strict=False):
        inside = xs < reach
        cut = np.append(xs[inside], reach), np.append(ys[inside], np.interp(reach, xs, ys))
        lines.append(_line(x, y, cut if xs[-1] >= reach else (xs, ys), style))
    title = f"Accuracy of the accepted {answers}, against the share sent to review"
    dots = [tag("circle", cx=x(across), cy=y(up), r=5) for across, up in points[:-1]]
    return _svg(title, frame, lines, dots, [_dot(x, y, *point) for point in points[-1:]])


def range_bar(share: Share, reach: float, mark: float | None = None) -> Element:
    """For a table cell: a dot in its likely range, from 0 to `reach`, and a line at `mark`."""
    x = _Axis(0, reach, 5, 155)
    low, high = map(x, share.interval)
    return tag(
        "svg.range",
        tag("line.grid", x1=x(0), x2=x(reach), y1=12, y2=12),
        None if mark is None else tag("line.limit", x1=x(mark), x2=x(mark), y1=0, y2=24),
        tag("line.likely", x1=low, x2=high, y1=12, y2=12),
        tag("circle", cx=x(share.value), cy=12, r=4),
        viewBox="0 0 160 24",
        aria_hidden="true",
    )


def _frame(
    across: tuple[float, float], up: tuple[float, float], x_title: str, y_title: str
) -> tuple[_Axis, _Axis, Content]:
    x, y = _Axis(*across, 56, _WIDTH - 18), _Axis(*up, _HEIGHT - 40, 12)
    parts: list[Content] = [_text(x_title, (x.start_px + x.end_px) / 2, _HEIGHT - 5)]
    parts.append(
        tag("g", _text(y_title, -(y.start_px + y.end_px) / 2, 12), transform="rotate(-90)")
    )
    for tick in x.ticks():
        line = tag("line.grid", x1=x(tick), x2=x(tick), y1=y.start_px, y2=y.end_px)
        parts += [line, _text(rate(tick), x(tick), y.start_px + 15)]
    for tick in y.ticks():
        line = tag("line.grid", x1=x.start_px, x2=x.end_px, y1=y(tick), y2=y(tick))
        parts += [line, _text(rate(tick), x.start_px - 6, y(tick) + 4, "end")]
    return x, y, parts


def _line(x: _Axis, y: _Axis, curve: Curve, style: str) -> Element:
    """Of a long curve, both ends of the steps that lie at even distances along it."""
    xs, ys = curve
    steps = np.abs(np.diff(xs)) / (x.high - x.low) + np.abs(np.diff(ys)) / (y.high - y.low)
    along = np.append(0, steps.cumsum())
    reached = np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS))
    kept = np.union1d(reached, reached - 1).clip(0, len(xs) - 1)
    return tag(
        f"polyline.{style}",
        points=" ".join(f"{x(xs[i]):.1f},{y(ys[i]):.1f}" for i in kept.tolist()),
    )


def _dot(x: _Axis, y: _Axis, across: float, up: float) -> Content:
    left, under = x(across) > x.end_px - 50, y(up) < y.start_px - 24
    place = x(across) + (-7 if left else 7), y(up) + (17 if under else -9)
    return [
        tag("circle", cx=x(across), cy=y(up), r=5),
        _text("now", *place, "end" if left else "start", "strong"),
    ]


def _text(text: str, x: float, y: float, anchor: str = "middle", style: str = "plain") -> Element:
    return tag(f"text.{style}", text, x=x, y=y, text_anchor=anchor)


def _svg(title: str, *content: Content) -> Element:
    return tag(
        "svg.chart", content, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title
    )
