"""One run: from sources, through the model, to the results file and whoever listens."""

import os
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import SourceFile, is_stream
from ood_edge.runtime.media.frames import Frame, read_still
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.verdict import make_pass_rule
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.file import ResultsFile, WriteError
from ood_edge.runtime.results.id_set import IdSet
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.cameras import Cameras
from ood_edge.runtime.run.keeping import Keeper
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.sources.feeds import TICK_S
from ood_edge.runtime.run.sources.inputs import Inputs
from ood_edge.runtime.run.tally import Tally
from ood_edge.runtime.storage import StrPath, require_outside
from ood_edge.runtime.systemd import Heartbeat, notify

if TYPE_CHECKING:
    from ood_edge.runtime.run.cluster import Cluster
    from ood_edge.runtime.run.mqtt import Publisher

_FILES_REMEMBERED = 1000
_NOTHING = "nothing"
"""The outcome of a tick, which passes through the workers to show that they are alive."""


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
        bundle: StrPath,
        sources: StrPath | Iterable[StrPath],
        options: RunOptions | None = None,
    ) -> None:
        self._options = options = options or RunOptions()
        opened = Bundle.open(bundle, options.classifier)
        calibration = opened.calibration()
        rule = make_pass_rule(opened, calibration, options.pass_classes, options.pass_empty)
        typed = [sources] if isinstance(sources, str | os.PathLike) else sources
        self.inputs = Inputs([os.fspath(source) for source in typed], options)
        read = [Path(path) for path in (bundle, options.classifier, *self.inputs.paths) if path]
        for written in options.written:
            require_outside(written, read)
        if options.mqtt is not None:
            from ood_edge.runtime.run import mqtt  # Its TLS is slow to import.

            broker = mqtt.Broker(options.mqtt, options.mqtt_ca)
        self.tally, self.cameras = Tally(), Cameras(calibration)
        self._heartbeat, self._disk = Heartbeat(), LastingFault()
        self._file: ResultsFile | None = None
        self._publisher: Publisher | None = None
        self._latest: OrderedDict[str | None, str] = OrderedDict()
        self._scored, keeper = IdSet(), None
        with ExitStack() as stack:
            if options.output is not None:
                ids = opened.manifest.id, calibration.id, rule
                file = stack.enter_context(ResultsFile(options.output, *ids, self.cameras.recall))
                self._file, self._scored = file, file.scored
                if options.keep is not None:
                    limits = options.keep_max_mib * 2**20, options.keep_free_mib * 2**20
                    keeper = stack.enter_context(
                        closing(Keeper(Path(options.keep), file.path, *limits))
                    )
            self._cluster: Cluster | None = None
            if options.ray is None:
                self._scorer = stack.enter_context(options.open_scorer(opened))
                self._keeper = keeper
            else:
                from ood_edge.runtime.run import cluster

                self._cluster = cluster.Cluster(opened, options, self._scored)
                stack.callback(self._cluster.close)
            if self._file and options.mqtt is not None:
                self._publisher = stack.enter_context(closing(mqtt.Publisher(broker, self._file)))
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[Result]:
        return (result for result in self.steps() if result is not None)

    def steps(self) -> Iterator[Result | None]:
        """Like iterating, but with None for each image that the results file already has."""
        outcomes = (
            self._cluster.score(
                takewhile(lambda _: not self.inputs.is_stopping, self.inputs.files())
            )
            if self._cluster
            else ordered_map(self._score, self.inputs, self._options.workers)
        )
        self._stack.callback(outcomes.close)
        self._stack.callback(self.inputs.close)
        notify("READY=1")
        for outcome in outcomes:
            if self._heartbeat.is_due():
                self._beat()
            if not isinstance(outcome, str):
                result = outcome and self._record(outcome)
                self.tally.add(outcome if outcome and outcome.error else result)
                yield result
        if self._publisher and not self.inputs.is_live:
            self._require_published(self._publisher)

    def _score(self, item: SourceFile | Frame | None) -> Result | str | None:
        if item is None:
            return _NOTHING
        frame = read_still(item) if isinstance(item, SourceFile) else item
        if frame.rewritten:
            self._latest.setdefault(frame.source, "")
        elif frame.id in self._scored:
            return None
        result = self._scorer.score(frame)
        if self._keeper and frame.image and result.status == "review":
            return msgspec.structs.replace(result, kept=self._keeper(result, frame.image()))
        return result

    def _is_news(self, result: Result) -> bool:
        """A file that goes from bad to good and back to the same bad picture must end on bad."""
        if self._options.watch and result.frame is None:
            previous = self._latest.pop(result.source, None)
            self._latest[result.source] = result.id
            while len(self._latest) > _FILES_REMEMBERED:
                self._latest.popitem(last=False)
            if previous is not None:
                return previous != result.id
        if result.status == "error":
            return not (self._file and self._file.has_failure(result.id))
        return result.id not in self._scored

    def _record(self, result: Result) -> Result | None:
        if result.status == "error":
            self.inputs.require_plugged_in(result)
        if not self._is_news(result):
            return None
        sequence = self._file.rows if self._file else self.tally.statuses.total()
        result = msgspec.structs.replace(self.cameras.place(result), sequence=sequence)
        if self._file:
            self._write(self._file, result)
        elif self._options.watch and result.status != "error" and not is_stream(result.camera):
            self._scored.add(result.id)
        return result

    def _write(self, file: ResultsFile, result: Result) -> None:
        """A live run waits for a full disk: its sources report what they drop meanwhile."""
        while True:
            try:
                file.append(result)
                break
            except WriteError as error:
                if not self.inputs.is_live or self.inputs.is_stopping:
                    raise
                self._disk.begin("%s Waiting until it can be written.", error)
                self._beat()
                time.sleep(TICK_S)
        self._disk.end("%s can be written again.", file.path)
        if self._publisher:
            self._publisher.wake()

    def _beat(self) -> None:
        faults = ["disk_full"] * self._disk.is_on + ["drift"] * bool(self.cameras.drifting)
        counts = (f"{count} {status}" for status, count in sorted(self.tally.statuses.items()))
        self._heartbeat.beat(", ".join([*counts, *faults]) or "No results yet")
        if self._publisher:
            self._publisher.announce(faults)

    def _require_published(self, publisher: "Publisher") -> None:
        if not publisher.drain(self._options.timeout):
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
