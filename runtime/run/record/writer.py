"""Rows on their way to the results file, where they wait while the disk is full."""

from collections import deque
from collections.abc import Callable

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import WriteError
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.record.recorder import PassingRecorder, Recorder

MAX_WAITING = 10_000


class Writer:
    """For one thread at a time.

    Attributes:
        followers: each is called with each row once it is written.
        failure: why rows are waiting. Only a `WriteError` can pass.
    """

    def __init__(self, recorder: Recorder | PassingRecorder, is_live: bool) -> None:
        self._recorder, self._is_live = recorder, is_live
        self.followers: list[Callable[[Result], None]] = []
        self._waiting: deque[Result] = deque()
        self._full = LastingFault()
        self.failure: OodEdgeError | None = None

    def write_now(self, rows: list[Result]) -> list[Result] | None:
        """The rows with their `sequence`; or None if not all can be written. None of them waits."""
        self.catch_up()
        written = []
        for row in rows:
            if self._waiting or (numbered := self._write(row)) is None:
                return None
            written.append(numbered)
        return written

    def write_when_possible(self, rows: list[Result]) -> None:
        if len(self._waiting) < MAX_WAITING:  # Only requests and triggers go on so long.
            self._waiting.extend(rows)
        self.catch_up()

    def catch_up(self) -> None:
        while self._waiting and self._write(self._waiting[0]):
            self._waiting.popleft()

    def _write(self, row: Result) -> Result | None:
        try:
            row = self._recorder.write(row)
        except OodEdgeError as error:
            self.failure = error
            if self._is_live and isinstance(error, WriteError):
                self._full.begin("%s Waiting until it can be written.", error)
            return None
        self.failure = None
        self._full.end("The results can be written again.")
        for follower in self.followers:
            follower(row)
        return row
