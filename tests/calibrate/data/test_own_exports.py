"""What `convert` writes, read back as labels."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ood_edge.calibrate import DataSource
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.labels import OtherSpecies
from tests.calibrate.conversion.conftest import survey  # noqa: F401
from tests.calibrate.conversion.rows import answer, converted, find, visit
from tests.calibrate.conversion.test_copies import on_card

NAMES = {"Vulpes vulpes": "fox", "Cervus elaphus": "deer"}
DOUBTED = find("fox", "review", confidence=0.3)
ANSWERS = {
    "a/0001000.jpg": {"label": "deer"},
    "a/0001001.jpg": {"label": "deer", "unseen": True},
    "a/0002000.jpg": {"label": "deer", "others": (OtherSpecies("fox"),)},
    "a/0003000.jpg": {},
    "b/0000000.jpg": {"label": "empty"},
}


@pytest.fixture(params=["csv", "camtrap-dp", "camtrap-dp with media", "folders"])
def export(request, tmp_path, monkeypatch, survey):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    to, *with_media = request.param.split()
    options = {"survey": replace(survey, with_media=bool(with_media))} if to == "camtrap-dp" else {}

    def write(rows, answers):
        if answers:
            answer(tmp_path, answers)
        return converted(
            tmp_path, on_card(rows), to, "out.csv" if to == "csv" else "out", **options
        )

    return write


def season():
    doubted = [visit("a", start, DOUBTED) for start in (2000, 3000, 4000)]
    visits = [visit("a", 0, "fox", "fox"), visit("a", 1000, DOUBTED, ()), *doubted]
    return [row for one in (*visits, visit("b", 0, DOUBTED)) for row in one]


def labels(samples):
    return {"/".join(Path(s.path).parts[-2:]): NAMES.get(s.label, s.label) for s in samples}


def test_only_peoples_labels_come_back_unless_guesses_are_trusted(export, caplog):
    data, by_people = export(season(), ANSWERS), {"a/0001000.jpg": "deer", "b/0000000.jpg": "empty"}
    samples = read_samples(data)
    assert labels(samples) == by_people
    assert all(sample.reviewed for sample in samples)
    assert len({sample.site for sample in samples}) == 2
    assert "images that only a model labelled" in caplog.text
    assert "1 images with several species" in caplog.text

    trusted = read_samples(DataSource(data, trust_guesses=True))
    guessed = {"a/0000000.jpg": "fox", "a/0000001.jpg": "fox"}
    assert labels(trusted) == by_people | guessed
    assert not any(sample.reviewed for sample in trusted)
    assert len({sample.group for sample in trusted}) == 3


def test_guesses_alone_are_refused_with_the_remedy(export):
    with pytest.raises(OodEdgeError, match="add --trust-guesses"):
        read_samples(export(season(), {}))


def test_labels_made_with_no_models_help_are_a_fair_sample(export):
    rows = [*visit("a", 1000, DOUBTED), *visit("b", 0, DOUBTED), *visit("b", 500, DOUBTED)]
    samples = read_samples(export(rows, ANSWERS))
    assert [sample.reviewed for sample in samples] == [False, False]


def test_a_copy_that_was_moved_has_a_persons_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = converted(tmp_path, on_card(season()), "folders")
    for old in ("fox/a/0000001.jpg", "needs_review/a/0004000.jpg"):
        (folders / "elk/a").mkdir(parents=True, exist_ok=True)
        shutil.move(folders / old, folders / "elk/a")
    samples = read_samples(folders)
    assert labels(samples) == {"a/0000001.jpg": "elk", "a/0004000.jpg": "elk"}
    assert [sample.group for sample in samples] == ["a0", "a4000"]
    (folders / "fox").rename(folders / "red fox")
    assert "red fox" not in labels(read_samples(folders)).values()


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ("accept,,human,", "empty"),
        ("accept,'=fox,human,elk", "=fox"),
        ("accept,,human,elk", "with no label"),
        ("accept,fox,Ann,elk", "line 2: labelled_by is 'Ann'"),
        ("ok,fox,human,elk", "line 2: status is 'ok'"),
    ],
)
def test_an_edited_table_is_never_misread(tmp_path, row, outcome):
    (tmp_path / "1.jpg").touch()
    (tmp_path / "t.csv").write_text(f"source,status,label,labelled_by,model_label\n1.jpg,{row}")
    if " " not in outcome:
        assert read_samples(tmp_path / "t.csv")[0].label == outcome
        return
    with pytest.raises(OodEdgeError, match=outcome):
        read_samples(tmp_path / "t.csv")
