"""Thresholds for one camera or line."""

import json
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from ood_edge.calibrate import CalibrationOptions, calibrate, forget_camera
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.storage import write_document
from tests.in_process import ood_edge_here
from tests.runtime.service.clients import ask, serving
from tests.support import draw_colours, encode, rows

STRICT = CalibrationOptions(0.6, backend="cpu")


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    draw_colours(folder, ("blue", "green", "red"), 8, seed=31)
    return folder


@pytest.fixture(scope="module")
def _with_camera(bundle, few, tmp_path_factory):
    copy = shutil.copytree(bundle, tmp_path_factory.mktemp("cameras") / "bundle")
    calibrate(copy, few, STRICT, camera="north")
    return copy


@pytest.fixture
def with_camera(_with_camera, tmp_path):
    return shutil.copytree(_with_camera, tmp_path / "own")


def test_only_that_camera_changes_and_only_until_it_is_forgotten(bundle_copy, few, tmp_path):
    card, results = tmp_path / "card", tmp_path / "results.jsonl"
    for camera, colour in (("north", "red"), ("far-north", "blue")):
        draw_colours(card / camera, (colour,), 12, seed=32)
        (card / camera / colour).rename(card / camera / "DCIM")

    def run():
        ood_edge_here("run", bundle_copy, card, "-o", results, "--backend", "cpu")
        latest = {row["source"]: row for row in rows(results.read_text())}
        return [
            [
                (r["status"], r["threshold"], r["p_value"])
                for s, r in sorted(latest.items())
                if at in s
            ]
            for at in ("/north/", "/far-north/")
        ]

    before = run()
    options = "--camera", "north", "--review-rate", "0.6", "--backend", "cpu"
    assert "camera `north`" in ood_edge_here("calibrate", bundle_copy, few, *options)
    north, other = run()
    assert other == before[1]
    assert sum(status == "review" for status, *_ in north) > 3
    with Scorer(bundle_copy, backend="cpu") as scorer:
        assert [
            (r.status, r.threshold, r.p_value) for r in scorer.score_many(card / "north")
        ] == north

    assert "own thresholds, which `inspect --camera` shows: north" in ood_edge_here(
        "inspect", bundle_copy
    )
    own = json.loads(ood_edge_here("inspect", bundle_copy, "--camera", "north", "--json"))
    assert (own["calibration"]["review_rate"], own["calibration"]["workload"]["images"]) == (
        0.6,
        24,
    )
    ood_edge_here("calibrate", bundle_copy, "--forget-camera", "north")
    assert run() == before


def test_a_request_is_judged_by_its_view(bundle_copy, photos, few):
    own = calibrate(bundle_copy, few, STRICT, camera="http")
    image = next((photos / "test").glob("*/*")).read_bytes()
    with Scorer(bundle_copy, backend="cpu") as scorer, serving(scorer) as port:
        row = json.loads(ask(port, "/score", image)[1])
        assert scorer.score(image).threshold > row["threshold"] == own.records[0].threshold


def test_it_keeps_its_own_settings_but_follows_the_deciding_score(with_camera):
    general = calibrate(with_camera, options=CalibrationOptions(0.1, score="mahalanobis"))
    own = general.cameras["north"]
    assert (own.policy.review_rate, own.policy.score) == (0.6, "mahalanobis")
    assert own.records[0].threshold in own.records[0].scores["mahalanobis"]
    calibrate(with_camera, options=CalibrationOptions(max_error=0.2), camera="north")
    after = Bundle.open(with_camera).calibration()
    assert (after.records, after.policy) == (general.records, general.policy)
    assert after.cameras["north"].policy.max_error == 0.2


def test_mistakes_are_refused(with_camera, few):
    with pytest.raises(OodEdgeError, match="same for every camera"):
        calibrate(with_camera, options=CalibrationOptions(score="mahalanobis"), camera="north")
    with pytest.raises(OodEdgeError, match="Those that do: north"):
        calibrate(with_camera, options=CalibrationOptions(0.1), camera="nroth")
    with pytest.raises(OodEdgeError, match="Those that do: north"):
        forget_camera(with_camera, "south")
    (with_camera / "calibration.json").unlink()
    with pytest.raises(OodEdgeError, match="is not calibrated"):
        calibrate(with_camera, few, camera="north")


def test_a_camera_is_never_judged_by_another_backends_answers(with_camera):
    opened = Bundle.open(with_camera)
    general = opened.calibration()
    own = general.cameras["north"]
    records = [
        replace(
            r,
            fingerprint="other",
            probes={k: [[99.0] * len(v[0])] * len(v) for k, v in r.probes.items()},
        )
        for r in own.records
    ]
    cameras = {"north": replace(own, records=records)}
    write_document(opened.calibration_file, replace(general, cameras=cameras))
    with pytest.raises(BackendError, match="--camera north"):
        Scorer(with_camera, backend="cpu")


@pytest.mark.parametrize(
    ("camera", "name"),
    [
        ("north", "north"),
        ("/media/card/north (RECONYX HF2 123)", "north"),
        ("D:\\cards\\north", "north"),
        ("2026/north", "2026/north"),
        ("2025/north", "north"),
        ("far-north", None),
        ("north/gate", None),
        ("rtsp://line-2/stream", "rtsp://line-2/stream"),
        ("rtsp://line-22/stream", None),
        (None, None),
    ],
)
def test_a_name_fits_a_whole_camera_or_the_end_of_its_folder(scorer, camera, name):
    names = "north", "2026/north", "rtsp://line-2/stream"
    calibration = replace(scorer.calibration, cameras=dict.fromkeys(names, scorer.calibration))
    assert calibration.name_for(camera) == name


def test_calibrating_on_a_bad_batch_is_warned_of(bundle_copy, few, tmp_path, caplog):
    shutil.copytree(few, tmp_path / "batch")
    for number, noise in enumerate(np.random.default_rng(0).integers(2, size=(12, 8, 10, 1))):
        mottled = (255 * noise).astype(np.uint8).repeat(8, 0).repeat(8, 1).repeat(3, 2)
        (tmp_path / f"batch/red/bad-{number}.png").write_bytes(encode(mottled))
    calibrate(bundle_copy, few, CalibrationOptions(backend="cpu"))
    assert "nobody has checked" not in caplog.text
    calibrate(bundle_copy, tmp_path / "batch", CalibrationOptions(backend="cpu"))
    assert "nobody has checked" in caplog.text
