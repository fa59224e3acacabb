import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import (
    Label,
    LabelledBox,
    LabelsFile,
    OtherSpecies,
    labels_path,
    read_labels,
)

FOX, OWL = Label("2026-05-01T08:00:00+00:00", "fox"), Label("2026-05-01T08:00:01+00:00", "owl")
ANSWERS = [
    FOX,
    OWL,
    Label("t"),
    Label("t", "elk", count=3, others=(OtherSpecies("crow", 2), OtherSpecies("fox")), unseen=True),
    Label("t", boxes=()),
    Label("t", boxes=(LabelledBox((1, 2, 3, 4), "여우"),)),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.none() | st.dictionaries(st.sampled_from("abc"), st.sampled_from(ANSWERS), min_size=1),
        max_size=8,
    )
)
def test_the_file_reads_back_as_the_decisions_not_undone(tmp_path_factory, steps):
    results, standing = tmp_path_factory.mktemp("labels") / "results.jsonl", []
    assert read_labels(results) == {}
    for step in steps:
        with LabelsFile(results) as file:
            file.add(step) if step else file.undo()
        standing = [*standing, step] if step else standing[:-1]
        expected = {key: label for decision in standing for key, label in decision.items()}
        assert file.labels == read_labels(results) == expected


def test_a_decision_cut_anywhere_counts_whole_or_not_at_all(tmp_path):
    results = tmp_path / "results.jsonl"
    with LabelsFile(results) as file:
        file.add({"a": FOX})
        first = file.path.stat().st_size
        file.add({"b": OWL, "c": OWL})
    whole = file.path.read_bytes()
    cuts = [whole[:end] for end in range(first, len(whole) - 1, 7)]
    for text in [*cuts, whole[:first] + bytes(40) + b"}\n", whole[:-1]]:
        file.path.write_bytes(text)
        expected = {"a": FOX} | ({"b": OWL, "c": OWL} if text == whole[:-1] else {})
        assert read_labels(results) == expected
        with LabelsFile(results) as again:
            again.add({"d": FOX})
        assert read_labels(results) == expected | {"d": FOX}


def test_a_failed_write_is_reported_and_does_not_count(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with LabelsFile(tmp_path / "r.jsonl") as file:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            with pytest.raises(OodEdgeError, match="No space left"):
                file.add({"a": FOX})
        file.add({"b": OWL})
    assert file.labels == read_labels(tmp_path / "r.jsonl") == {"b": OWL}


@pytest.mark.parametrize(
    ("text", "message"),
    [("file,label\n", "Line 1"), ('{"schema": 1}\n', "Line 1"), ('{"schema": 2}\n', "newer")],
)
def test_another_file_is_refused_and_left_alone(tmp_path, text, message):
    labels_path(tmp_path / "r.jsonl").write_text(text)
    with pytest.raises(OodEdgeError, match=message):
        LabelsFile(tmp_path / "r.jsonl")
    assert (tmp_path / "r.labels.jsonl").read_text() == text


def test_there_is_one_writer_at_a_time(tmp_path):
    with LabelsFile(tmp_path / "r.jsonl"), pytest.raises(OodEdgeError, match="Another ood-edge"):
        LabelsFile(tmp_path / "r.jsonl")


def test_a_bad_sector_costs_its_own_decisions_and_an_undo_takes_no_other(tmp_path, caplog):
    results = tmp_path / "r.jsonl"
    with LabelsFile(results) as file:
        file.add({"kept": FOX})
        start = file.path.stat().st_size
        file.add({"lost": OWL})
        file.undo()
        file.add({"later": OWL})
    text = file.path.read_bytes()
    file.path.write_bytes(text[: start + 5] + bytes(30) + text[start + 35 :])
    assert read_labels(results) == {"kept": FOX, "later": OWL}
    assert "is damaged" in caplog.text
    with LabelsFile(results) as file:
        file.add({"new": FOX})
    assert read_labels(results) == {"kept": FOX, "later": OWL, "new": FOX}
