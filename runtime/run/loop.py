"""One run: its sources are fed to the engine, until they end or it is stopped."""

import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import WriteError
from ood_edge.runtime.media.boxes import open_boxes
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.alarms import ALARMS
from ood_edge.runtime.run.engine import TICK_S, Engine, Listener
from ood_edge.runtime.run.inspector import Inspector
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.part_types import PartTypes
from ood_edge.runtime.run.record.sighting import Sighting
from ood_edge.runtime.run.routing import Route, Router, path_of
from ood_edge.runtime.run.sources.arrivals import missed
from ood_edge.runtime.run.sources.inputs import Inputs
from ood_edge.runtime.run.triggers import Triggers
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath, require_outside
from ood_edge.runtime.systemd import Heartbeat, notify

if TYPE_CHECKING:
    from ood_edge.runtime.run.cluster import Cluster
    from ood_edge.runtime.run.mqtt import Publisher

_Sighted = tuple[Sighting, Inspector, Route]


class Run:
    """Everything that `ood-edge run` does. Iterating gives each new result once it is written.

    Example:
        with Run("bundle", ["inbox"], RunOptions(output="results.jsonl", watch=True)) as run:
            for result in run:
                print(result.source, result.status)

    Raises:
        OodEdgeError: at once, for anything wrong with the bundle, the sources or the outputs.
    """

    def __init__(
        self,
        bundle: StrPath | Scorer,
        sources: StrPath | Iterable[StrPath],
        options: RunOptions | None = None,
        listeners: Sequence[Listener] = (),
    ) -> None:
        options = options or RunOptions()
        boxes = bundle.boxes if isinstance(bundle, Scorer) else open_boxes(options.boxes)
        self._options = options = replace(options, boxes=boxes)
        typed = [sources] if isinstance(sources, str | os.PathLike) else sources
        self._heartbeat, self._fed_at = Heartbeat(), time.monotonic()
        self._cluster: Cluster | None = None
        self._publisher: Publisher | None = None
        self.triggers: Triggers | None = None
        if options.mqtt is not None:
            from ood_edge.runtime.run import mqtt  # Its TLS is slow to import.

            broker = mqtt.Broker(options.mqtt, options.mqtt_ca)
        with ExitStack() as stack:
            part_types = stack.enter_context(closing(PartTypes(bundle, options)))
            self._router = Router(part_types, options)
            self.inputs = inputs = Inputs([os.fspath(source) for source in typed], options)
            _require_fit(part_types, inputs, options)
            engine = Engine(part_types, options, inputs.paths, inputs.is_live, listeners)
            self.engine, self.tally = stack.enter_context(closing(engine)), engine.tally
            if options.is_triggered:
                triggers = Triggers(engine, self._router, inputs, options)
                self.triggers = stack.enter_context(closing(triggers))
            if options.ray is None:
                part_types.load(follow=inputs.is_live)  # A bundle that cannot run is refused now.
            else:
                self._cluster = stack.enter_context(closing(self._open_cluster()))
            if options.mqtt is not None:
                publisher = stack.enter_context(closing(mqtt.Publisher(broker, engine.file)))
                engine.writer.followers.append(lambda _: publisher.wake())
                self._publisher = publisher
            self._stack = stack.pop_all()

    def _open_cluster(self) -> "Cluster":
        from ood_edge.runtime.run.cluster import Cluster

        (inspector,) = self.engine.part_types.inspectors
        return Cluster(inspector.bundle, self._options, self.engine.sighter)

    def __iter__(self) -> Iterator[Result]:
        return (result for result in self.steps() if result is not None)

    def steps(self) -> Iterator[Result | None]:
        """Like iterating, but with None for each image whose answer the results already have."""
        written: deque[Result] = deque()
        self.engine.writer.followers.append(written.append)
        sightings = self._sightings()
        self._stack.callback(sightings.close)
        self._stack.callback(self.inputs.close)
        notify("READY=1")
        for sighted in sightings:
            self._beat()
            if self.triggers:
                self.triggers.give_up_on_strays()
            if sighted is not None:
                if sighted[0].failed:
                    self.inputs.require_plugged_in(sighted[0].frame.root)
                self.engine.take(*sighted)
            self._wait_for_the_disk()
            if sighted is not None and not written:
                yield None
            yield from _news(written)
        if not self._options.is_station:  # It still has requests to finish.
            self.engine.stop()
            yield from _news(written)
        if self._publisher and not self.inputs.is_live:
            self._require_published(self._publisher)

    def _sightings(self) -> Generator[_Sighted | None, None, None]:
        if self._cluster is None:
            items = self.inputs.read(self.triggers.taker if self.triggers else lambda _: None)
            return ordered_map(self._sight, items, self.engine.workers)
        files = takewhile(lambda _: not self.inputs.is_stopping, self.inputs.files())
        (inspector,) = self.engine.part_types.inspectors
        sightings = self._cluster.score(files)
        return ((one, inspector, self._router.route(one.frame)) for one in sightings)

    def _sight(self, item: SourceFile | Frame | None) -> _Sighted | None:
        """None is a tick, which passes through the workers to show that they are alive."""
        if item is None:
            return None
        route = self._router.route(item)
        if route.problem and not item.problem:
            item = missed(SourceFile(path_of(item), item.root or ""), route.problem)
        inspector = self.engine.inspector_for(route)
        return self.engine.sight(item, inspector), inspector, route

    def _wait_for_the_disk(self) -> None:
        """A live run waits for a full disk: its sources report what they drop meanwhile."""
        while failure := self.engine.writer.failure:
            can_wait = self.inputs.is_live and not self.inputs.is_stopping
            if not (can_wait and isinstance(failure, WriteError)):
                raise failure
            self._beat()
            time.sleep(TICK_S)

    @property
    def alarms(self) -> list[str]:
        """The names of the faults that hold now."""
        on = (
            self.engine.alarms
            + self.inputs.alarms
            + (self.triggers.alarms if self.triggers else [])
        )
        return [name for name in ALARMS if name in on]

    def _beat(self) -> None:
        if not self._heartbeat.is_due():
            return
        alarms, health = self.alarms, self.engine.health
        # Fed once every image that was being scored at the last feeding has come back.
        if health.oldest_start > self._fed_at and not health.has_failed:
            self._fed_at = time.monotonic()
            statuses = sorted(self.tally.statuses.copy().items())
            counts = [f"{count} {status}" for status, count in statuses]
            self._heartbeat.beat(", ".join(counts + alarms) or "No results yet")
        if self._publisher:
            self._publisher.announce(alarms)

    def closing_notes(self) -> list[str]:
        """What the user should know of this run, besides its counts."""
        notes = []
        if count := self.engine.recorder.earlier_verdicts:
            notes.append(
                f"{count} parts keep the verdict that another bundle, calibration or pass rule "
                "gave them. To judge them again, write to a new results file."
            )
        if (keeper := self.engine.keeper) and (keeper.evicted or keeper.refused):
            notes.append(
                f"{self._options.keep} was full: {keeper.evicted} frames that nobody had labelled "
                f"were deleted, and {keeper.refused} were not saved."
            )
        if drifting := self.engine.drifting:
            notes.append(f"The drift alarm is on for {', '.join(drifting[:10])}.")
        return notes

    def _require_published(self, publisher: "Publisher") -> None:
        if not publisher.drain(self._options.timeout, self._beat):
            raise OodEdgeError(
                f"Every result is in {self._options.output}, but the MQTT broker has not taken "
                "them all. Run again when it is back, and the rest are sent."
            )

    def stop(self) -> None:
        """End the iteration after the images in hand. Any thread or signal may call this."""
        self.inputs.stop()

    def close(self) -> None:
        notify("STOPPING=1")
        self._stack.close()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _news(written: deque[Result]) -> Iterator[Result | None]:
    while written:
        row = written.popleft()
        yield None if row.repeat else row


def _require_fit(part_types: PartTypes, inputs: Inputs, options: RunOptions) -> None:
    read = [Path(path) for path in (part_types.path, options.classifier, *inputs.paths) if path]
    for written in options.written:
        require_outside(written, read)
    if part_types.are_named and options.ray:
        raise OodEdgeError(f"--ray takes one bundle, and {part_types.path} holds several.")
    if len(part_types.inspectors) > 1 and inputs.cameras and not options.is_triggered:
        raise OodEdgeError(
            f"{part_types.path} holds several bundles, and a stream cannot say which part a frame "
            "is of. Give one bundle, or let a PLC trigger with `serve --modbus`."
        )
    if len(part_types.inspectors) > len(part_types) and not inputs.is_live:
        raise OodEdgeError(
            f"{part_types.path} has several views of a part, which are matched as they arrive. Add "
            "--watch; or, to try a folder of pictures, give one view's bundle."
        )
