"""Progress and messages, on stderr. Silent unless the `ood_edge` logger shows INFO."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from ood_edge.runtime.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")

LINE_EVERY_S = 30

log = logging.getLogger("ood_edge")


@cache
def terminal() -> "Console | None":
    """Where colours and bars go, since the command line escapes what `sys.stderr` is given."""
    if not os.isatty(2):
        return None
    from rich.console import Console  # Slow to import, and a service never needs it.

    return Console(file=sys.__stderr__, markup=False, highlight=False, emoji=False, soft_wrap=True)


class LastingFault:
    """A fault that may last for months, and is logged once as it begins and once as it ends."""

    def __init__(self) -> None:
        self.is_on = False

    def begin(self, message: str, *values: object) -> None:
        if not self.is_on:
            self.is_on = True
            log.warning(message, *values)

    def end(self, message: str, *values: object) -> None:
        if self.is_on:
            self.is_on = False
            log.warning(message, *values)


def track(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Yield `items` under a progress bar or, when stderr is a log file, a line now and then."""
    if log.isEnabledFor(logging.INFO) and terminal():
        from rich import progress

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=terminal(),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
        ) as bar:
            yield from bar.track(items, total=total, description=printable(description))
        return
    reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - reported >= LINE_EVERY_S:
            log.info("%s: %d/%s", description, done, total or "?")
            reported = time.monotonic()
