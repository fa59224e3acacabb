"""Capture times in file names, for cameras that write none into their files."""

import os
import re
from dataclasses import replace
from datetime import datetime, timedelta

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.progress import LastingFault

_DIGITS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%j": 3, "%H": 2, "%M": 2, "%S": 2}
_NEEDED = ({"%Y", "%y"}, {"%m", "%j"}, {"%d", "%j"}, {"%H"}, {"%M"})


class NamePattern:
    """A pattern such as `%m%d%Y%H%M%S`, which may stand anywhere in a name. `*` is any text."""

    def __init__(self, pattern: str) -> None:
        self._pattern, self._missed = pattern, LastingFault()
        pieces = re.findall(r"%.?|.", pattern.strip("*"))
        self._codes = [piece for piece in pieces if piece.startswith("%")]
        codes = set(self._codes)
        is_whole = all(codes & one_of for one_of in _NEEDED)
        if not is_whole or not codes <= _DIGITS.keys() or len(codes) < len(self._codes):
            raise OodEdgeError(
                f"--time-pattern {pattern} is not a date and time. Write it with %Y (or %y), %m, "
                "%d, %H, %M and %S, each once, such as %Y%m%d_%H%M%S."
            )
        expression = "".join(map(_expression, pieces))
        # It looks ahead, so that each place is tried, and never starts inside a longer number.
        self._expression = re.compile(
            rf"(?<!\d)(?={expression})" if pieces[0] in codes else expression
        )

    def date(self, frame: Frame) -> Frame:
        """`frame` with the time in its name, unless its file has given a better one."""
        if frame.file is None or (frame.captured_at and not frame.time_is_inferred):
            return frame
        name = os.path.basename(frame.file.path)
        for found in self._expression.finditer(name):
            try:
                time = datetime.strptime(" ".join(found.groups()), " ".join(self._codes))
            except ValueError:
                continue
            time += timedelta(seconds=frame.time_s or 0)
            return replace(frame, captured_at=time, time_is_inferred=False)
        self._missed.begin("--time-pattern %s finds no time in the name %s.", self._pattern, name)
        return frame


def _expression(piece: str) -> str:
    if piece in _DIGITS:
        return rf"(\d{{{_DIGITS[piece]}}})"
    return ".*?" if piece == "*" else re.escape(piece)
