import os
import shutil
import socket
import struct
import subprocess
from collections import Counter
from datetime import datetime, timedelta

import av
import numpy as np
import pytest
from PIL import Image

from ood_edge.runtime import OodEdgeError, Run, RunOptions, read_results
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.video import read_frames, video_hash
from ood_edge.runtime.media.video.frames import video_frames
from tests.live import scenes, write_video
from tests.support import exif


def score(bundle, source, **options):
    with Run(bundle, source, RunOptions(backend="cpu", **options)) as run:
        return list(run)


def frames(path, fps=None):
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
    assert [r.frame_time_s for r in sampled] == [r.frame / 10 for r in sampled]
    assert np.abs(np.asarray(Image.open(sampled[-1].kept), int) - pictures[-1]).mean() < 12
    rest = score(bundle, tmp_path / "card", **options)
    assert [r.frame for r in rest] == [frame for frame in range(30) if frame % 5]
    assert len({r.event for r in sampled + rest}) == 1


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotated_video_is_turned_upright(tmp_path, rotation):
    (upright,) = scenes(("red", 1))
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    (frame,) = frames(write_video(tmp_path / "phone.mp4", [stored], rotation=rotation))
    assert np.abs(frame.image().astype(int) - upright).mean() < 8


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg"), ("a.mkv", "libx264")]
)
def test_a_cut_off_video_ends_in_an_error(tmp_path, name, codec):
    video = write_video(tmp_path / name, scenes(*[("red", 1)] * 40), codec=codec)
    assert [(s.number, s.problem, s.damaged) for s in frames(video)] == [
        (frame, None, False) for frame in range(40)
    ]
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for fps in (None, 0.1):
        assert "copy it again" in frames(video, fps)[-1].problem


def test_a_garbled_frame_is_never_accepted(bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", scenes(*[("red", 1)] * 40))
    whole = [frame.image() for frame in frames(video)]
    data = bytearray(video.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 300] = bytes(300)
    video.write_bytes(data)
    changed = [s.number for s in frames(video) if s.problem or (s.image() != whole[s.number]).any()]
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
        (frame,) = frames(tmp_path / "a.mp4")
        assert "no video" in frame.problem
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


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed: see .ci/run")
    return subprocess.run([name, *map(str, arguments)], check=True, capture_output=True).stdout


def film(path, options="", seconds=2):
    """Its sound outlasts its picture."""
    picture = f"testsrc=s=96x64:r=10:d={seconds},noise=alls=30:allf=t,format=yuv420p"
    inputs = f"-f lavfi -i {picture} -f lavfi -i sine=d={seconds + 1}:r=16000 -g 10 {options}"
    tool("ffmpeg", *inputs.split(), path)
    return path


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "avi", "wmv", "ts", "m2ts", "mpg"])
def test_a_cut_is_noticed_with_sound_too(tmp_path, suffix):
    video = film(tmp_path / f"a.{suffix}", "-movflags faststart -c:a mp2 -ar 32000 -r 25")
    assert not any(frame.problem or frame.damaged for frame in frames(video))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2 - 7])
    assert "copy it again" in frames(video)[-1].problem


@pytest.mark.parametrize("name", ["mjpeg.avi", "libx264.mp4", "libx264.avi", "libvpx.mkv"])
def test_a_zeroed_sector_leaves_no_garbled_frame_unmarked(tmp_path, name):
    video = film(tmp_path / name, f"-an -c:v {name[:-4]} -crf 10 -q:v 2 -b:v 1M", seconds=1)
    data, whole = video.read_bytes(), {frame.image().tobytes() for frame in frames(video)}
    for start in range(6144, len(data) - 2048, 2048):
        video.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
        for frame in frames(video):
            assert frame.problem or frame.damaged or frame.image().tobytes() in whole


@pytest.mark.parametrize("codec", ["mjpeg", "libx264", "libvpx", "libvpx-vp9", "wmv2", "ffv1"])
def test_a_black_night_is_no_damage(tmp_path, codec):
    black = ["-f", "lavfi", "-i", "color=s=1920x1080", "-frames", "2", "-cpu-used", "5", "-c:v"]
    tool("ffmpeg", *black, codec, tmp_path / "a.mkv")
    assert [(f.problem, f.damaged) for f in frames(tmp_path / "a.mkv")] == [(None, False)] * 2


def remux(source, target, change):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([p for p in old.demux(video=0) if p.size]):
            packet.stream = stream
            new.mux(packet)
    return target


def test_a_makers_broken_note_spoils_no_frame(tmp_path):
    def add_notes(packets):
        for packet in packets:
            noted = av.Packet(b"\0\0\1\6\5\xc8" + b"maker" * 6 + b"\x80" + bytes(packet))
            noted.pts, noted.dts, noted.time_base = packet.pts, packet.dts, packet.time_base
            yield noted

    plain = film(tmp_path / "a.ts", "-an -c:v libx264")
    noted = frames(remux(plain, tmp_path / "b.ts", add_notes))
    assert not any(frame.problem or frame.damaged for frame in noted)
    assert np.array_equal([f.image() for f in noted], [f.image() for f in frames(plain)])


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_a_held_last_frame_is_no_cut(tmp_path, name):
    def hold(packets):
        packets[-1].duration = int(2 / packets[-1].time_base)
        return packets

    held = remux(write_video(tmp_path / "a.mp4", scenes(("red", 30))), tmp_path / name, hold)
    assert [frame.problem for frame in frames(held)] == [None] * 30


@pytest.mark.parametrize("x", [1, -1])
@pytest.mark.parametrize("y", [1, -1])
@pytest.mark.parametrize("is_turned", [False, True])
def test_every_display_matrix_is_shown_as_ffmpeg_shows_it(tmp_path, x, y, is_turned):
    video = write_video(tmp_path / "a.mp4", scenes(("red", 1)))
    data = bytearray(video.read_bytes())
    a, b, c, d = (0, x, y, 0) if is_turned else (x, 0, 0, y)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    video.write_bytes(data)
    shown = tool("ffmpeg", "-i", video, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    ((_, pixels),) = read_frames(video, [0])
    assert np.abs(pixels.ravel().astype(int) - np.frombuffer(shown, np.uint8)).mean() < 8


def test_b_frames_in_an_avi_are_sampled_evenly(tmp_path):
    video = film(tmp_path / "a.avi", "-an -c:v libx264 -x264-params b-adapt=0 -g 99", seconds=4)
    sampled = frames(video, fps=1)
    assert [frame.number for frame in sampled] == [0, 10, 20, 30]
    assert np.array_equal(dict(read_frames(video, [20, 99]))[20], sampled[2].image())


TAKEN = datetime(2024, 3, 9, 21, 5, 7)


@pytest.mark.parametrize(
    "tag",
    [
        "Keys:CreationDate",
        "UserData:DateTimeOriginal",
        "XMP:DateTimeOriginal",
        "ItemList:ContentCreateDate",
    ],
)
def test_local_time_goes_before_utc_and_is_no_part_of_the_hash(tmp_path, tag):
    video = write_video(
        tmp_path / "a.mp4", scenes(("red", 2)), creation_time="2024-03-10T02:05:07Z"
    )
    before = video_hash(str(video))
    tool("exiftool", f"-{tag}=2024:03:09 21:05:07-05:00", "-CreateDate+=1", video)
    assert frames(video)[0].captured_at == TAKEN
    other = write_video(tmp_path / "b.mp4", scenes(("stripes", 2)))
    assert video_hash(str(video)) == before != video_hash(str(other))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (b"IDIT", b"SAT MAR 09 21:05:07 2024\n\0"),
        (b"IDIT", b"2024/03/09/ 21:05:07"),
        (b"IDIT", b"2024/ 3/ 9  9:05:07PM\0"),
        (b"note", b'<CreationDate value="2024-03-09T21:05:07+09:00"/>\0'),
        (b"note", b"<xmp:CreateDate>2024-03-09T21:05:07</xmp:CreateDate>"),
        (
            b"strd",
            b"AVIF\0\0\0\0"
            + struct.pack("<H2H3I", 1, 0x9003, 2, 20, 18, 0)
            + b"2024:03:09 21:05:07\0",
        ),
    ],
)
def test_an_avi_gives_its_own_time(tmp_path, name, content):
    video = write_video(tmp_path / "a.avi", scenes(("red", 1)), codec="mjpeg")
    data = bytearray(video.read_bytes())
    start = data.index(b"JUNK")
    (room,) = struct.unpack_from("<I", data, start + 4)
    chunks = name + struct.pack("<I", len(content)) + content
    chunks += b"JUNK" + struct.pack("<I", room - len(content) - 8)
    data[start : start + len(chunks)] = chunks
    video.write_bytes(data)
    assert frames(video)[0].captured_at == TAKEN
    if name == b"strd":
        assert tool("exiftool", "-s3", "-DateTimeOriginal", video) == b"2024:03:09 21:05:07\n"


@pytest.mark.parametrize(
    ("still_s", "clip_s", "expected"),
    [
        (0, 3, 10),
        (-7200, -7197, 10),
        (86400 * 9, 86400 * 9, None),
        (400, 401, None),
        (0, 9000, None),
    ],
)
def test_a_clip_takes_its_time_from_file_times_only_if_the_camera_set_them(
    tmp_path, still_s, clip_s, expected
):
    tags = exif(taken="2024:03:09 21:05:07", camera="Maker")
    Image.new("RGB", (32, 32)).save(tmp_path / "IMG_7.JPG", exif=tags)
    video = write_video(tmp_path / "CLIP8.AVI", scenes(("red", 1)), codec="mjpeg")
    for path, later_s in ((tmp_path / "IMG_7.JPG", still_s), (video, clip_s)):
        os.utime(path, (TAKEN.timestamp() + later_s,) * 2)
    (frame,) = frames(video)
    found = frame.captured_at, frame.time_is_inferred, frame.camera
    assert found == (
        (TAKEN.replace(second=expected), True, "Maker") if expected else (None, False, "")
    )


def test_each_clip_joins_its_stills_event_whatever_letters_their_names_have(bundle, tmp_path):
    clip = write_video(tmp_path / "a.avi", scenes(("red", 1)), codec="mjpeg")
    (card := tmp_path / "card").mkdir()
    for trigger in range(40):
        taken = TAKEN + timedelta(hours=trigger)
        still, video = card / f"IM_{2 * trigger:03}.JPG", card / f"VD_{2 * trigger + 1:03}.AVI"
        Image.new("RGB", (32, 32)).save(still, exif=exif(taken=f"{taken:%Y:%m:%d %H:%M:%S}"))
        shutil.copy(clip, video)
        for path, later_s in ((still, 0), (video, 2)):
            os.utime(path, (taken.timestamp() + later_s,) * 2)
    events = Counter(result.event for result in score(bundle, card))
    assert list(events.values()) == [2] * 40
