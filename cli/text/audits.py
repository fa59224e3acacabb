"""An audit's result as plain text."""

from pathlib import Path

from ood_edge.calibrate.evaluation.figure_text import MISSING, counted, percent, span
from ood_edge.calibrate.evaluation.metrics import Share
from ood_edge.calibrate.review.audit_result import AuditFigures, AuditResult
from ood_edge.cli.text.tables import table


def describe_audit(result: AuditResult, results: Path) -> str:
    blocks = []
    if result.overall.events:
        blocks.append("\n".join(_overall(result)))
        if len(result.cameras) > 1:
            blocks.append(_cameras(result))
    return "\n\n".join([*blocks, "\n".join(_notes(result, results))])


def _overall(result: AuditResult) -> list[str]:
    all_ = result.overall
    error = f"{_estimate(all_.error)} of the accepted labels. The sample has {all_.wrong:,} of"
    miss = f"{_estimate(all_.miss)} of the frames with an animal or a defect were accepted as"
    rows = [
        ["Wrong", f"{error} {all_.accepted:,}." if all_.error else "No label was accepted."],
        [
            "Lost",
            f"{miss} empty or good. The sample has {all_.lost:,} of {all_.with_something:,}."
            if all_.miss
            else "No frame of the sample shows an animal or a defect.",
        ],
    ]
    basis = f"{counted(all_.frames, 'frame')} in {counted(all_.events, 'event')}"
    return [table(rows), f"From {basis}, picked at random. In brackets are 95% intervals."]


def _cameras(result: AuditResult) -> str:
    def row(camera: str, own: AuditFigures) -> list[str]:
        return [camera or MISSING, f"{own.events:,}", _estimate(own.error), _estimate(own.miss)]

    rows = [row(camera, own) for camera, own in result.cameras.items()]
    return table([["Camera", "Events", "Wrong", "Lost"], *rows])


def _estimate(share: Share | None) -> str:
    return f"{percent(share.value)} ({span(share.interval)})" if share else MISSING


def _notes(result: AuditResult, results: Path) -> list[str]:
    overall, notes = result.overall, []
    present = result.events_drawn - result.events_gone
    if result.frames_not_saved:
        notes.append(
            f"No picture was saved of {counted(result.frames_not_saved, 'drawn frame')}, so nobody "
            "can label them. Have the camera save its frames to a folder, and audit a run of that."
        )
    if overall.cannot_tell:
        notes.append(
            f"You could not tell {counted(overall.cannot_tell, 'frame')}. The intervals allow for "
            "any answer to them."
        )
    if overall.events and (blind := sum(not own.events for own in result.cameras.values())):
        notes.append(f"The figures leave out {counted(blind, 'camera')} with no counted event.")
    if early := present - result.events_waiting - result.events_trained_on - overall.events:
        notes.append(
            f"Not counted yet: {counted(early, 'event')} labelled out of turn or because of the "
            "model's doubt, so not at random."
        )
    if result.frames_trained_on:
        notes.append(
            f"The model was trained on {counted(result.frames_trained_on, 'frame')} of the run. "
            "Their events would flatter it, so the audit leaves them out."
        )
    if result.events_gone:
        notes.append(f"The results no longer hold {counted(result.events_gone, 'drawn event')}.")
    if result.frames_judged_again:
        notes.append(
            f"Another model or calibration has since judged {result.frames_judged_again:,} of the "
            "frames. If it was made from this audit's labels, the figures are too good."
        )
    if result.frames_added:
        notes.append(
            f"The audit does not cover {counted(result.frames_added, 'frame')} scored since it was "
            f"drawn. To take them in, give --events {result.events_drawn}."
        )
    if result.events_waiting:
        notes.append(
            f"Still to label: {result.events_waiting:,} of {counted(present, 'event')}. "
            f"Next: ood-edge review {results}"
        )
    else:
        notes.append(
            f"The audit is labelled. To calibrate on it: ood-edge review {results} --export FILE"
        )
    return notes
