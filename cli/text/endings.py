"""The lines that lead every account of a model, as plain text."""

import textwrap

from ood_edge.calibrate import BundleSummary
from ood_edge.calibrate.evaluation.ending import Ending, calibration_ending
from ood_edge.cli.text.calibrations import describe_calibration
from ood_edge.runtime.printable import printable
from ood_edge.runtime.storage import StrPath


def describe_ending(ending: Ending) -> str:
    lines = [ending.basis, *(f"  {line}" for line in ending.lines)]
    if ending.verdict:
        lines.append(ending.verdict)
    lines.append("What would help most:")
    for advice in ending.judgement.advice:
        lines += textwrap.wrap(
            advice, 100, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
    return "\n".join(map(printable, lines))


def describe_calibrated(summary: BundleSummary, path: StrPath) -> str:
    """What `build` and `calibrate` print, and `inspect` ends with."""
    return (
        f"{describe_ending(calibration_ending(summary))}\n\n{describe_calibration(summary, path)}"
    )
