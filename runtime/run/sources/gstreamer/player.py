"""Plays one pipeline. The system's Python runs this file, since it has GStreamer's bindings, so
it imports nothing of ood-edge. Being apart, a plugin that hangs or crashes spares the run.

Its stdin is a socket. The first line to come is the pipeline, which may hold passwords and so is
no argument. Each line that goes back is a JSON message. After a `frame`, it waits for one byte,
and sends the pixels only if that is `WANTED`. It ends when the socket closes.
"""

import json
import select
import signal
import socket
from contextlib import suppress
from typing import Any

WANTED, NOT_WANTED = b"y", b"n"

# Rows of RGBA need no padding, and a Jetson's converter gives it. Grey is a quarter of the size.
_ENDING = (
    ' ! videoconvert ! appsink name=ood_edge caps="video/x-raw,format={RGBA,GRAY8}"'
    " sync=false max-buffers=2"
)
_POLL_NS = 100_000_000
PATIENCE_S = 5


def _say(link: socket.socket, kind: str, **fields: object) -> None:
    link.sendall(json.dumps({"kind": kind, **fields}).encode() + b"\n")


def _play(link: socket.socket, gst: Any, pipeline: Any) -> None:
    sink, bus = pipeline.get_by_name("ood_edge"), pipeline.get_bus()
    paused = pipeline.set_state(gst.State.PAUSED)
    if paused != gst.StateChangeReturn.FAILURE:
        pipeline.set_state(gst.State.PLAYING)
    while not select.select([link], [], [], 0)[0]:  # Between frames, it is readable only if closed.
        if sample := sink.emit("try-pull-sample", _POLL_NS):
            _offer(link, gst, sample, is_live=paused == gst.StateChangeReturn.NO_PREROLL)
        # Popping also drops all other messages, which would pile up for ever.
        if failure := bus.pop_filtered(gst.MessageType.ERROR):
            error, detail = failure.parse_error()
            reason = (detail or "").strip().rpartition("\n")[2]
            _say(link, "failed", text=f"{failure.src.get_name()}: {error.message} {reason}")
            return
        if not sample and sink.get_property("eos"):
            _say(link, "failed" if paused == gst.StateChangeReturn.FAILURE else "ended")
            return


def _offer(link: socket.socket, gst: Any, sample: Any, is_live: bool) -> None:
    buffer, form = sample.get_buffer(), sample.get_caps().get_structure(0)
    _say(
        link,
        "frame",
        width=form.get_value("width"),
        height=form.get_value("height"),
        channels=1 if form.get_string("format") == "GRAY8" else 4,
        size=buffer.get_size(),
        time=None if buffer.pts == gst.CLOCK_TIME_NONE else buffer.pts / gst.SECOND,
        damaged=buffer.has_flags(gst.BufferFlags.CORRUPTED),
        is_live=is_live,
    )
    if link.recv(1) == WANTED:
        link.sendall(buffer.extract_dup(0, buffer.get_size()))


def _serve(link: socket.socket) -> None:
    description = json.loads(link.makefile("rb", buffering=0).readline())
    try:
        import gi

        gi.require_version("Gst", "1.0")
        from gi.repository import GLib, Gst
    except (ImportError, ValueError) as error:
        _say(link, "absent", text=str(error))
        return
    Gst.init(None)
    try:
        pipeline = Gst.parse_launch_full(description + _ENDING, None, Gst.ParseFlags.FATAL_ERRORS)
    except GLib.Error as error:
        _say(link, "invalid", text=error.message)
        return
    try:
        _say(link, "parsed")
        if link.recv(1) == WANTED:
            _play(link, Gst, pipeline)
    finally:
        signal.alarm(PATIENCE_S)
        pipeline.set_state(Gst.State.NULL)  # Or some cameras refuse the next connection.


if __name__ == "__main__":
    with suppress(ConnectionError):
        _serve(socket.socket(fileno=0))
