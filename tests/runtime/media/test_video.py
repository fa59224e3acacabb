import signal
import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.runtime import OodEdgeError, Run, RunOptions, read_results
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.video import video_frames
from ood_edge.runtime.urls import Url, hide_passwords
from tests.live import PASSWORD, Camera, Live, scenes, wait_until, write_video
from tests.support import ood_edge


def score(bundle, source, **options):
    with Run(bundle, source, RunOptions(backend="cpu", **options)) as run:
        return list(run)


def shots(path, fps=None):
    return list(video_frames(SourceFile(str(path), str(path)), fps))


def test_a_video_on_a_card_gives_a_row_a_frame(bundle, tmp_path):
    (tmp_path / "card").mkdir()
    pictures = scenes(("red", 20), ("stripes", 10))
    write_video(tmp_path / "card/a:사슴.MP4", pictures, creation_time="2026-05-01T06:30:00Z")
    options = {"output": tmp_path / "out.jsonl", "keep": tmp_path / "kept"}
    sampled = score(bundle, tmp_path / "card", fps=2, **options)
    assert [(r.frame, r.captured_at[14:], r.status) for r in sampled] == [
        (0, "30:00.000", "accept"),
        (5, "30:00.500", "accept"),
        (10, "30:01.000", "accept"),
        (15, "30:01.500", "accept"),
        (20, "30:02.000", "review"),
        (25, "30:02.500", "review"),
    ]
    assert {(r.frame_rate, r.width, r.height) for r in sampled} == {(10, 80, 64)}
    assert np.abs(np.asarray(Image.open(sampled[-1].kept), int) - pictures[-1]).mean() < 12
    rest = score(bundle, tmp_path / "card", **options)
    assert [r.frame for r in rest] == [frame for frame in range(30) if frame % 5]
    assert len({r.event for r in sampled + rest}) == 1


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotated_video_is_turned_upright(tmp_path, rotation):
    (upright,) = scenes(("red", 1))
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    (shot,) = shots(write_video(tmp_path / "phone.mp4", [stored], rotation=rotation))
    assert np.abs(shot.image().astype(int) - upright).mean() < 8


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("a.mkv", "libx264")]
)
def test_a_cut_off_video_ends_in_an_error(tmp_path, name, codec):
    video = write_video(tmp_path / name, scenes(*[("red", 1)] * 40), codec=codec)
    assert [(s.number, s.problem, s.damaged) for s in shots(video)] == [
        (frame, None, False) for frame in range(40)
    ]
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for fps in (None, 0.1):
        assert "copy it again" in shots(video, fps)[-1].problem


def test_a_garbled_frame_is_never_accepted(bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", scenes(*[("red", 1)] * 40))
    whole = [shot.image() for shot in shots(video)]
    data = bytearray(video.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 300] = bytes(300)
    video.write_bytes(data)
    changed = [s.number for s in shots(video) if s.problem or (s.image() != whole[s.number]).any()]
    results = score(bundle, video)
    assert len(changed) > 1
    assert "accept" not in {results[frame].status for frame in changed}
    assert (results[0].status, results[-1].error) == ("accept", None)


def test_a_playlist_named_as_a_video_opens_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        (tmp_path / "a.mp4").write_text(playlist)
        (shot,) = shots(tmp_path / "a.mp4")
        assert "no video" in shot.problem
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_video_that_needed_the_extra_is_scored_once_it_is_there(bundle, tmp_path, monkeypatch):
    (tmp_path / "card").mkdir()
    write_video(tmp_path / "card/a.mp4", scenes(("red", 2)))
    with monkeypatch.context() as patch:
        patch.setattr("ood_edge.runtime.errors.find_spec", lambda name: None)
        assert "[video]" in score(bundle, tmp_path / "card", output=tmp_path / "out")[0].error
        with pytest.raises(OodEdgeError, match=r"\[video\]"):
            score(bundle, tmp_path / "card/a.mp4")
    score(bundle, tmp_path / "card", output=tmp_path / "out")
    assert [result.label for result in read_results(tmp_path / "out")] == ["red", "red"]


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
        (stream,) = run.inputs._streams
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
        ("serve", bundle, camera.url),
    ):
        done = ood_edge(*mistake, cwd=tmp_path)
        assert (done.returncode > 0, "s3cr" in done.stderr) == (True, False)


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0x2FF, exclude_categories=["Cc"])))
def test_no_password_is_ever_shown(odd):
    password = f"Qq{odd}Zz".replace("${", "").replace("\xa0", "")
    url = Url.parse(f"RTSP://me:{password}@camera:554/live?channel=1", ("rtsp",))
    assert url.shown == "rtsp://me@camera:554/live?channel=1"
    assert url.secret.count("@") == 1
    assert hide_passwords(f"Cannot open '{url.secret}'") == f"Cannot open '{url.shown}'"


def test_passwords_outside_the_login_are_hidden_too():
    for typed in ("h/?user=a&password=Qq&x=1", "h/user=a_password=Qq_channel=1", "h/s?token=Qq"):
        url = Url.parse(f"rtsp://{typed}", ("rtsp",))
        assert (url.shown, url.secret) == (f"rtsp://{typed.replace('Qq', '')}", f"rtsp://{typed}")


def test_a_user_may_be_an_address_and_a_variable_a_host(monkeypatch):
    monkeypatch.setenv("WHERE", "h:8883/t")
    monkeypatch.setenv("SECRET", "a/b%41")
    url = Url.parse("mqtts://me@example.com:${SECRET}@${WHERE}", ("mqtts",))
    assert url.shown == "mqtts://me@example.com@${WHERE}"
    assert url.secret == "mqtts://me@example.com:a%2Fb%2541@h:8883/t"
