"""A run's `SOURCE`s, checked before any work, and then read as one sequence."""

import os
from collections import Counter
from collections.abc import Iterator

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import Drive, SourceFile, describe_skipped, find_images
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.video import MEDIA_SUFFIXES, frames_of, is_video, require_video
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.sources.feeds import Feeds, Lane
from ood_edge.runtime.run.sources.streams import CameraStream, is_camera
from ood_edge.runtime.run.sources.watching import Watcher

MAX_LIVE_SOURCES = 256


class Inputs:
    """Iterating gives items, and None now and then while live sources have none.

    Attributes:
        total: the number of images, where that is known.
        skipped: files and folders that were passed over, by kind.
    """

    def __init__(self, sources: list[str], options: RunOptions) -> None:
        typed = list(dict.fromkeys(sources))
        self.paths = [source for source in typed if not is_camera(source)]
        self._options, self._feeds = options, Feeds()
        self._streams = [
            CameraStream(s, options.fps, options.timeout, options.camera_ca)
            for s in typed
            if is_camera(s)
        ]
        self._watched = [path for path in self.paths if options.watch and os.path.isdir(path)]
        self._finite = [path for path in self.paths if path not in self._watched]
        self._drives = {path: Drive(path) for path in self._finite if os.path.isdir(path)}
        self.skipped: Counter[str] = Counter()
        videos = Counter(is_video(file.path) for file in self.files(self.skipped))
        self.is_live = bool(self._streams or self._watched)
        self.total = None if self.is_live or videos[True] else videos[False]
        if any(map(is_video, self._finite)):
            require_video()
        if len(self._streams) + len(self._watched) > MAX_LIVE_SOURCES:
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

    def files(self, skipped: Counter[str] | None = None) -> Iterator[SourceFile]:
        """Those of the sources that are not live."""
        return find_images(self._finite, skipped, MEDIA_SUFFIXES)

    def _finite_items(self) -> Iterator[SourceFile | Frame]:
        for file in self.files():
            for item in frames_of(file, self._options.fps):
                if self._feeds.stopping.is_set():
                    return
                yield item

    def __iter__(self) -> Iterator[SourceFile | Frame | None]:
        if not self.is_live:
            return self._finite_items()
        options = self._options
        for stream in self._streams:
            # A little after the stream's own timeout, which can say what went wrong.
            self._feeds.add(stream.name, stream.read, 1.5 * options.timeout)
        for path in self._watched:
            watcher = Watcher(path, options.fps, options.timeout, self.skipped)
            self._feeds.add(path, watcher.read, options.max_silence)
        self._feeds.add("", self._fill, None)
        return iter(self._feeds)

    def _fill(self, lane: Lane) -> None:
        for item in self._finite_items():
            lane.put(item)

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
