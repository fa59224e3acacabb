"""A run's `SOURCE`s, checked before any work, and then read as one sequence."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import open_boxes
from ood_edge.runtime.media.files import (
    PIPELINE_PREFIX,
    Drive,
    SourceFile,
    describe_skipped,
    find_images,
)
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.video import MEDIA_SUFFIXES, frames_of, is_video, require_video
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.sources.feeds import Feeds, Lane, Taker
from ood_edge.runtime.run.sources.gstreamer.stream import PipelineStream
from ood_edge.runtime.run.sources.streams import CameraStream, LiveStream, is_camera
from ood_edge.runtime.run.sources.watching import Watcher

MAX_LIVE_SOURCES = 256


def _open_camera(source: str, options: RunOptions) -> LiveStream:
    if source.startswith(PIPELINE_PREFIX):
        return PipelineStream(source, options.fps, options.timeout)
    return CameraStream(source, options.fps, options.timeout, options.camera_ca)


class Inputs:
    """`read` gives items, and None now and then while live sources have none.

    Attributes:
        cameras: each with the name of its view, if it was given one.
        total: the number of images, where that is known.
        skipped: files and folders that were passed over, by kind.
    """

    def __init__(self, sources: list[str], options: RunOptions) -> None:
        typed = list(dict.fromkeys(sources))
        self.paths = [source for source in typed if not is_camera(source)]
        self._options, self._feeds = options, Feeds()
        named = [(None, source) for source in typed if is_camera(source)], options.named_cameras
        self.cameras: list[tuple[str | None, LiveStream]] = [
            (view, _open_camera(source, options)) for view, source in chain(*named)
        ]
        self._folder_lanes: list[Lane] = []
        self._watched = [path for path in self.paths if options.watch and os.path.isdir(path)]
        self._finite = [path for path in self.paths if path not in self._watched]
        self._drives = {path: Drive(path) for path in self._finite if os.path.isdir(path)}
        self.skipped: Counter[str] = Counter()
        videos = Counter(is_video(file.path) for file in self.files(self.skipped))
        self.is_live = bool(self.cameras or self._watched) or options.is_station
        self.total = None if self.is_live or videos[True] else videos[False]
        if any(map(is_video, self._finite)):
            require_video()
        if options.is_station and self._finite:
            raise OodEdgeError(
                f"{self._finite[0]} is neither a folder nor a camera. To score it, use `run`."
            )
        if len(self.cameras) + len(self._watched) > MAX_LIVE_SOURCES:
            raise OodEdgeError(f"One run takes {MAX_LIVE_SOURCES} live sources. Start several.")
        if options.ray and self.is_live:
            raise OodEdgeError("--ray is for archives. Leave it out for cameras and --watch.")
        if options.watch and not self.is_live:
            raise OodEdgeError("--watch needs a folder. Give one, or leave --watch out.")
        if not (self.is_live or videos):
            passed_over = f" {describe_skipped(self.skipped)}" if self.skipped else ""
            raise OodEdgeError(
                f"No images in {', '.join(typed) or 'the sources'}.{passed_over} Check that the "
                "card or drive is mounted."
            )
        self.boxes = open_boxes(options.boxes)
        if self.boxes and self.is_live:
            raise OodEdgeError(
                "--boxes is for files that are already there. For cameras and --watch, use a "
                "bundle that was calibrated without it."
            )
        if self.boxes:
            self.boxes.match_all((file.path for file in self.files()), ", ".join(typed))

    def files(self, skipped: Counter[str] | None = None) -> Iterator[SourceFile]:
        """Those of the sources that are not live."""
        return find_images(self._finite, skipped, MEDIA_SUFFIXES)

    def _finite_items(self) -> Iterator[SourceFile | Frame]:
        for file in self.files():
            for item in frames_of(file, self._options.fps, self.boxes):
                if self._feeds.stopping.is_set():
                    return
                yield item

    def read(
        self, taker_for: Callable[[str | None], Taker | None]
    ) -> Iterator[SourceFile | Frame | None]:
        """A live source's pictures go to the taker for its view instead, if there is one."""
        if not self.is_live:
            return self._finite_items()
        options = self._options
        for view, stream in self.cameras:
            # A little after the stream's own timeout, which can say what went wrong.
            self._feeds.add(stream.name, stream.read, 1.5 * options.timeout, taker_for(view))
        for path in self._watched:
            watcher = Watcher(path, options.fps, options.timeout, self.skipped)
            lane = self._feeds.add(path, watcher.read, options.max_silence, taker_for(None))
            self._folder_lanes.append(lane)
        self._feeds.add("", self._fill, None)
        return iter(self._feeds)

    def _fill(self, lane: Lane) -> None:
        for item in self._finite_items():
            lane.put(item)
        if self._options.is_station:  # It may have no source but requests.
            lane.stopping.wait()

    @property
    def are_folders_watched(self) -> bool:
        """Whether a file that is written now would be seen."""
        lanes = self._folder_lanes
        return bool(lanes) and all(lane.was_heard and lane.alarm != "source_down" for lane in lanes)

    def require_plugged_in(self, root: str | None) -> None:
        """Stop at the first error from a card that was pulled, not after one for each file."""
        if (drive := self._drives.get(root or "")) and not drive.is_there():
            raise OodEdgeError(
                f"{root} went away during the run. Plug its card or drive back in, then "
                "run again: with -o, what was scored is skipped."
            )

    @property
    def alarms(self) -> list[str]:
        return self._feeds.alarms

    @property
    def is_stopping(self) -> bool:
        return self._feeds.stopping.is_set()

    def stop(self) -> None:
        self._feeds.stopping.set()

    def close(self) -> None:
        self._feeds.close()
