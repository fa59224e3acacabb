import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import av
import numpy as np
import pytest

from ood_edge.runtime import Run, RunOptions
from ood_edge.runtime.run.sources.certificates import CameraTrust
from ood_edge.runtime.run.sources.feeds import Feeds
from ood_edge.runtime.run.sources.streams import CameraStream
from tests.live import PASSWORD, Camera, Live, scenes, wait_until, write_video
from tests.support import ood_edge


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("camera") / "a.mp4", scenes(("red", 1500)), rate=25)


def test_a_camera_is_followed_through_a_restart_and_a_stall(bundle, footage, tmp_path):
    options = ("--fps", 5, "--timeout", 1.5)
    with Camera(footage) as camera, Live(tmp_path / "out", bundle, camera.url, *options) as live:

        def wait_for_more(status, count=1):
            before = len(live.rows(status))
            live.wait_for(lambda: len(live.rows(status)) >= before + count, status)

        wait_for_more("scored", 4)
        camera.stop()
        live.wait_for(lambda: live.rows("error"))
        camera.start()
        wait_for_more("scored", 3)
        camera.process.send_signal(signal.SIGSTOP)
        wait_for_more("error")
        camera.process.send_signal(signal.SIGCONT)
        wait_for_more("scored", 3)
        assert live.stop() == 0
    frames = [row["frame"] for row in live.rows("scored")]
    assert np.median(np.diff(frames)) >= 4
    assert frames == sorted(set(frames))
    assert {row["label"] for row in live.rows("scored")} == {"red"}
    assert {(row["source"], row["root"]) for row in live.rows()} == {(camera.shown,) * 2}
    assert live.said.count("is back") >= 2
    assert "s3cr" not in live.said + live.out.read_text()


def test_frames_that_cannot_be_scored_in_time_are_counted(bundle, footage):
    with Camera(footage) as camera, Run(bundle, camera.url, RunOptions(workers=1)) as run:
        results = iter(run)
        seen = [next(results)]
        ((_, stream),) = run.inputs.cameras
        wait_until(lambda: stream._dropped > 5, "the queue to overflow")
        while not seen[-1].error:
            seen.append(next(results))
    scored, dropped = len(seen) - 1, int(seen[-1].error.split()[1])
    assert dropped > 5
    assert scored + dropped == seen[-2].frame + 1


def test_a_wrong_password_and_a_missing_device_leave_rows(bundle, footage, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "wr0ng")
    with Camera(footage) as camera:
        url = camera.url.replace(PASSWORD, "${CAMERA_PASSWORD}")
        with Live(tmp_path / "out", bundle, url, "/dev/video987") as live:
            live.wait_for(lambda: len(live.rows()) == 2)
    causes = {row["source"]: row["error"] for row in live.rows("error")}
    assert "401 Unauthorized" in causes[camera.shown]
    assert "No such file" in causes["/dev/video987"]
    assert "wr0ng" not in live.said + live.out.read_text()
    for mistake in (
        ("run", camera.url, bundle),
        ("run", bundle, camera.url.removeprefix("rtsp://")),
        ("run", bundle, footage, "-o", camera.url),
        ("serve", camera.url, bundle),
        ("serve", bundle, "--modbus", 0, "--view", camera.url),
        ("inspect", bundle, camera.url),
    ):
        done = ood_edge(*mistake, cwd=tmp_path)
        assert (done.returncode > 0, "s3cr" in done.stderr) == (True, False)


def certificate(folder, name, host, authority=None):
    pair = folder / f"{name}.pem", folder / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command = request.split()
    command += ["-subj", f"/CN={name}", "-out", pair[0], "-keyout", pair[1]]
    if host:
        command += ["-addext", f"subjectAltName={host}"]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1]]
    subprocess.run(command, check=True, capture_output=True)
    return pair


def first_frame(url, ca_file):
    feeds = Feeds()
    feeds.add("camera", CameraStream(url, None, 20, ca_file).read, None)
    try:
        return next(filter(None, feeds))
    finally:
        feeds.close()


@pytest.mark.parametrize("host", ["IP:127.0.0.1", None])
def test_a_cameras_own_certificate_is_trusted_only_when_given(footage, tmp_path, host):
    own, other = certificate(tmp_path, "camera", host), certificate(tmp_path, "other", host)
    with Camera(footage, own) as camera:
        assert first_frame(camera.url, own[0]).problem is None
        for ca_file in (None, other[0]):
            problem = first_frame(camera.url, ca_file).problem
            assert "certificate is not trusted" in problem
            assert "--camera-ca" in problem


@pytest.mark.parametrize(
    ("host", "is_known", "is_trusted"),
    [("IP:127.0.0.1", True, True), ("DNS:elsewhere", True, False), ("IP:127.0.0.1", False, False)],
)
def test_ffmpeg_itself_sends_nothing_to_a_stranger(
    tmp_path, monkeypatch, host, is_known, is_trusted
):
    authority = certificate(tmp_path, "authority", None)
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(*certificate(tmp_path, "camera", host, authority))
    if is_known:
        monkeypatch.setenv("SSL_CERT_FILE", str(authority[0]))
    monkeypatch.setattr(CameraTrust, "_handshake", lambda *_, **__: None)

    def listen():
        with suppress(OSError), context.wrap_socket(server.accept()[0], True) as secure:
            heard.append(secure.recv(100))

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        listener = threading.Thread(target=listen)
        listener.start()
        stream = CameraStream(f"rtsps://me:word@127.0.0.1:{server.getsockname()[1]}/a", None, 20)
        with pytest.raises(av.FFmpegError):
            stream._connect()
        listener.join()
    assert any(heard) == is_trusted


def test_tls_is_not_imported_before_it_is_needed():
    code = "import sys, ood_edge.cli.app; print('ssl' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
