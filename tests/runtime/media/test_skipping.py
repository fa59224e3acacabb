import pytest

from ood_edge.runtime.media.video import decoding, read_frames, skipping
from tests.runtime.media.test_video import film, frames, tool

PLAIN, REORDERED = "-c:v libx264 -bf 0", "-c:v libx264 -x264-params b-adapt=0"
FILMS = {
    "mjpeg.avi": ("-c:v mjpeg", 0.2),
    "plain.mp4": (PLAIN, 0.4),
    "plain.avi": (PLAIN, 0.4),
    "uneven.mkv": (f"{PLAIN} -r 30000/1001 -g 17", 0.8),
    "reordered.mp4": (REORDERED, 0.7),
    "reordered.mkv": (f"{REORDERED} -g 250", 0.9),
    "open.mp4": (f"{REORDERED}:open-gop=1 -g 7", 0.9),
    "refreshed.mp4": (f"{PLAIN} -intra-refresh 1", 1),
    "reordered.avi": (REORDERED, 1),
    "plain.ts": (PLAIN, 1),
}
"""With the most that may be decoded for one frame a second, as a share of the frames."""


def facts(frame):
    pixels = frame.image and frame.image().tobytes()
    return frame.id, frame.number, frame.time_s, frame.damaged, frame.problem, pixels


def unskipped(video, fps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(skipping.Skipper, "needed", lambda _, packets: packets)
        return list(map(facts, frames(video, fps)))


@pytest.mark.parametrize("name", FILMS)
def test_skipping_saves_work_and_changes_no_frame(tmp_path, monkeypatch, name):
    options, most = FILMS[name]
    video = film(tmp_path / name, f"-an {options}", seconds=6)
    for fps in (0.3, 1, 3):
        assert list(map(facts, frames(video, fps))) == unskipped(video, fps)
    count, decoded, real = len(frames(video)), [], decoding._decode
    monkeypatch.setattr(decoding, "_decode", lambda one: decoded.append(one.size) or real(one))
    assert len(frames(video, 1)) == 6
    assert 6 <= sum(map(bool, decoded)) <= most * count


@pytest.mark.parametrize("options", [PLAIN, REORDERED])
def test_a_trimmed_clip_keeps_its_numbers(tmp_path, options):
    whole = film(tmp_path / "a.mp4", f"-an {options}", seconds=6)
    tool("ffmpeg", "-ss", 0.45, "-i", whole, "-c", "copy", tmp_path / "b.mp4")
    assert list(map(facts, frames(tmp_path / "b.mp4", 1))) == unskipped(tmp_path / "b.mp4", 1)


@pytest.mark.parametrize("name", ["mjpeg.avi", "plain.mp4", "plain.avi", "reordered.mp4"])
def test_after_a_zeroed_sector_each_unmarked_frame_is_whole_and_has_its_number(tmp_path, name):
    video = film(tmp_path / name, f"-an {FILMS[name][0]} -crf 10 -q:v 2", seconds=4)
    data, whole = video.read_bytes(), {frame.image().tobytes() for frame in frames(video)}
    marked = 0
    for start in range(8192, len(data) - 4096, 512 * (len(data) // 512 // 9)):
        video.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
        for frame in frames(video, 1):
            if frame.problem or frame.damaged:
                marked += 1
                continue
            ((_, reviewed),) = read_frames(video, [frame.number])
            assert frame.image().tobytes() == reviewed.tobytes() in whole
    assert marked
