"""The report page, in a real browser."""

import base64
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.calibrate import evaluate
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation import measure
from ood_edge.calibrate.evaluation.report import write_report
from ood_edge.calibrate.evaluation.report.charts import accuracy_curve
from ood_edge.cli.text.evaluations import describe_evaluation
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.row import Guess
from tests.calibrate.evaluation.scored_sets import THRESHOLD, classified, detected, random_set

PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def tab():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_page(viewport=PHONE)
        browser.close()


@pytest.fixture
def picture(tmp_path):
    """Red on the left, blue on the right."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[:, :100, 0] = pixels[:, 100:, 2] = 255
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def load(tab, path):
    """Open a page, and check what must hold for any of them."""
    fetched, complaints = [], []
    listeners = {
        "request": lambda r: fetched.append(r.url),
        "console": lambda m: complaints.append(m),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto(path.as_uri())
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []  # Chromium also complains here of any bad number in a chart.
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    return tab


def write(scored, path):
    evaluation = measure(scored)
    write_report(scored, evaluation, path)
    return evaluation


@pytest.fixture
def show(tab, tmp_path):
    def show(scored):
        write(scored, tmp_path / "report.html")
        return load(tab, tmp_path / "report.html")

    return show


def thumbnails(page):
    sources = page.evaluate("[...document.images].map(image => image.src)")
    files = (io.BytesIO(base64.b64decode(source.partition(",")[2])) for source in sources)
    return [np.asarray(Image.open(file)).astype(int) for file in files]


def test_a_real_bundles_report(tab, bundle, photos, tmp_path):
    evaluation = evaluate(bundle, photos / "test", photos / "unknown", report=tmp_path / "r.html")
    page = load(tab, tmp_path / "r.html")
    opening = page.inner_text("#summary")
    assert "120 known images" in opening
    assert page.locator(".figure").nth(1).inner_text().startswith("0%")
    assert page.locator(".figure").last.inner_text().startswith("100%")
    printed = describe_evaluation(evaluation).partition("\n\n")[0].replace("`", "").splitlines()
    shown = " ".join(re.sub(r"Likely \S+ to \S+", "", opening).split())
    assert len(printed) > 5
    assert all(part.strip(" :") in shown for line in printed[1:] for part in line.split(". "))
    assert not any(word in opening for word in ("AUROC", "FPR", "OOD", "conformal"))
    assert page.locator(".matrix .hit").all_inner_texts() == ["40"] * 3
    assert page.locator("[aria-label^=ROC]").count() == len(evaluation.scores)
    assert str(photos) not in page.content()


def test_the_histogram_is_split_at_the_threshold(show):
    samples = [Sample(str(i), "cat" if i < 4 else "fox") for i in range(8)]
    page = show(classified(["cat"], samples, [0] * 8, [0, 1, THRESHOLD, 2, 1, 2, 3, 4]))
    chart = page.locator("#threshold svg").first
    line = float(chart.locator(".limit").first.get_attribute("x1"))
    for side, expected in (("known", 1), ("unknown", 3)):
        bars = [float(bar.get_attribute("x")) for bar in chart.locator(f"rect.{side}").all()]
        assert sum(left >= line for left in bars) == expected
    assert "3 of 4 past the threshold" in chart.text_content()


def test_the_worst_mistakes_come_first_and_one_a_burst(show, picture):
    groups = ["a", "a", "b", "c"]
    samples = [Sample(str(picture), f"fox {i}", group) for i, group in enumerate(groups)]
    samples.append(Sample(str(picture), "cat", "d"))
    page = show(classified(["cat", "dog"], samples, [0] * 5, [-2, -3, -1, 5, 0]))
    assert page.locator("#mistakes h3").all_inner_texts() == ["Unknown, but accepted: 3"]
    assert page.locator("#mistakes b:first-child").all_inner_texts() == ["fox 1", "fox 2"]
    plain, heated, *_ = thumbnails(page)
    change = np.abs(heated - plain).mean(axis=2)
    assert change[:30, :60].mean() > 30 > 5 > change[-30:, :60].mean()


def test_a_common_mix_up_leaves_room_for_a_rare_one(show):
    samples = [Sample(str(i), name) for i, name in enumerate(["cat", *["fox"] * 9, "lynx"])]
    page = show(classified(["cat"], samples, [0] * 11, np.linspace(-1, 0, 11)))
    assert page.locator("#mistakes b:first-child").all_inner_texts() == [*["fox"] * 5, "lynx"]


def test_a_crop_is_shown_in_its_frame_and_heated_alone(show, picture):
    crop = Sample(str(picture), "cat", crop=(0.7, 0.2, 0.9, 1.0))
    frame, cut = thumbnails(show(classified(["cat", "dog"], [crop], [1], [0])))
    assert (frame.shape[1] / frame.shape[0], cut.shape[1] / cut.shape[0]) == (2, 0.5)
    assert frame[-40, round(0.7 * frame.shape[1])].min() > 150  # The white outline.
    assert cut[-20, 10] == pytest.approx([0, 0, 255], abs=15)


def test_a_detector_shows_true_boxes_beside_its_own(show, picture):
    page = show(detected(["cat", "dog"], [([("cat", 1)], [("dog", 3, 0)])], picture))
    truth, said = (image[image.shape[0] // 2, :, 1] for image in thumbnails(page))
    assert (truth[34] > 150, truth[101] > 150) == (True, False)
    assert (said[34] > 150, said[101] > 150) == (False, True)
    assert "(no box)" in page.inner_text("#confusion")


def test_objects_that_pass_unseen_are_in_the_opening(show):
    page = show(detected(["cat"], [([("cat", 1)], []), ([], []), ([("cat", 1)], [("cat", 1, 0)])]))
    assert "were accepted as empty. That is 1 of 2." in page.inner_text("#summary")


def test_one_class_and_no_unknowns_claim_nothing_untested(show):
    page = show(random_set(["good"], 100, unknown=0))
    opening = page.inner_text("#summary")
    assert "Escapes were not measured" in opening
    assert "were wrong" not in opening
    assert "AUROC" not in page.inner_text("main")
    assert page.locator("#confusion").count() == 0
    assert "No picture" in page.inner_text("#mistakes")


def test_a_model_that_ranks_no_labels_is_reported_in_the_lines_words(show):
    scored = random_set(["screw"], 100)
    silent = [replace(prediction, guesses=()) for prediction in scored.predictions]
    mistakes = show(replace(scored, predictions=silent)).inner_text("#mistakes")
    escapes = scored.score[~scored.known] <= THRESHOLD
    rejects = scored.score[scored.known] > THRESHOLD
    assert f"bad parts that passed: {escapes.sum()}" in mistakes
    assert f"good parts that were stopped: {rejects.sum()}" in mistakes


def test_many_classes_show_the_commonest_mix_ups(show):
    classes = [f"species {number:03}" for number in range(150)]
    scored = random_set(classes, 1500)
    for index, image in enumerate(scored.images):
        if image.sample.label == "species 140":
            scored.predictions[index] = Prediction(
                scores={"s": 0}, guesses=(Guess(classes[77], 1),)
            )
    page = show(scored)
    assert page.locator(".matrix tbody tr").count() == 15
    first = page.locator("#confusion table:not(.matrix) tbody tr").first.inner_text()
    assert first.split()[:4] == ["species", "140", "species", "077"]
    cells = page.locator(".matrix tr", has=page.locator("th[scope=row]", has_text="species 140"))
    total = sum(image.sample.label == "species 140" for image in scored.images)
    assert sum(map(int, cells.inner_text().split()[2:])) == total


def test_a_broken_promise_and_cautions_are_at_the_top(show):
    scored = replace(random_set(["a", "b"], 300, sites=2, drift=2), cautions=["A biased sample."])
    opening = show(scored).inner_text("#summary")
    assert "Clearly too many known images look unfamiliar" in opening
    assert re.search(r"stands out, at \d+%, is site 1", opening)
    assert "A biased sample." in opening


def test_names_stay_text(show, picture):
    names = ["<b id=odd>&amp;</b>", '"><i id=odd>', "シカ" + "x" * 150]
    path = shutil.copy(picture, picture.with_name("<u id=odd>.png"))
    samples = [Sample(str(path), name, str(i), site=name) for i, name in enumerate(names)]
    scored = classified(names[1:], samples, [0, 1, 0], [0, 0, 0], bundle_name="</title><u id=odd>")
    page = show(scored)
    assert page.locator("#odd").count() == 0
    assert all(name in page.inner_text("#mistakes") for name in (*names, "<u id=odd>.png"))


_SCORES = st.sampled_from([-1e6, 0, THRESHOLD, 2, 1e6])
_NAMES = st.sampled_from(["cat", "dog", "fox"])


@given(st.lists(st.tuples(_NAMES, st.integers(0, 1), _SCORES, st.booleans()), max_size=5), _SCORES)
def test_any_classifier_outcome_can_be_told(tmp_path_factory, rows, score):
    names, guesses, scores, doubted = zip(("cat", 0, score, len(rows) == 1), *rows, strict=True)
    samples = [Sample(str(i), name) for i, name in enumerate(names)]
    scored = classified(["cat", "dog"], samples, guesses, scores, np.flatnonzero(doubted))
    evaluation = assert_told(scored, tmp_path_factory.getbasetemp() / "any.html")
    if evaluation.accuracy_accepted:
        now = (
            evaluation.known.sent_to_review / evaluation.known.images,
            evaluation.accuracy_accepted.value,
        )
        curve = np.transpose(accuracy_curve(scored, scored.known))
        assert np.isclose(curve, now).all(axis=1).any()


_OBJECTS = st.lists(st.tuples(_NAMES, st.integers(0, 1)), max_size=2)
_BOXES = st.lists(
    st.tuples(st.sampled_from(["cat", "dog"]), st.integers(0, 1), _SCORES), max_size=2
)


@given(st.lists(st.tuples(_OBJECTS, _BOXES), min_size=1, max_size=3))
def test_any_detector_outcome_can_be_told(tmp_path_factory, frames):
    evaluation = assert_told(
        detected(["cat", "dog"], frames), tmp_path_factory.getbasetemp() / "any.html"
    )
    counted = sum(sum(row.values()) for truth, row in evaluation.confusion.items() if truth)
    assert counted == sum(len(objects) for objects, _ in frames)


def assert_told(scored, path):
    with np.errstate(all="raise"):
        evaluation = write(scored, path)
    for text in (path.read_text(encoding="utf-8"), describe_evaluation(evaluation)):
        assert "nan" not in text
        assert "None" not in text
    return evaluation
