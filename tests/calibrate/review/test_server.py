import http.client
import io
import json
import subprocess
from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate.review.originals import Originals
from ood_edge.calibrate.review.views import REASONS
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.results.row import Reason
from tests.support import COMMAND, STORED, encode, exif, ood_edge

OURS = {"X-Review": "1"}


def ask(address, path, body=None, headers=OURS):
    connection = http.client.HTTPConnection(address.removeprefix("http://"))
    try:
        connection.request(
            "GET" if body is None else "POST", path, body and json.dumps(body), headers
        )
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def label(address, answers):
    return ask(address, "/api/labels", {"answers": answers})


def test_a_request_that_is_too_long_or_misspelt_is_refused(card, serve):
    row = card.add("a.jpg")
    address = serve(card.results)
    status, text = ask(address, "/api/group", {"seen": []}, OURS | {"Content-Length": str(2**25)})
    assert (status, b"of up to" in text) == (409, True)
    for body in ({"filter": {"camra": "a"}}, {"filter": {"first_day": "May"}}, {"visits": 3}):
        assert ask(address, "/api/group", body)[0] == 409
    assert ask(address, "/api/export", {"kind": "../x"})[0] == 409
    for query in ("", f"id={row.id}&size=huge"):
        status, text = ask(address, f"/api/picture?{query}")
        assert (status, b"makes no sense" in text) == (409, True)


def test_only_the_pictures_of_results_are_served(card, serve):
    row = card.add("a.jpg", status="accept")
    address = serve(card.results)
    assert ask(address, f"/api/picture?id={row.id}") == (200, (card.folder / "a.jpg").read_bytes())
    for name in (row.source, "a.jpg"):
        assert ask(address, f"/api/picture?id={name}")[0] == 409
    for path in ("/results.jsonl", "/../app.py", "/..%2Fapp.py", row.source):
        assert ask(address, path)[0] == 404


def test_only_the_page_itself_may_read_or_write(card, serve):
    row = card.add("a.jpg")
    address, answer = serve(card.results), {"answers": {row.id: {"label": "fox"}}}
    for headers in (
        {},
        OURS | {"Host": "rebound.example"},
        OURS | {"Host": "rebound.example", "Origin": "http://rebound.example"},
        OURS | {"Origin": "http://localhost:1"},
        OURS | {"Origin": "null"},
    ):
        assert ask(address, "/api/labels", answer, headers)[0] == 403
        assert ask(address, "/api/group", {"seen": []}, headers)[0] == 403
        assert ask(address, f"/api/picture?id={row.id}", None, headers)[0] == 403
        for path in ("undo", "rename", "reload", "audit", "export"):
            assert ask(address, f"/api/{path}", {"kind": "csv"}, headers)[0] == 403
    assert card.saved() == {}
    tunnel = OURS | {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(address, "/api/labels", answer, tunnel)[0] == 200
    assert card.saved() == {"a.jpg": "fox"}


def test_every_answer_forbids_other_sites_to_frame_or_embed_it(card, serve):
    row = card.add("a.jpg")
    host = serve(card.results).removeprefix("http://")
    for path, headers, status in (
        ("/", {}, 200),
        (f"/api/picture?id={row.id}", OURS, 200),
        ("/api/stale", {}, 403),
        ("/absent", {}, 404),
        ("/api/picture?id=absent", OURS, 409),
    ):
        with closing(http.client.HTTPConnection(host)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
        assert response.status == status
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_one_bad_answer_refuses_the_whole_decision(card, serve):
    good, plain = card.add("good.jpg"), card.add("plain.jpg")
    boxed, reused = card.add("boxed.jpg", detections=(), bundle_id="d"), card.add("reused.jpg")
    failed = card.add("failed.jpg", status="error", error="cut short", label=None)
    (card.folder / "reused.jpg").write_bytes((card.folder / "good.jpg").read_bytes())
    address = serve(card.results)
    for key, answer, cause in (
        ("unheard-of", {"label": "fox"}, "is not in results.jsonl"),
        (plain.id, {"label": " "}, "needs a name"),
        (plain.id, {"label": "a\0b"}, "needs a name"),
        (plain.id, {"label": "x" * 101}, "needs a name"),
        (plain.id, {"label": "\ud800"}, "needs a name"),
        (plain.id, {"lable": "fox"}, "makes no sense"),
        (plain.id, {"label": "fox", "count": 0}, "from 1 to"),
        (plain.id, {"label": "fox", "others": [{"label": "owl", "count": 10**30}]}, "from 1 to"),
        (plain.id, {"label": "elk", "others": [{"label": "ELK"}]}, "each species once"),
        (plain.id, {"label": "fox", "others": [{"label": "empty"}]}, "each species once"),
        (plain.id, {"label": "empty", "count": 2}, "with an animal"),
        (plain.id, {"label": "fox", "version": "old"}, "Another tab"),
        (failed.id, {}, "could not be read"),
        (plain.id, {"boxes": []}, "takes a label"),
        (boxed.id, {"label": "fox"}, "takes boxes"),
        (boxed.id, {"boxes": [{"label": "a", "xyxy_px": [300, 0, 400, 9]}]}, "no area"),
        (reused.id, {"label": "fox"}, "has changed"),
    ):
        status, text = label(address, {good.id: {"label": "fox"}, key: answer})
        assert (status, cause in text.decode()) == (409, True), text
    assert card.saved() == {}
    label(address, {good.id: {"label": " CAT"}, plain.id: {"label": "red \n fox"}})
    assert card.saved() == {"good.jpg": "cat", "plain.jpg": "red fox"}


def test_a_label_outlives_a_kill_and_can_then_be_undone(card, serve):
    row = card.add("a.jpg")
    before = card.results.read_bytes()
    command = [*COMMAND, "review", card.results, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "Listening" in line).split()[-1]
            assert label(address, {row.id: {"label": "fox"}})[0] == 200
        finally:
            server.kill()
    assert card.saved() == {"a.jpg": "fox"}
    assert json.loads(ask(serve(card.results), "/api/undo", {"decision": 1})[1])["visits"] == [
        row.id
    ]
    assert (card.saved(), card.results.read_bytes()) == ({}, before)


def test_a_wrong_results_file_gets_a_message_and_no_labels_file(tmp_path):
    assert "is not a file" in ood_edge("review", tmp_path / "missing.jsonl").stderr
    assert not any(tmp_path.iterdir())


def test_a_picture_is_found_by_its_content_wherever_it_is_now(card, tmp_path):
    moved, kept = card.add("a.jpg"), card.add("b.jpg", kept="/old/kept/1-b.jpg")
    relative = card.add("c.jpg", source="backup/c.jpg", root="backup")
    contents = [(card.folder / name).read_bytes() for name in card.rows]
    backup = card.folder.rename(tmp_path / "backup")
    with pytest.raises(ImageError, match="Mount the card"):
        Originals(card.results).read(moved)
    card.folder.mkdir()
    (card.folder / "a.jpg").write_bytes(contents[1])
    with pytest.raises(ImageError, match="has changed"):
        Originals(card.results).read(moved)
    (tmp_path / "kept").mkdir()
    (backup / "b.jpg").rename(tmp_path / "kept/1-b.jpg")
    assert Originals(card.results, [card.folder, backup]).read(moved) == contents[0]
    assert [Originals(card.results).read(row) for row in (kept, relative)] == contents[1:]


def test_a_video_frame_has_its_kept_picture_or_none(card):
    kept = card.add("kept.jpg", frame=3, source="v.mp4", kept=str(card.folder / "kept.jpg"), id="k")
    originals = Originals(card.results)
    assert originals.read(kept) == (card.folder / "kept.jpg").read_bytes()
    with pytest.raises(ImageError, match="run --keep"):
        originals.read(card.add("camera", frame=4, source="rtsp://camera/live"))
    with pytest.raises(ImageError, match="has changed"):
        originals.read(card.add("v.mp4", frame=4))
    (card.folder / "kept.jpg").unlink()
    with pytest.raises(ImageError, match="copy is gone"):
        originals.read(kept)


@pytest.mark.parametrize("thumbnail", [False, True])
def test_other_formats_are_shown_upright_and_bright(card, thumbnail):
    upright = np.zeros((100, 200), np.uint16)
    upright[:50, :100] = 4095
    row = card.add("a.png", content=encode(np.ascontiguousarray(STORED[6](upright)), exif=exif(6)))
    shown = Image.open(io.BytesIO(Originals(card.results).jpeg(row, thumbnail=thumbnail)))
    assert np.abs(np.asarray(shown.convert("L")) - upright / 4095 * 255).mean() < 3


def test_every_reason_has_plain_words():
    assert set(REASONS) == set(get_args(Reason))
