"""`gst:` sources, on the system's real GStreamer."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from ood_edge.runtime.run.sources.gstreamer import connection
from ood_edge.runtime.run.sources.gstreamer.connection import Connection
from ood_edge.runtime.run.sources.gstreamer.pipeline import Pipeline
from tests.live import PASSWORD, Camera, Live, scenes, wait_until, write_video
from tests.support import draw, ood_edge, rows

SMALL = "video/x-raw,width=80,height=64,framerate=25/1"
RED = "videotestsrc pattern=solid-color foreground-color=0xffbe3c3c"
# Aravis then has no interface but the one in its own process, so it cannot look for cameras.
WITH_ONLY_THE_FAKE_CAMERA = """
import ctypes, runpy, sys
aravis = ctypes.CDLL("libaravis-0.8.so.0", ctypes.RTLD_GLOBAL)
aravis.arv_get_interface_id.restype = ctypes.c_char_p
for index in range(aravis.arv_get_n_interfaces()):
    aravis.arv_disable_interface(aravis.arv_get_interface_id(index))
aravis.arv_enable_interface(b"Fake")
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def require_elements(*names):
    for name in names:
        try:
            Connection(Pipeline.parse(f"gst:{name} videotestsrc")).close()
        except OodEdgeError as error:
            pytest.skip(f"{error} See .ci/run.")


@pytest.fixture(scope="module", autouse=True)
def gstreamer():
    require_elements("")


def pixels_of(text):
    with Connection(Pipeline.parse(f"gst:{text}")) as playing:
        return [frame.take()() for frame in playing.frames(60)]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pixels_arrive_exactly_at_any_width_and_a_variable_stays_text(tmp_path, monkeypatch, mode):
    picture = Image.fromarray(draw("green", np.random.default_rng(0))[:63, :77]).convert(mode)
    file = tmp_path / "a b ! fakesink \"c\" 'd' \\é.png"
    picture.save(file)
    monkeypatch.setenv("PICTURE", str(file))
    for location in ("${PICTURE}", '"${PICTURE}"'):
        (pixels,) = pixels_of(f"filesrc location={location} ! pngdec")
        np.testing.assert_array_equal(pixels, np.asarray(picture))


def test_a_recording_is_scored_in_full_from_a_config_file(bundle, tmp_path):
    source = f"gst:{RED} num-buffers=100 ! {SMALL}"
    (tmp_path / "run.toml").write_text(f"bundle = '{bundle}'\nsources = ['{source}']\nworkers = 1")
    found = rows(ood_edge("run", "--config", tmp_path / "run.toml").stdout)
    assert [row["frame"] for row in found] == list(range(100))
    assert {(r["source"], r["camera"], r["label"], r["width"]) for r in found} == {
        (source, source, "red", 80)
    }


def test_fps_goes_by_the_time_stamps(bundle):
    with Run(bundle, f"gst:{RED} num-buffers=50 ! {SMALL}", RunOptions(fps=5)) as run:
        assert [result.frame for result in run] == list(range(0, 50, 5))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nosuchsrc", 'no element "nosuchsrc"'),
        ("videotestsrc ! fakesink", "no sink"),
        ("videotestsrc name=${NOT_SET}", "NOT_SET, which is not set"),
        ("nosuchsrc user-pw=s3cret password='s3 cret' location=rtsp://a:s3cret@x/", "refuses"),
    ],
)
def test_a_wrong_pipeline_is_refused_before_any_work(bundle, text, cause):
    with pytest.raises(OodEdgeError, match=cause) as raised:
        Run(bundle, f"gst:{text}").__enter__()
    assert "cret" not in str(raised.value)


def test_without_the_bindings_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(connection, "PLAYER", [sys.executable, "-IS", connection.PLAYER[-1]])
    with pytest.raises(OodEdgeError, match="apt install python3-gi"):
        Connection(Pipeline.parse("gst:videotestsrc"))


@pytest.mark.slow
def test_a_live_pipeline_outlives_a_crash_and_a_hang_and_ends_with_the_run(bundle, tmp_path):
    source = f"gst:{RED} is-live=true ! {SMALL}"
    with Live(tmp_path / "out", bundle, source, "--fps", 5, "--timeout", 3) as live:

        def player_that_gives_frames():
            before = len(live.rows("scored"))
            live.wait_for(lambda: len(live.rows("scored")) > before + 2)
            return live.wait_for(psutil.Process(live.process.pid).children)[-1]

        for how, cause in ((signal.SIGKILL, "crashed"), (signal.SIGSTOP, "no answer for 3 s")):
            player_that_gives_frames().send_signal(how)
            live.wait_for(lambda: cause in live.said)  # noqa: B023
        player = player_that_gives_frames()
    wait_until(lambda: not player.is_running() or player.status() == "zombie", "the player's end")
    assert live.rows("error")
    frames = [row["frame"] for row in live.rows("scored")]
    assert frames == sorted(set(frames))


@pytest.mark.slow
def test_a_cameras_password_is_in_no_row_message_or_command_line(bundle, tmp_path, monkeypatch):
    require_elements("rtph264depay", "openh264dec")
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    with Camera(write_video(tmp_path / "a.mp4", scenes(("green", 1500)), rate=25)) as camera:
        url = camera.url.replace(PASSWORD, "${CAMERA_PASSWORD}")
        source = (
            f"gst:rtspsrc location={url} protocols=tcp ! rtph264depay ! h264parse ! openh264dec"
        )
        with Live(tmp_path / "out", bundle, source, "--fps", 2) as live:
            live.wait_for(lambda: live.rows("scored"))
            commands = [one.cmdline() for one in psutil.Process(live.process.pid).children()]
            camera.stop()
            live.wait_for(lambda: live.rows("error"))
            assert live.stop() == 0
    assert live.rows("scored")[0]["label"] == "green"
    assert "s3cr" not in f"{commands}{live.said}{live.out.read_text()}"


def test_a_genicam_camera_through_aravis(bundle, monkeypatch):
    """The fake camera lives in the player's process, which also has no network, where allowed."""
    if not list(Path("/usr/lib").glob("*/gstreamer-1.0/libgstaravis*")):
        pytest.skip("Aravis is not installed: see .ci/run")
    python, isolated, script = connection.PLAYER
    player = [python, isolated, "-c", WITH_ONLY_THE_FAKE_CAMERA, script]
    offline = ["unshare", "--net", "--map-root-user"]
    if shutil.which("unshare") and subprocess.run([*offline, "true"]).returncode == 0:
        player = [*offline, *player]
    monkeypatch.setattr(connection, "PLAYER", player)
    source = "gst:aravissrc camera-name=Fake_1 ! video/x-raw,format=GRAY8,width=256,height=128"
    with Run(bundle, source, RunOptions(fps=10, timeout=60)) as run:
        found = [result for _, result in zip(range(3), run, strict=False)]
    assert {(result.width, result.height, result.error) for result in found} == {(256, 128, None)}
    assert len({result.ood_score for result in found}) == 3  # Its ramp moves.
