"""Live RTSP cameras that show whatever the benchmark puts before them. Run by the system's Python.

    scene_camera.py PORT FOLDER FPS

FOLDER holds H.264 key frames, 0.h264 and so on. The bytes of FOLDER/shown say which of them
rtsp://127.0.0.1:PORT/0, /1 and so on are showing now.
"""

import mmap
import sys
import threading
import time
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

PIPELINE = (
    "( appsrc name=sensor is-live=true format=time "
    "caps=video/x-h264,stream-format=byte-stream,alignment=au "
    "! rtph264pay name=pay0 pt=96 mtu=16000 )"
)


def film(sensor, camera, is_over):
    started = time.monotonic()
    while not is_over.wait(period_s - (time.monotonic() - started) % period_s):
        stamp_s = time.monotonic() - started  # First, so that no frame is older than its stamp.
        frame = Gst.Buffer.new_wrapped(scenes[shown[camera]])
        frame.pts = frame.dts = int(stamp_s * Gst.SECOND)
        sensor.emit("push-buffer", frame)


def start_filming(_, media, camera):
    sensor, is_over = media.get_element().get_by_name("sensor"), threading.Event()
    media.connect("unprepared", lambda _: is_over.set())
    threading.Thread(target=film, args=(sensor, camera, is_over), daemon=True).start()


port, folder, period_s = sys.argv[1], Path(sys.argv[2]), 1 / float(sys.argv[3])
scenes = {int(path.stem): path.read_bytes() for path in folder.glob("*.h264")}
with (folder / "shown").open("rb") as file:
    shown = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
for number in range(len(shown)):
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(PIPELINE)
    factory.connect("media-configure", start_filming, number)
    server.get_mount_points().add_factory(f"/{number}", factory)
server.attach(None)
print("ready", flush=True)
GLib.MainLoop().run()
