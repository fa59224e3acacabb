"""What `approve` prints."""

from ood_edge.calibrate.approving import Approval
from ood_edge.cli.text.tables import table

_PARTS_LISTED = 20


def describe_approval(approval: Approval) -> str:
    stopped = [part for part in approval.parts if part.score_before > approval.threshold]
    stopped.sort(key=lambda part: -part.score_before)
    lines = [
        f"Of these {len(approval.parts)} parts, {len(stopped)} scored above the threshold of "
        f"{approval.threshold:.2f}."
    ]
    if stopped:
        rows = [
            (part.path, f"{part.score_before:.2f}", f"{part.score_after:.2f}")
            for part in stopped[:_PARTS_LISTED]
        ]
        lines += [
            table([("Part", "Score before", "Score now"), *rows], "  "),
            "Marks like theirs will pass from now on, so check that the highest are truly good.",
        ]
    lines.append(f"{approval.room_left:.0%} of the room for approved parts is left.")
    return "\n".join(lines)
