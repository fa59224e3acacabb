"""Which frames make an event, and `--to events`."""

from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ood_edge.calibrate import convert
from ood_edge.runtime import read_results
from ood_edge.runtime.labels import OtherSpecies
from tests.calibrate.conversion.rows import (
    DAWN,
    STREAM,
    answer,
    cells,
    clip,
    converted,
    find,
    found,
    row,
    table,
    visit,
)
from tests.in_process import ood_edge_here
from tests.live import scenes, write_video
from tests.runtime.run.test_cameras import shoot


def events(folder, rows, columns, **options):
    return cells(converted(folder, rows, "events", **options), columns)


def test_the_table_has_a_row_for_each_species_of_each_event(tmp_path):
    rows = [
        *visit("b", 0, "fox", ("fox", "fox", "deer"), ()),
        *visit("a", 500, find("owl", "review", 0.4)),
        *visit("a", 0, (), ()),
        *visit("a", 900, "fox"),
        found("a/undated.jpg", "hare"),
        STREAM[1],
    ]
    answer(tmp_path, {rows[6].id: {"label": "=elk", "count": 3, "others": (OtherSpecies("owl"),)}})
    lines = converted(tmp_path, rows, "events").read_text(encoding="utf-8-sig").splitlines()
    assert [line.replace("2026-06-02T", "") for line in lines] == [
        "event,camera,start,end,frames,status,label,best_guess,count,ood_score,labelled_by",
        "s2,/dev/video0,,,1,error,,,,,machine",
        "a/undated.jpg,card/a,,,1,accept,hare,hare,1,0.0,machine",
        "a0,card/a (Cam),05:00:00,05:00:01,2,accept,empty,empty,0,0.0,machine",
        "a500,card/a (Cam),05:08:20,05:08:20,1,review,,owl,1,0.0,machine",
        "a900,card/a (Cam),05:15:00,05:15:00,1,accept,'=elk,fox,3,0.0,human",
        "a900,card/a (Cam),05:15:00,05:15:00,1,accept,owl,fox,1,0.0,human",
        "b0,card/b (Cam),05:00:00,05:00:02,3,accept,fox,fox,2,0.0,machine",
        "b0,card/b (Cam),05:00:00,05:00:02,3,accept,deer,deer,1,0.0,machine",
    ]


def lost(name, at_s=None):
    """As `run` writes it: with no event, and with a camera only if its EXIF could be read."""
    if at_s is None:
        return row(name, "error", error="the file is empty")
    taken = (DAWN + timedelta(seconds=at_s)).isoformat()
    return row(name, "error", error="cut off", camera="card/a (Cam)", captured_at=taken)


BURST = [visit("a", 10, ())[0], replace(visit("a", 12, ())[0], event="a10")]
OWN_EVENT = [("1", "error"), ("2", "accept")]


@pytest.mark.parametrize("event_gap_s", [None, 30])
@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (lost("a/0000009.jpg", 9), [("3", "review")]),
        (lost("a/0000013.jpg", 40), [("3", "review")]),
        (lost("a/0000011.jpg"), [("3", "review")]),
        (lost("a/0000013.jpg", 100), OWN_EVENT),
        (lost("a/0000013.jpg"), OWN_EVENT),
        (lost("b/0000011.jpg"), OWN_EVENT),
        (replace(lost("b/0000011.jpg", 11), camera="card/b (Cam)"), OWN_EVENT),
    ],
)
def test_a_lost_file_keeps_its_burst_from_being_empty(tmp_path, failure, expected, event_gap_s):
    listed = events(tmp_path, [*BURST, failure], "frames status", event_gap_s=event_gap_s)
    assert sorted(listed) == expected


@pytest.mark.parametrize("event_gap_s", [None, 0])
@pytest.mark.parametrize("timing", [{}, {"captured_at": None}])
def test_a_video_is_one_event_with_its_failures(tmp_path, timing, event_gap_s):
    frames = [clip(number, detections=(), event="e", **timing) for number in (25, 100, 200)]
    frames = [clip(0, "error", error="damaged"), *frames, clip(201, "error", error="cut")]
    listed = events(tmp_path, frames, "frames status best_guess", event_gap_s=event_gap_s)
    assert listed == [("5", "review", "empty")]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 299)), min_size=1, unique=True),
    st.integers(0, 200),
)
def test_the_gap_alone_decides_whatever_the_order_of_the_rows(tmp_path_factory, frames, gap_s):
    folder, rows = tmp_path_factory.mktemp("gap"), [visit(*one, "fox")[0] for one in frames]
    listed = events(folder, rows, "event frames", event_gap_s=gap_s)
    breaks = [b[0] != a[0] or b[1] - a[1] > gap_s for a, b in pairwise(sorted(frames))]
    assert len({event for event, _ in listed}) == len(listed) == 1 + sum(breaks)
    of_frames = [r["event"] for r in table(converted(folder, rows, "csv", "c", event_gap_s=gap_s))]
    assert all(of_frames.count(event) == int(count) for event, count in listed)


UNSURE = visit("a", 100, find("owl", "review", 0.4))


@pytest.mark.parametrize(
    ("later", "said", "expected"),
    [
        (visit("a", 100, "owl"), None, [("fox", "2", "machine"), ("owl", "1", "machine")]),
        (visit("a", 100, ("fox",) * 3), None, [("fox", "3", "machine")]),
        ([*visit("a", 100, ()), lost("a/x.jpg", 101)], None, [("fox", "2", "machine")]),
        (UNSURE, None, [("", "1", "machine")]),
        (UNSURE, {"label": "owl"}, [("fox", "2", "machine"), ("owl", "1", "human")]),
        (UNSURE, {"label": "fox", "count": 1}, [("fox", "1", "human")]),
        (UNSURE, {}, [("fox", "2", "machine")]),
    ],
)
def test_visits_that_a_longer_gap_joins_keep_their_calls(tmp_path, later, said, expected):
    if said is not None:
        answer(tmp_path, {later[0].id: said})
    rows = [*visit("a", 0, ("fox", "fox"), *["fox"] * 8), *later]
    assert events(tmp_path, rows, "label count labelled_by", event_gap_s=120) == expected


@pytest.mark.parametrize(
    ("failures", "said", "status"),
    [
        ([], {"label": "empty"}, "accept"),
        ([], {}, "review"),
        ([lost("a/x.jpg", 1)], {"label": "empty"}, "review"),
    ],
)
def test_joined_visits_are_empty_only_if_all_is_seen(tmp_path, failures, said, status):
    answer(tmp_path, {UNSURE[0].id: said})
    rows = [*visit("a", 0, ()), *UNSURE, *failures]
    assert events(tmp_path, rows, "status", event_gap_s=120) == [(status,)]


def test_a_camera_that_never_rests_has_events_of_five_gaps(tmp_path):
    rows = [visit("a", 600 * number, "cow")[0] for number in range(20)]
    assert events(tmp_path, rows, "frames", event_gap_s=1200) == [("11",), ("9",)]


def test_a_real_run_has_the_same_events_when_it_is_grouped_again(bundle, tmp_path):
    card, results = tmp_path / "card", tmp_path / "results.jsonl"
    for number, second in enumerate([0, 1, 2, 3, 200, 201]):
        shoot(card / f"a/{number}.jpg", second)
    (card / "a/1.jpg").write_bytes(b"")
    (card / "a/5.jpg").write_bytes((card / "a/5.jpg").read_bytes()[:-200])
    write_video(card / "a/6.mp4", scenes(("red", 10)), creation_time="2026-05-01T06:30:00Z")
    ood_edge_here("run", bundle, card, "--fps", "2", "-o", results)
    convert(results, "events", tmp_path / "as-run.csv")
    convert(results, "events", tmp_path / "again.csv", event_gap_s=60)
    listed = table(tmp_path / "as-run.csv")
    assert listed == table(tmp_path / "again.csv")
    assert sorted(int(event["frames"]) for event in listed) == [2, 2, 4]
    scored = [result for result in read_results(results) if result.status != "error"]
    assert {event["event"] for event in listed} == {result.event for result in scored}
