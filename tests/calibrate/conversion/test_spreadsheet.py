from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime import read_results
from ood_edge.runtime.labels import OtherSpecies
from ood_edge.runtime.results.row import Flaw
from tests.calibrate.conversion.rows import (
    ANSWERS,
    BOXED,
    TIMED,
    answer,
    cells,
    converted,
    find,
    found,
    row,
    table,
)


def test_readers_get_the_last_whole_row_of_each_id(tmp_path):
    converted(tmp_path, BOXED, "csv")
    assert list(read_results(tmp_path / "in")) == BOXED[1:]


def test_csv_has_a_row_for_each_box_and_each_boxless_image(tmp_path):
    rows = table(converted(tmp_path, BOXED, "csv"))
    assert [(r["status"], r["box_label"], r["box_right"], r["box_ood_score"]) for r in rows] == [
        ("review", "dent", "120.0", "-0.5"),
        ("review", "Person", "50.0", "3.0"),
        ("review", "", "", ""),
        ("accept", "", "", ""),
        ("error", "", "", ""),
    ]
    assert rows[0]["reasons"] == "unfamiliar damaged"


@given(st.text(' \t\r\n=+-@,"a사', min_size=1))
def test_no_cell_is_a_formula(tmp_path_factory, text):
    rows = [row("x", source=text, label=text, part_id=text)]
    (cells,) = table(converted(tmp_path_factory.mktemp("csv"), rows, "csv"))
    for name in ("source", "label", "part_id"):
        assert cells[name].removeprefix("'") == text
        assert not cells[name].lstrip().startswith(tuple("=+-@"))


def test_csv_takes_and_marks_peoples_labels(tmp_path):
    answer(tmp_path, ANSWERS)
    columns = ("labelled_by", "status", "label", "model_label", "box_label", "box_confidence")
    assert [tuple(r[c] for c in columns) for r in table(converted(tmp_path, TIMED, "csv"))] == [
        ("human", "accept", "", "", "hiker", ""),
        ("human", "accept", "", "", "", ""),
        ("human", "review", "", "", "", ""),
        ("machine", "error", "", "", "", ""),
        ("human", "accept", "dent", "hiker", "", ""),
    ]


def test_the_csv_has_the_first_flaw(tmp_path):
    flaws = (Flaw((1, 2, 30, 40), 7.5), Flaw((50, 50, 60, 60), 2.5))
    rows = [row("1.jpg", "review", flaws=flaws), row("2.jpg", flaws=()), row("3.jpg")]
    columns = [f"flaw_{name}" for name in ("count", "score", "left", "top", "right", "bottom")]
    flawed = [[r[c] for c in columns] for r in table(converted(tmp_path, rows, "csv"))]
    assert flawed == [["2", "7.5", "1.0", "2.0", "30.0", "40.0"], ["0", *[""] * 5], [""] * 6]


def test_a_row_with_a_label_and_boxes_keeps_both_and_its_place(tmp_path):
    place = {"camera": "north", "event": "e1", "warnings": ("drift", "camera_clock")}
    rows = [
        found("1.jpg", find("person", "review"), "dog", **place),
        found("2.jpg"),
        found("3.jpg"),
    ]
    others = OtherSpecies("owl", 2), OtherSpecies("hare")
    answer(tmp_path, {"3.jpg": {"label": "elk", "count": 4, "others": others}})
    columns = "label confidence box_label camera event warnings count others"
    assert cells(converted(tmp_path, rows, "csv"), columns) == [
        ("person", "0.9", "person", "north", "e1", "drift camera_clock", "", ""),
        ("person", "0.9", "dog", "north", "e1", "drift camera_clock", "", ""),
        ("empty", "0.95", "", "", "", "", "", ""),
        ("elk", "", "", "", "", "", "4", "owl:2|hare"),
    ]
