"""Several sources at once, each on its own thread, taking turns to be scored."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id

LANE_LENGTH = 16
TICK_S = 0.2
REMIND_EVERY_S = 60
HUNG_AFTER_S = 120

Taker = Callable[[Frame], None]


class Lane:
    """One source's queue. Its faults become rows, repeated while they last.

    With a `taker`, pictures go to that at once, and only faults are queued.
    """

    def __init__(
        self, feeds: "Feeds", name: str, max_silence_s: float | None, taker: Taker | None
    ) -> None:
        self.name, self.stopping, self.taker = name, feeds.stopping, taker
        self.was_heard = False
        self.items: deque[SourceFile | Frame] = deque()
        self.is_open = True
        self.alarm: str | None = None
        """The name of the fault that it has, for status messages."""
        self._changed, self._max_silence_s = feeds.changed, max_silence_s
        self._heard = time.monotonic()
        self._pulsed: float | None = None
        self._fault: str | None = None
        self._reported: float | None = None

    @property
    def has_room(self) -> bool:
        return len(self.items) < LANE_LENGTH

    def wait_for_room(self, timeout_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.has_room, timeout_s)

    def put(self, item: SourceFile | Frame) -> None:
        while not self.offer(item) and not self.stopping.is_set():
            self.wait_for_room(TICK_S)

    def offer(self, item: SourceFile | Frame) -> bool:
        """Add `item` if there is room."""
        with self._changed:
            if not self.has_room:
                self.hear()
                return False
            self.add(item)
            return True

    def add(self, item: SourceFile | Frame) -> None:
        """Add `item`, even to a full queue."""
        with self._changed:
            self.hear()
            if self.taker and isinstance(item, Frame):
                self.taker(item)
                return
            self.items.append(item)
            self._changed.notify_all()

    def pulse(self) -> None:
        """The reader is not stuck. One that has said so once is expected to go on saying it."""
        self._pulsed = time.monotonic()

    def hear(self) -> None:
        """The source is working."""
        with self._changed:
            self._heard, self._fault, self._reported = time.monotonic(), None, None
            self.was_heard = True
            if self._pulsed is not None:
                self.pulse()

    def report(self, problem: str, number: int | None = None) -> None:
        """Leave one `error` row, even in a full queue."""
        name = self.name
        report = Frame(id=random_id(), source=name, root=name, number=number, problem=problem)
        with self._changed:
            self.items.append(report)
            self._changed.notify_all()

    def fail(self, fault: str) -> None:
        """The source is down until the next `hear`."""
        with self._changed:
            self._fault = fault
            self.check()

    def check(self) -> None:
        now = time.monotonic()
        silent_s, limit_s = now - self._heard, self._max_silence_s
        fault, alarm = self._fault, "source_down"
        if self.is_open and self._pulsed and now - self._pulsed > HUNG_AFTER_S:
            fault = f"the folder has not answered for {now - self._pulsed:.0f} s; check its drive"
        elif fault is None and limit_s is not None and silent_s > limit_s:
            fault, alarm = f"nothing has arrived for {silent_s:.0f} s; check the camera", "silence"
        self.alarm = alarm if fault else None
        is_due = self._reported is None or now - self._reported > REMIND_EVERY_S
        if fault and is_due and len(self.items) <= LANE_LENGTH:
            self._reported = now
            self.report(fault)


class Feeds:
    """Iterating gives each lane's items in turn, and None whenever `TICK_S` passes without one."""

    def __init__(self) -> None:
        self.stopping, self.changed = threading.Event(), threading.Condition()
        self._lanes: list[Lane] = []
        self._threads: list[threading.Thread] = []
        self._failure: BaseException | None = None

    def add(
        self,
        name: str,
        read: Callable[[Lane], None],
        max_silence_s: float | None,
        taker: Taker | None = None,
    ) -> Lane:
        lane = Lane(self, name, max_silence_s, taker)

        def run() -> None:
            try:
                read(lane)
            except BaseException as error:
                self._failure = error
            with self.changed:
                lane.is_open = False
                self.changed.notify_all()

        self._lanes.append(lane)
        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
        return lane

    @property
    def alarms(self) -> list[str]:
        return sorted({lane.alarm for lane in self._lanes if lane.alarm})

    def __iter__(self) -> Iterator[SourceFile | Frame | None]:
        while not self.stopping.is_set() and any(lane.is_open for lane in self._lanes):
            with self.changed:
                if not any(lane.items for lane in self._lanes):
                    self.changed.wait(TICK_S)
                for lane in self._lanes:
                    lane.check()
                turn = [lane.items.popleft() for lane in self._lanes if lane.items]
                self.changed.notify_all()
            if self._failure:
                raise self._failure
            yield from turn
            if not turn:
                yield None
        self.close()
        if self._failure:
            raise self._failure
        # A camera's frames cannot be had again, so those in hand are still scored.
        yield from [item for lane in self._lanes for item in list(lane.items)]

    def close(self) -> None:
        self.stopping.set()
        deadline = time.monotonic() + 1  # A thread that waits on a dead camera is left behind.
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
