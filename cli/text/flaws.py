"""Whether a model shows where the flaws are, as plain text."""

import textwrap

from ood_edge.calibrate.evaluation.figure_text import counted, percent, points, span
from ood_edge.calibrate.evaluation.flaw_figures import TIGHT_MEANS, BoxAim, FlawReport
from ood_edge.cli.text.tables import some_rows, table


def describe_flaws(report: FlawReport) -> str:
    missing = f", and {report.missing_masks:,} missing" if report.missing_masks else ""
    opening = (
        f"Where the flaws are, by {counted(report.masks, 'mask')}{missing}: "
        f"pixel AUROC {points(report.pixel_auroc)}, AUPRO {points(report.aupro)}."
    )
    if not report.stopped:
        return opening
    rows = [["First flaw", "Stopped", "On the true flaw", "A tight box on it", "Median IoU"]]
    rows.append(_row("all", report))
    kinds = {name: aim for name, aim in report.by_unknown_class.items() if aim.stopped}
    if len(kinds) > 1:
        rows += some_rows([_row(f"  {name or '(no label)'}", aim) for name, aim in kinds.items()])
    return "\n".join([opening, table(rows), *textwrap.wrap(TIGHT_MEANS, 80)])


def _row(name: str, aim: BoxAim) -> list[str]:
    assert aim.on_flaw
    assert aim.tight
    tight = f"{percent(aim.tight.value)} ({span(aim.tight.interval)})"
    return [name, str(aim.stopped), percent(aim.on_flaw.value), tight, f"{aim.median_iou:.2f}"]
