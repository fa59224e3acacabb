"""One run: from sources, through the model, to the results file and whoever listens."""

import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ood_edge.runtime.bundle.calibration import Calibration
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import WriteError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.name_times import NamePattern
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.stored_scores import StoredScores
from ood_edge.runtime.predictors.verdict import make_pass_rule
from ood_edge.runtime.predictors.words import words_for
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.row import PassRule, Result
from ood_edge.runtime.run.cameras import Cameras
from ood_edge.runtime.run.keeping import Keeper
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.record.recognition import Circumstances
from ood_edge.runtime.run.record.recorder import PassingRecorder, Recorder
from ood_edge.runtime.run.record.sighting import Sighter, Sighting
from ood_edge.runtime.run.sources.feeds import TICK_S
from ood_edge.runtime.run.sources.inputs import Inputs
from ood_edge.runtime.run.tally import Tally
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath, require_outside
from ood_edge.runtime.systemd import Heartbeat, notify

if TYPE_CHECKING:
    from ood_edge.runtime.run.cluster import Cluster
    from ood_edge.runtime.run.mqtt import Publisher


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
        self._bundle = Bundle.open(bundle, options.classifier)
        calibration = self._bundle.calibration()
        rule = make_pass_rule(self._bundle, calibration, options.pass_classes, options.pass_empty)
        pattern = None if options.time_pattern is None else NamePattern(options.time_pattern)
        typed = [sources] if isinstance(sources, str | os.PathLike) else sources
        self.inputs = Inputs([os.fspath(source) for source in typed], options)
        read = [Path(path) for path in (bundle, options.classifier, *self.inputs.paths) if path]
        for written in options.written:
            require_outside(written, read)
        if options.mqtt is not None:
            from ood_edge.runtime.run import mqtt  # Its TLS is slow to import.

            broker = mqtt.Broker(options.mqtt, options.mqtt_ca)
        self.tally, self.cameras = Tally(words_for(self._bundle.model)), Cameras(calibration)
        self._heartbeat, self._disk = Heartbeat(), LastingFault()
        self._recorder: Recorder | PassingRecorder = PassingRecorder(options.watch)
        self._keeper: Keeper | None = None
        self._cluster: Cluster | None = None
        self._publisher: Publisher | None = None
        self._stack = ExitStack()
        try:
            if options.output is not None:
                file = self._resume(options.output, calibration, rule)
            self._sighter = Sighter(self._recorder.answers, pattern, options.keep is not None)
            self._start_scoring()
            if options.mqtt is not None:
                self._publisher = self._stack.enter_context(closing(mqtt.Publisher(broker, file)))
        except BaseException:
            self._stack.close()
            raise

    def _resume(
        self, path: StrPath, calibration: Calibration, rule: PassRule | None
    ) -> ResultsFile:
        options = self._options
        rotate_bytes = options.rotate_mib * 2**20 if self.inputs.is_live else None
        file = self._stack.enter_context(ResultsFile(path, rotate_bytes))
        sources = [os.path.abspath(source) for source in self.inputs.paths]
        self._recorder = Recorder(
            file,
            StoredScores(self._bundle, calibration, rule),
            Circumstances(sources, options.watch, calibration.id, rule),
            recall=self.cameras.recall,
            score=lambda frame: self._scorer.score(frame),
            wants_pictures=bool(options.heatmaps or options.annotate),
        )
        if options.keep is not None:
            limits = options.keep_max_mib * 2**20, options.keep_free_mib * 2**20
            keeper = Keeper(Path(options.keep), file.path, *limits)
            self._keeper = self._stack.enter_context(closing(keeper))
        return file

    def _start_scoring(self) -> None:
        if self._options.ray is None:
            _ = self._scorer  # A bundle that cannot run is refused before any work.
            return
        from ood_edge.runtime.run.cluster import Cluster

        cluster = Cluster(self._bundle, self._options, self._sighter)
        self._cluster = self._stack.enter_context(closing(cluster))

    @cached_property
    def _scorer(self) -> Scorer:
        return self._stack.enter_context(self._options.open_scorer(self._bundle))

    def __iter__(self) -> Iterator[Result]:
        return (result for result in self.steps() if result is not None)

    def steps(self) -> Iterator[Result | None]:
        """Like iterating, but with None for each image whose answer the results already have."""
        sightings = self._sightings()
        self._stack.callback(sightings.close)
        self._stack.callback(self.inputs.close)
        notify("READY=1")
        for sighting in sightings:
            self._beat()
            if sighting is not None:
                result = self._record(sighting)
                self.tally.add(sighting.result if sighting.failed else result)
                yield None if result is None or result.repeat else result
        if self._publisher and not self.inputs.is_live:
            self._require_published(self._publisher)

    def _sightings(self) -> Generator[Sighting | None, None, None]:
        if self._cluster is None:
            workers = self._options.workers or self._scorer.workers
            return ordered_map(self._sight, self.inputs, workers)
        files = takewhile(lambda _: not self.inputs.is_stopping, self.inputs.files())
        return self._cluster.score(files)

    def _sight(self, item: SourceFile | Frame | None) -> Sighting | None:
        """None is a tick, which passes through the workers to show that they are alive."""
        return None if item is None else self._sighter.sight(item, self._scorer)

    def _record(self, sighting: Sighting) -> Result | None:
        if sighting.failed:
            self.inputs.require_plugged_in(sighting.frame.root)
        result = self._with_copy(sighting, self._recorder.row_for(sighting))
        return None if result is None else self._write(self.cameras.place(result))

    def _with_copy(self, sighting: Sighting, result: Result | None) -> Result | None:
        """Save a frame that is under review, even one that an earlier run scored."""
        if self._keeper is None or sighting.frame.image is None:
            return result
        assert isinstance(self._recorder, Recorder)
        row = result or self._recorder.repeat_of(sighting)
        if row is None or row.status != "review" or row.kept:
            return result
        kept = self._keeper(row, sighting.frame.image())
        return result if kept is None else replace(row, kept=kept)

    def _write(self, result: Result) -> Result:
        """A live run waits for a full disk: its sources report what they drop meanwhile."""
        while True:
            try:
                written = self._recorder.write(result)
                break
            except WriteError as error:
                if not self.inputs.is_live or self.inputs.is_stopping:
                    raise
                self._disk.begin("%s Waiting until it can be written.", error)
                self._beat()
                time.sleep(TICK_S)
        self._disk.end("%s can be written again.", self._options.output)
        if self._publisher:
            self._publisher.wake()
        return written

    def _beat(self) -> None:
        if not self._heartbeat.is_due():
            return
        alarms = {
            "disk_full": self._disk.is_on,
            "drift": self.cameras.drifting,
            "keep_full": self._keeper is not None and self._keeper.is_full,
        }
        faults = [name for name, is_on in alarms.items() if is_on] + self.inputs.alarms
        counts = [f"{count} {status}" for status, count in sorted(self.tally.statuses.items())]
        self._heartbeat.beat(", ".join(counts + faults) or "No results yet")
        if self._publisher:
            self._publisher.announce(faults)

    def closing_notes(self) -> list[str]:
        """What the user should know of this run, besides its counts."""
        notes = []
        if count := self._recorder.earlier_verdicts:
            notes.append(
                f"{count} parts keep the verdict that another bundle, calibration or pass rule "
                "gave them. To judge them again, write to a new results file."
            )
        if (keeper := self._keeper) and (keeper.evicted or keeper.refused):
            notes.append(
                f"{self._options.keep} was full: {keeper.evicted} frames that nobody had labelled "
                f"were deleted, and {keeper.refused} were not saved."
            )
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
