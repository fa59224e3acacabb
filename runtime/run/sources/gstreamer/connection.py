"""This end of the socket to `player.py`."""

import json
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.decoding.opening import MAX_PIXELS
from ood_edge.runtime.run.sources.gstreamer import player
from ood_edge.runtime.run.sources.gstreamer.pipeline import Pipeline

PLAYER = ["/usr/bin/python3", "-I", player.__file__]
"""Isolated, so that nothing of this environment is imported by another version of Python."""
PARSE_TIMEOUT_S = 120
"""GStreamer's first start looks at every plugin."""

_INSTALL = (
    "Run `sudo apt install python3-gi gir1.2-gstreamer-1.0 gstreamer1.0-plugins-base`. It needs "
    "Linux."
)


class _Message(msgspec.Struct, frozen=True):
    kind: str
    text: str = "the pipeline did not start"
    is_live: bool = True
    width: int = 0
    height: int = 0
    channels: int = 0
    size: int = 0
    time: float | None = None
    damaged: bool = False


@dataclass(frozen=True)
class Offered:
    """A frame whose pixels are still with the player."""

    time: float | None
    damaged: bool
    is_live: bool
    """False for a recording."""
    take: Callable[[], Callable[[], np.ndarray]]
    """Fetches them, before the next frame. What it returns converts them, on any thread."""


class Connection(ExitStack):
    """A parsed pipeline, in a process that ends with this. Every failure is an `OodEdgeError`."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self._pipeline, self._is_answered = pipeline, True
        try:
            self._start()
            self._expect_parsed()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        self._link, far_end = socket.socketpair()
        with far_end:
            try:
                # Plugins print to stdout, where results go. Ctrl-C must not reach the player.
                process = subprocess.Popen(
                    PLAYER,
                    stdin=far_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError as error:
                self._link.close()
                raise OodEdgeError(f"GStreamer needs {PLAYER[0]}. {_INSTALL}") from error
        self.callback(_end, process)
        self.enter_context(self._link).settimeout(PARSE_TIMEOUT_S)
        self._incoming = self.enter_context(self._link.makefile("rb"))

    def _expect_parsed(self) -> None:
        self._send(json.dumps(self._pipeline.secret).encode() + b"\n")
        message = self._receive()
        if message.kind == "absent":
            raise OodEdgeError(f"GStreamer cannot be loaded ({message.text}). {_INSTALL}")
        if message.kind == "invalid":
            cause = self._pipeline.without_secrets(message.text)
            raise OodEdgeError(
                f"GStreamer refuses {self._pipeline.shown}: {cause}. Install the plugins "
                "that it names, and end it with raw video in ordinary memory, and no sink."
            )

    def frames(self, timeout_s: float) -> Iterator[Offered]:
        self._link.settimeout(timeout_s)
        self._send(player.WANTED)
        while (message := self._receive()).kind == "frame":
            if message.width * message.height > MAX_PIXELS:
                raise OodEdgeError(f"its frames have more than {MAX_PIXELS} pixels")
            self._is_answered = False
            take = partial(self._take, message)
            yield Offered(message.time, message.damaged, message.is_live, take)
            if not self._is_answered:
                self._send(player.NOT_WANTED)
        if message.kind == "failed":
            raise OodEdgeError(self._pipeline.without_secrets(message.text).strip())

    def _take(self, frame: _Message) -> Callable[[], np.ndarray]:
        self._is_answered = True
        self._send(player.WANTED)
        content = self._read(partial(self._incoming.read, frame.size))
        if len(content) < frame.size:
            raise OodEdgeError("GStreamer crashed")
        return partial(_to_pixels, content, frame)

    def _send(self, content: bytes) -> None:
        with suppress(OSError):  # The next read says what became of the player.
            self._link.sendall(content)

    def _receive(self) -> _Message:
        line = self._read(self._incoming.readline)
        if not line.endswith(b"\n"):
            raise OodEdgeError("GStreamer crashed")
        return msgspec.json.decode(line, type=_Message)

    def _read(self, read: Callable[[], bytes]) -> bytes:
        try:
            return read()
        except TimeoutError:
            raise OodEdgeError(f"no answer for {self._link.gettimeout():g} s") from None
        except ConnectionError:
            return b""


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(player.PATIENCE_S)
    process.kill()
    process.wait()


def _to_pixels(content: bytes, frame: _Message) -> np.ndarray:
    """GStreamer pads each row to four bytes."""
    shape = frame.height, frame.width, frame.channels
    strides = -(-frame.width * frame.channels // 4) * 4, frame.channels, 1
    pixels: np.ndarray = np.ndarray(shape, np.uint8, content, strides=strides)
    return np.ascontiguousarray(pixels[..., :3] if frame.channels == 4 else pixels[..., 0])
