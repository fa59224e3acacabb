"""Cameras, which are reconnected for as long as the run lasts."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from ood_edge.runtime.errors import CertificateError, OodEdgeError
from ood_edge.runtime.media.files import is_stream
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.media.video import require_video
from ood_edge.runtime.media.video.container import open_container
from ood_edge.runtime.media.video.decoding import RateLimit, decode_frames, to_pixels
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.run.sources.feeds import Lane
from ood_edge.runtime.run.sources.lag import Lag
from ood_edge.runtime.storage import StrPath
from ood_edge.runtime.urls import Url, is_url

FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 10

_GAP_S, _GAP_FRAMES = 1.0, 5
"""Time stamps further apart than both mean that frames were lost on the way."""
_DROPS_EVERY_S = 1.0
# Over UDP, a lost packet garbles the picture. Sound would keep a dead camera's read alive.
_RTSP = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "2"}


def is_camera(source: str) -> bool:
    """Any URL counts, so that a wrong one is refused as a URL and not as a missing file."""
    return is_url(source) or is_stream(source)


class LiveStream(ABC):
    """What all cameras share: trying again, the rate limit, and counting what is lost."""

    def __init__(self, name: str, fps: float | None, timeout_s: float) -> None:
        self.name, self._fps, self._timeout_s = name, fps, timeout_s
        self._number, self._is_live = -1, True
        self._down = LastingFault()
        self._dropped, self._first_dropped, self._dropping_since = 0, 0, 0.0

    @abstractmethod
    def _play(self, lane: Lane) -> tuple[str, str] | None:
        """Connect once and `_follow`. Returns why that ended and the remedy; None ends the lane."""

    @abstractmethod
    def _image(self, frame: Any) -> Callable[[], np.ndarray]: ...

    def read(self, lane: Lane) -> None:
        delay_s = FIRST_RETRY_S
        while not lane.stopping.is_set():
            before = self._number
            ending = self._play(lane)
            self._report_drops(lane)
            if ending is None or lane.stopping.is_set():
                return
            cause, remedy = ending
            fault = f"the camera is down ({cause}); {remedy}"
            self._down.begin("%s: %s. Trying again until it is back.", self.name, fault)
            lane.fail(fault)
            delay_s = FIRST_RETRY_S if self._number > before else min(2 * delay_s, LONGEST_RETRY_S)
            lane.stopping.wait(delay_s)

    def _follow(self, frames: Iterable[tuple[Any, bool]], lane: Lane) -> None:
        """Each frame has a `time`, and comes with whether it is garbled. None is a lost one."""
        limit, previous_s, step_s = RateLimit(self._fps), None, None
        has_begun, connected, lag = False, time.monotonic(), Lag()
        for frame, garbled in frames:
            if lane.stopping.is_set():
                return
            # Joining between key frames gives nothing but rubble until the next one.
            has_begun = has_begun or not garbled
            if not has_begun:
                continue
            self._number += 1
            if frame is None:
                self._drop()
                continue
            self._down.end("%s is back.", self.name)
            lane.hear()
            if frame.time is not None and previous_s is not None:
                gap_s = frame.time - previous_s
                if step_s and gap_s > max(_GAP_S, _GAP_FRAMES * step_s):
                    lane.report(f"{gap_s:.1f} s of video never arrived; check the network")
                step_s = gap_s
            previous_s = frame.time
            behind_s = lag.of(frame.time, time.monotonic())
            if lane.taker and lag.behind_for_s > self._timeout_s:
                raise OodEdgeError(f"its video comes {behind_s:.1f} s late")
            if limit.allows(time.monotonic() - connected if frame.time is None else frame.time):
                self._offer(lane, frame, garbled, behind_s)

    def _offer(self, lane: Lane, frame: Any, garbled: bool, behind_s: float) -> None:
        arrived = Frame(
            id=random_id(),
            source=self.name,
            root=self.name,
            number=self._number,
            image=self._image(frame),
            captured_at=datetime.now() if self._is_live else None,
            behind_s=behind_s,
            damaged=garbled,
        )
        if not lane.offer(arrived):
            self._drop()
        elif time.monotonic() - self._dropping_since >= _DROPS_EVERY_S:
            self._report_drops(lane)

    def _drop(self) -> None:
        if not self._dropped:
            self._first_dropped, self._dropping_since = self._number, time.monotonic()
        self._dropped += 1

    def _report_drops(self, lane: Lane) -> None:
        if self._dropped:
            lane.report(
                f"dropped {self._dropped} frames between {self._first_dropped} and {self._number}, "
                "which came damaged or faster than they could be scored; lower --fps",
                self._first_dropped,
            )
            self._dropped = 0


class CameraStream(LiveStream):
    """RTSP and V4L2."""

    def __init__(
        self, source: str, fps: float | None, timeout_s: float, ca_file: StrPath | None = None
    ) -> None:
        self._url = Url.parse(source, ("rtsp", "rtsps")) if is_url(source) else Url(source, source)
        require_video()
        super().__init__(self._url.shown, fps, timeout_s)
        self._trust = None
        if self.name.startswith("rtsps:"):
            from ood_edge.runtime.run.sources import certificates  # Its TLS is slow to import.

            self._trust = certificates.CameraTrust(self._url, ca_file)

    def _play(self, lane: Lane) -> tuple[str, str]:
        import av

        remedy = "check its power, cable, address and password"
        if re.search(r"%24\w", self._url.secret):
            remedy += ", in which a variable is written ${NAME}"
        try:
            with self._connect() as container:
                self._follow(decode_frames(container), lane)
        except CertificateError as error:
            return str(error), error.remedy
        except av.ExitError:
            return f"no answer for {self._timeout_s:g} s", remedy
        except av.FFmpegError as error:
            return str(error.strerror), remedy  # The whole message would quote the URL.
        except OodEdgeError as error:
            return str(error), remedy
        return "the camera ended the stream", remedy

    def _connect(self) -> Any:
        connect = partial(open_container, timeout=self._timeout_s)
        if not is_url(self.name):
            return connect(self._url.secret, format="v4l2")
        tls = self._trust.options(self._timeout_s) if self._trust else {}
        return connect(self._url.secret, container_options=_RTSP | tls)

    def _image(self, frame: Any) -> Callable[[], np.ndarray]:
        return partial(to_pixels, frame)
