"""The confusion matrix. With many classes it shows those that are mixed up most."""

from xml.etree.ElementTree import Element

from ood_edge.calibrate.evaluation.breakdowns import NOTHING, Breakdowns
from ood_edge.calibrate.evaluation.figure_text import guess, percent
from ood_edge.calibrate.evaluation.report.markup import Content, label, long_table, section, tag
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

MAX_CLASSES_SHOWN = 15


def confusion(trial: ScoredSet, found: Breakdowns) -> Element | None:
    classes, counts, boxes = trial.card.classes, found.confusion, bool(trial.card.detector)
    if not counts or not trial.can_mislabel:
        return None
    mix_ups = sorted(
        ((t, g) for t, row in counts.items() for g in row if g != t),
        key=lambda pair: -counts[pair[0]][pair[1]],
    )
    worst = dict.fromkeys([*(name for pair in mix_ups for name in pair), *classes])
    known = set(classes)
    shown = sorted([name for name in worst if name in known][:MAX_CLASSES_SHOWN])
    strangers = [name for name in worst if name not in known and name != NOTHING]
    rows = [*shown, *sorted(strangers[:MAX_CLASSES_SHOWN]), NOTHING]
    partial = len(shown) < len(classes)
    columns = [*shown, NOTHING] if boxes else shown

    def truth(name: str) -> Content:
        if name == NOTHING:
            return "(stray box)"
        return [label(name), None if name in known else tag("small", "unknown")]

    def row(name: str) -> Element:
        total = sum(counts[name].values())
        cells = [_cell(counts[name].get(c, 0), total, c == name != NOTHING) for c in columns]
        if partial:
            cells.append(_cell(total - sum(counts[name].get(c, 0) for c in columns), total, False))
        return tag("tr", tag("th", truth(name), scope="row"), cells)

    names: list[Content] = [
        *(label(guess(name)) for name in columns),
        *(["(all others)"] if partial else []),
    ]
    head = tag(
        "tr",
        tag("td.corner", "Model said →", tag("br"), "Really ↓"),
        (tag("th", tag("span", name), scope="col") for name in names),
    )
    body = tag("tbody", (row(name) for name in rows if name in counts))
    text = (
        "Each row is what an object really was, and each column the label on its box. A box "
        "counts only if it fits the object closely (an IoU of 0.5). A stray box is on nothing, "
        "badly placed, or a second one on an object."
        if boxes
        else "Each row is what a known image really showed, and each column the model's best guess."
    )
    text += " Outlined cells are right. Images sent to review are counted too."
    listing = None
    if partial:
        text += (
            f" Of the {len(classes):,} classes, these {len(shown)} are in the commonest mix-ups."
        )
    if mix_ups and (partial or len(strangers) > MAX_CLASSES_SHOWN):
        totals = {name: sum(cells.values()) for name, cells in counts.items()}
        pairs = [
            [truth(t), label(guess(g)), f"{counts[t][g]:,}", percent(counts[t][g] / totals[t])]
            for t, g in mix_ups
        ]
        listing = long_table(["Really", "Model said", "Times", "Share of the class"], pairs)
    matrix = tag("div.scroll", tag("table.matrix", tag("thead", head), body))
    return section("confusion", "What does it mix up?", tag("p", text), matrix, listing)


def _cell(count: int, total: int, right: bool) -> Element:
    strength = f"--share:{(count / total) ** 0.5:.2f}"
    return tag("td.hit" if right else "td", f"{count:,}" if count else "", style=strength)
