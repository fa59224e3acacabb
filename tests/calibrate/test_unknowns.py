"""`calibrate --unknown --catch`, with real bundles."""

import shutil

import pytest
from msgspec.structs import replace
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate, summarize
from ood_edge.calibrate.promises import Promise
from ood_edge.cli.text.evaluations import describe_evaluation
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.storage import write_document
from tests.in_process import ood_edge_here
from tests.support import another_score, draw_colours


@pytest.fixture
def bad(tmp_path):
    """Three glaring samples, and six `faint` ones that are drawn just as known images are."""
    draw_colours(tmp_path / "bad", ("stripes",), 3, seed=20)
    draw_colours(tmp_path / "bad", ("red",), 6, seed=21)
    (tmp_path / "bad/red").rename(tmp_path / "bad/faint")
    return tmp_path / "bad"


@pytest.fixture
def few(photos, tmp_path):
    """Just enough known images to calibrate on."""
    return shutil.copytree(photos / "calibrate/red", tmp_path / "few/red").parent


def thresholds(calibration):
    return [record.threshold for record in calibration.records]


def change_records(folder, **changes):
    calibration = Bundle.open(folder).calibration()
    records = [
        replace(one, **{k: f(one) for k, f in changes.items()}) for one in calibration.records
    ]
    write_document(folder / "calibration.json", replace(calibration, records=records))


def test_every_kind_stops_its_samples_and_remembers_them(any_kind, tmp_path, monkeypatch):
    folder, classifier, data = any_kind
    # A plain folder with no labels, of frames that no model can tell from known ones.
    samples = tmp_path / "samples"
    samples.mkdir()
    for number, file in enumerate(sorted((data / "test").rglob("*.[jp][pn]g"))[:6]):
        shutil.copy(file, samples / f"{number}{file.suffix}")

    def change(unknown=None, **options):
        options = CalibrationOptions(**options)
        return calibrate(folder, None, options, unknown=unknown, classifier=classifier)

    def stopped():
        with Scorer(folder, classifier=classifier, backend="cpu") as scorer:
            return sum("unfamiliar" in row.reasons for row in scorer.score_many(samples))

    before = Bundle.open(folder, classifier).calibration()
    assert thresholds(change(samples)) == thresholds(before)
    assert summarize(folder, classifier).calibration.unknown.caught == stopped() < 6

    monkeypatch.setattr("ood_edge.calibrate.records.Model", lambda *_: pytest.fail("it scored"))
    for score in (before.policy.score, another_score(folder)):
        for record in change(catch=0.95, score=score).records:
            assert min(record.unknown_scores[score]) > record.threshold
        assert stopped() == 6
    promises = summarize(folder, classifier).calibration.promises
    assert promises["review_rate"] == Promise(0.05, "overruled")
    assert promises["catch"] == Promise(0.95, "unproven")
    assert thresholds(change(no_catch=True, score=before.policy.score)) == thresholds(before)


def test_the_command_says_what_is_proved_and_what_it_costs(bundle_copy, bad):
    printed = ood_edge_here("calibrate", bundle_copy, "--unknown", bad, "--catch", "0.95")
    found = summarize(bundle_copy).calibration.unknown
    assert {kind: one.caught for kind, one in found.by_kind.items()} == {"faint": 6, "stripes": 3}
    assert found.caught_at_least == pytest.approx(0.05 ** (1 / found.groups), abs=1e-4)
    assert found.hard_samples[0].name.startswith("faint/")
    for words in (
        "The review rate of 5% is not promised",
        f"95% is not promised: that takes 19 separate samples, and there are {found.groups}",
        f"at least {int(100 * found.caught_at_least)}% of such",
        f"about {found.cost.expected:.1%} of known frames (95% interval",
        found.hard_samples[0].name,
        "ruinous",
    ):
        assert words in printed
    assert "At most 5% of known" not in printed
    assert "At least" not in printed
    assert printed in ood_edge_here("inspect", bundle_copy)
    assert "At least 60% of unknown" in ood_edge_here("calibrate", bundle_copy, "--catch", "0.6")
    assert "At most 5% of known" in ood_edge_here("calibrate", bundle_copy, "--no-catch")


def test_easy_samples_never_loosen_the_threshold(bundle_copy, bad):
    before = thresholds(Bundle.open(bundle_copy).calibration())
    after = calibrate(bundle_copy, None, CalibrationOptions(catch=0.5), unknown=bad / "stripes")
    assert thresholds(after) == before
    promises = summarize(bundle_copy).calibration.promises
    assert promises["review_rate"].state == promises["catch"].state == "promised"


@pytest.mark.slow
def test_evaluate_judges_by_the_threshold_in_force(bundle_copy, photos, bad, tmp_path):
    record = calibrate(bundle_copy, None, CalibrationOptions(catch=1), unknown=bad).records[0]
    (bad / "faint/IMG_0000.jpg").rename(bad / "faint/renamed.jpg")
    report = tmp_path / "report.html"
    evaluation = evaluate(bundle_copy, photos / "test", bad, backend="cpu", report=report)
    assert evaluation.scores[evaluation.deciding_score].threshold == record.threshold
    assert evaluation.unknown.sent_to_review == 9
    assert evaluation.known.unfamiliar.value == pytest.approx(evaluation.review_rate, abs=0.15)
    assert evaluation.review_rate > 0.2
    assert "9 of the images are the samples that set the threshold" in evaluation.cautions[0]
    for text in (describe_evaluation(evaluation), report.read_text()):
        assert "--catch overruled the review rate of 5%" in " ".join(text.split())
        assert "at most" not in text.replace("at most one from a burst", "")


@pytest.mark.slow
def test_samples_outlive_new_known_images_unless_they_are_among_them(bundle_copy, few, bad):
    first = calibrate(bundle_copy, None, CalibrationOptions(catch=1), unknown=bad)
    second = calibrate(bundle_copy, few)
    assert (second.unknown, second.policy) == (first.unknown, first.policy)
    for record in second.records:
        assert min(record.unknown_scores[second.policy.score]) > record.threshold

    shutil.copy(bad / "faint/IMG_0002.jpg", few / "red/other.jpg")
    with pytest.raises(OodEdgeError, match=r"(?s)also among the known.*faint/IMG_0002"):
        calibrate(bundle_copy, few)


@pytest.mark.parametrize(
    ("part", "has_hashes", "cause"),
    [
        ("train", True, "used in training"),
        ("calibrate", True, "also among the known"),
        pytest.param("calibrate", False, "also among the known", marks=pytest.mark.slow),
    ],
)
def test_a_sample_that_the_model_has_seen_is_refused(
    bundle_copy, photos, few, bad, part, has_hashes, cause
):
    if not has_hashes:
        calibration = calibrate(bundle_copy, few)
        older = replace(calibration, images=replace(calibration.images, hashes=[]))
        write_document(bundle_copy / "calibration.json", older)
    before = (bundle_copy / "calibration.json").read_bytes()
    shutil.copy(photos / part / "red/IMG_0003.jpg", bad / "faint/copy.jpg")
    with pytest.raises(OodEdgeError, match=rf"(?s)1 of the.*{cause}.*copy\.jpg"):
        calibrate(bundle_copy, few if has_hashes else None, unknown=bad)
    assert (bundle_copy / "calibration.json").read_bytes() == before


def test_known_classes_among_the_samples_are_left_out(bundle_copy, bad, caplog):
    (bad / "faint").rename(bad / "RED")
    Image.new("RGB", (40, 40), "white").save(bad / "stripes/small.png")
    assert calibrate(bundle_copy, unknown=bad).unknown.labels == ["stripes"] * 4
    assert "left out 6 images" in caplog.text
    assert "1 of the --unknown samples have another size" in caplog.text
    shutil.rmtree(bad / "stripes")
    with pytest.raises(OodEdgeError, match="shows only what the model knows"):
        calibrate(bundle_copy, unknown=bad)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"catch": 0.9}, "Add --unknown DATA"),
        ({"catch": 95}, "0.95 for 95%"),
        ({"catch": 0}, "--no-catch turns it off"),
        ({"catch": float("nan")}, "above 0 and at most 1"),
        ({"catch": 0.9, "no_catch": True}, "only one"),
    ],
)
def test_bad_options_are_refused(bundle_copy, options, cause):
    with pytest.raises(OodEdgeError, match=cause):
        calibrate(bundle_copy, None, CalibrationOptions(**options))


@pytest.mark.slow
def test_scores_serve_only_a_backend_that_reproduces_them(bundle_copy, few, bad):
    catch = CalibrationOptions(catch=1)
    calibrate(bundle_copy, few)
    change_records(bundle_copy, fingerprint=lambda _: "another processor")
    assert calibrate(bundle_copy, None, catch, unknown=bad).records[0].threshold_for == "catch"

    def astray(record):
        return {
            name: [[v + 9 for v in row] for row in rows] for name, rows in record.probes.items()
        }

    change_records(bundle_copy, probes=astray, backend=lambda _: "cuda")
    with pytest.raises(OodEdgeError, match=r"does not reproduce.*DATA --unknown SAMPLES"):
        calibrate(bundle_copy, few, CalibrationOptions(backend="cpu"))
    remedied = calibrate(bundle_copy, few, unknown=bad / "faint")
    assert {(r.backend, r.threshold_for) for r in remedied.records} == {("cpu", "catch")}


@pytest.mark.slow
def test_a_new_cut_off_outdates_a_detectors_samples(detector_bundle, parts, tmp_path):
    folder = shutil.copytree(detector_bundle, tmp_path / "bundle")
    stored = calibrate(folder, None, CalibrationOptions(catch=0.8), unknown=parts / "unknown")
    assert set(stored.unknown.labels) == {"stripes"}
    with pytest.raises(OodEdgeError, match="Give them again, or add --no-catch"):
        calibrate(folder, parts / "calibrate", CalibrationOptions(min_confidence=0.9))
