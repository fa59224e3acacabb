"""Several bundles in one station: part types, views, and changes while it runs."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import OodEdgeError, Run, RunOptions
from tests.live import wait_until
from tests.runtime.service.lines import DEFECT, GOOD, STRANGE, Line, photograph


@pytest.fixture
def two_views(bundle, tmp_path):
    for view in ("top", "side"):
        shutil.copytree(bundle, tmp_path / "line/7-sided" / view)
    return tmp_path / "line"


def test_a_request_chooses_its_part_type(part_types, tmp_path):
    with Line(part_types, tmp_path, pass_empty=True) as line:
        for spelling in ("1", "plain", "1-plain"):
            assert line.score(GOOD, f"part_type={spelling}")[1]["part_type"] == "1-plain"
        for query, complaint in {
            "": "part_type from: 1-plain, 2-sided",
            "part_type=3": "part_type from",
            "part_type=1&view=top": "Leave view out",
            "part_type=2&part_id=A": "view from: side, top",
            "part_type=2&view=top": "same part_id",
        }.items():
            code, answer = line.score(GOOD, query)
            assert (code, complaint in answer["detail"]) == (400, True), query
        line.score(GOOD, "part_type=2&view=top&part_id=A")
        line.score(GOOD, "part_type=2&view=side&part_id=A")
    side, top = line.rows()[3:]
    assert (side["pass_rule"]["empty"], top["pass_rule"]["empty"]) == (True, False)
    assert side["bundle_id"] != top["bundle_id"]


def test_a_part_gets_the_gravest_verdict_of_its_views(two_views, tmp_path):
    cases = {
        "pass": (GOOD, GOOD),
        "review": (STRANGE, GOOD),
        "reject": (STRANGE, DEFECT),
        "error": (b"broken", GOOD),
    }
    with Line(two_views, tmp_path) as line:
        for name, (top, _) in cases.items():
            waiting = 202, {"verdict": None, "missing_views": ["side"]}
            assert line.score(top, f"view=top&part_id={name}") == waiting
        assert (line.rows(), line.screen()["last"]) == ([], None)
        for name, (_, side) in cases.items():
            assert line.score(side, f"view=side&part_id={name}")[1]["verdict"] == name
        assert line.screen()["counts"] == dict.fromkeys(cases, 1)
    rows = line.rows()
    assert [row["verdict"] for row in rows] == [row["part_id"] for row in rows]
    assert [row["kept"] is not None for row in rows] == [False] * 2 + [True] * 6


def test_a_missing_view_never_passes(two_views, tmp_path):
    with Line(two_views, tmp_path) as line:
        line.score(GOOD, "view=top&part_id=late")
        line.run_out_of_time()
        wait_until(line.rows)
        assert line.score(GOOD, "view=side&part_id=late")[0] == 202
        for _ in range(2):
            assert line.score(GOOD, "view=top&part_id=twice")[0] == 202
    rows = line.rows()
    assert (len(rows), {row["verdict"] for row in rows}) == (8, {"error"})


def test_folders_choose_the_type_and_view_and_names_the_part(two_views, bundle, inbox, tmp_path):
    shutil.copytree(bundle, two_views / "1-plain")
    files = {"plain/A": DEFECT, "7-sided/top/B": GOOD, "7-sided/side/B": GOOD, "sided/C": GOOD}
    for name, image in (files | {"D": GOOD}).items():
        photograph(inbox / f"{name}.png", image)
    with Line(two_views, tmp_path, inbox) as line:
        wait_until(lambda: len(line.rows()) == 5)
    assert sorted((r["part_id"], r["part_type"] or "", r["verdict"]) for r in line.rows()) == [
        ("A", "1-plain", "reject"),
        ("B", "7-sided", "pass"),
        ("B", "7-sided", "pass"),
        ("C", "", "error"),
        ("D", "", "error"),
    ]
    for name in ("sided/C.png", "D.png"):
        (inbox / name).unlink()
    with Line(two_views, tmp_path, inbox) as line:
        wait_until(lambda: line.engine.tally.already_scored == 3)
    assert len(line.rows()) == 5


def test_a_new_calibration_takes_effect_and_loses_no_part(bundle_copy, tmp_path):
    with Line(bundle_copy, tmp_path) as line, ThreadPoolExecutor(1) as pool:
        old = line.score(GOOD)[1]
        new = pool.submit(calibrate, bundle_copy, None, CalibrationOptions(review_rate=0.2))
        answers = []

        def has_changed():
            answers.append(line.score(DEFECT))
            return answers[-1][1]["calibration_id"] != old["calibration_id"]

        wait_until(has_changed)
        assert {code for code, _ in answers} == {200}
        assert answers[-1][1]["threshold"] < old["threshold"]

        whole = (bundle_copy / "calibration.json").read_bytes()
        (bundle_copy / "calibration.json").write_bytes(whole[:100])
        wait_until(lambda: line.station.run.alarms == ["bundle_unusable"])
        assert line.score(GOOD)[1]["calibration_id"] == new.result().id
        (bundle_copy / "calibration.json").write_bytes(whole)
        wait_until(lambda: not line.station.run.alarms)


def test_a_view_whose_bundle_is_taken_away_is_still_needed(two_views, tmp_path):
    with Line(two_views, tmp_path) as line:
        shutil.rmtree(two_views / "7-sided/side")
        wait_until(lambda: line.station.run.alarms == ["bundle_unusable"])
        assert line.score(GOOD, "view=top&part_id=A")[0] == 202


def test_only_a_bundle_of_good_parts_needs_no_pass_class(
    bundle, good_parts_bundle, washers, tmp_path
):
    with Line(bundle, tmp_path, pass_classes=()) as line:
        assert (line.score(GOOD)[1]["verdict"], line.screen()["state"]) == (None, "no_rule")
    with Line(good_parts_bundle, tmp_path, pass_classes=()) as line:
        good, stained = (
            [line.score(file.read_bytes())[1] for file in sorted(folder.rglob("*.*"))[:6]]
            for folder in (washers / "test", washers / "unknown")
        )
    assert sum(row["verdict"] == "pass" for row in good) >= 4
    stopped = [row for row in stained if row["verdict"] == "review"]
    assert len(stopped) >= 4
    assert all(row["flaws"] and Path(row["picture"]).exists() for row in stopped)


@pytest.mark.parametrize(
    ("folder", "options", "complaint"),
    [
        ("7-sided", {}, "start each name with a number"),
        ("", {"pass_classes": ("red", "gold")}, "gold is not a class of any bundle"),
        ("", {"pass_classes": ()}, "No part could pass"),
        ("", {"watch": False}, "Add --watch"),
        ("", {"part_pattern": "*"}, "must hold {id} once"),
    ],
)
def test_part_types_that_could_not_work_are_refused(two_views, photos, folder, options, complaint):
    options = RunOptions(**{"pass_classes": ("red",), "watch": True} | options)
    with pytest.raises(OodEdgeError, match=complaint):
        Run(two_views / folder, photos / "unknown", options)
