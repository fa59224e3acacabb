import itertools
import json
import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import Scorer
from ood_edge.runtime.backends.cpu import CpuSession
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.results.pictures import heatmap_picture
from tests.spots import find_spots
from tests.support import answer, draw, encode

RED = draw("red", np.random.default_rng(1))


def test_known_things_get_their_label_and_unknown_things_a_reason(scorer, photos):
    known = list(scorer.score_many(photos / "test"))
    assert all(f"/{result.label}/" in result.source for result in known)
    assert np.mean([result.status == "accept" for result in known]) > 0.85
    for result in scorer.score_many(photos / "unknown"):
        assert result.status == "review"
        assert "unfamiliar" in result.reasons
        assert len(result.top_labels) == 3
    for result in known:
        assert (
            ("unfamiliar" in result.reasons)
            == (result.ood_score > result.threshold)
            == (result.p_value <= 0.05)
        )


def test_paths_bytes_and_arrays_agree(scorer, tmp_path):
    (tmp_path / "사슴.png").write_bytes(encode(RED))
    inputs = [
        tmp_path / "사슴.png",
        str(tmp_path / "사슴.png"),
        encode(RED),
        RED,
        np.asfortranarray(RED),
    ]
    assert {answer(result) for result in scorer.score_many(inputs)} == {answer(scorer.score(RED))}


def test_no_result_depends_on_its_company(bundle, scorer, photos):
    files = sorted(photos.glob("test/*/*"))[::6] + sorted(photos.glob("unknown/*/*"))[:5]
    alone = [answer(scorer.score(file)) for file in files]
    with Scorer(bundle, backend="cpu", workers=7) as other:
        assert [answer(result) for result in other.score_many(files[::-1])] == alone[::-1]


def test_a_reused_camera_buffer_is_not_mixed_up(scorer):
    frames = [draw(kind, np.random.default_rng(0)) for kind in ("red", "green", "blue") * 5]

    def camera(buffer):
        for frame in frames:
            buffer[...] = frame
            yield buffer

    assert [r.label for r in scorer.score_many(camera(RED.copy()))] == ["red", "green", "blue"] * 5


def test_ids_depend_on_path_and_content(scorer, tmp_path):
    first, second = tmp_path / "IMG_1.png", tmp_path / "IMG_2.png"
    first.write_bytes(encode(RED))
    shutil.copy(first, second)
    ids = [scorer.score(path).id for path in (first, first, second)]
    first.write_bytes(encode(255 - RED))
    assert ids[0] == ids[1]
    assert len({*ids, scorer.score(first).id}) == 3


def test_a_name_that_is_not_utf8_survives_json(scorer, tmp_path):
    name = os.path.join(tmp_path, os.fsdecode(b"caf\xe9.png"))
    with open(name, "wb") as file:
        file.write(encode(RED))
    (result,) = scorer.score_many(tmp_path)
    assert result.label == "red"
    assert json.loads(result.to_json())["source"] == name


def test_a_missing_file_is_an_error_row(scorer, tmp_path):
    result = scorer.score(tmp_path / "gone.jpg")
    assert (result.status, result.label) == ("error", None)
    assert "No such file" in result.error


@pytest.mark.parametrize("field", ["logits", "scores"])
def test_nan_is_never_accepted(scorer, monkeypatch, field):
    session = scorer.model.predictor.sessions[0]
    (good,) = session.run_many([np.zeros((1, 56, 56, 3), np.uint8)])
    monkeypatch.setattr(session, "run_many", lambda _: [good | {field: good[field] * np.nan}])
    row = json.loads(scorer.score(RED).to_json())
    assert (row["status"], row["reasons"], row["ood_score"]) == ("review", ["non_finite"], None)


def test_a_salvaged_jpeg_goes_to_review(scorer):
    data = encode(RED, "JPEG")
    assert "damaged" in scorer.score(data[:-2] + b"\x55" * 9000 + data[-2:]).reasons


def test_low_confidence_comes_on_top(bundle_copy):
    calibrate(bundle_copy, options=CalibrationOptions(review_below=1.0))
    with Scorer(bundle_copy, backend="cpu") as strict:
        assert strict.score(RED).reasons == ("low_confidence",)


def test_the_cae_runs_only_when_it_decides(bundle_copy, scorer):
    assert "cae" not in scorer.model.predictor.classify(np.zeros((56, 56, 3), np.uint8)).scores
    calibrate(bundle_copy, options=CalibrationOptions(score="cae"))
    with Scorer(bundle_copy, backend="cpu") as by_cae:
        square = RED[:56, :56].copy()
        assert (
            by_cae.score(square).ood_score == by_cae.model.predictor.classify(square).scores["cae"]
        )


def test_heatmaps_are_saved_for_reviews_only(bundle, photos, tmp_path):
    with Scorer(bundle, backend="cpu", heatmaps=tmp_path) as opened:
        results = list(opened.score_many([photos / "test", photos / "unknown"]))
    assert all((result.picture is not None) == (result.status == "review") for result in results)
    assert {str(file) for file in tmp_path.iterdir()} == {r.picture for r in results if r.picture}


def test_a_flaw_map_takes_the_place_of_attention(bundle, tmp_path, monkeypatch):
    find_spots(monkeypatch)
    frame = np.full((100, 200), 90, np.uint8)
    frame[40:60, 140:160] = 255
    with Scorer(bundle, backend="cpu", heatmaps=tmp_path) as opened:
        pixels = np.asarray(Image.open(opened.score(frame).picture), int)
    assert np.abs(pixels[:, :400] - 90).max() <= 1
    assert pixels[192, 576, 2] < 200


def test_the_heat_lands_where_the_attention_is():
    attention = np.zeros((4, 4))
    attention[0, 3] = 1
    picture = heatmap_picture(np.zeros((100, 200, 3), np.uint8), Preprocessing(56), attention)
    brightness = np.asarray(picture.convert("L"))
    assert brightness.shape == (384, 768)
    assert brightness[:96, -192:].mean() > 50 > 2 > brightness[192:].mean()


def test_an_endless_source_is_read_only_a_little_ahead():
    source = itertools.count()
    results = ordered_map(lambda n: n * n, source, workers=2)
    assert list(itertools.islice(results, 5)) == [0, 1, 4, 9, 16]
    time.sleep(0.1)
    results.close()
    assert next(source) <= 5 + 4 * 2 + 2


def test_a_failing_source_is_not_a_short_one():
    def source():
        yield 1
        raise OSError("card pulled")

    with pytest.raises(OSError, match="card pulled"):
        list(ordered_map(str, source()))


def test_a_cpu_is_warmed_up_only_at_a_bundles_first_start(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("OOD_EDGE_CACHE", str(tmp_path))
    inputs, run = [], CpuSession.run
    monkeypatch.setattr(CpuSession, "run", lambda *given: inputs.append(given) or run(*given))
    Scorer(bundle, backend="cpu").close()
    assert inputs
    inputs.clear()
    Scorer(bundle, backend="cpu").close()
    assert not inputs
