"""A released classifier of one class is a model of good parts."""

from tests.line_words import assert_speaks_of_parts
from tests.support import draw_colours


def test_it_has_the_lines_words(tmp_path, capsys):
    draw_colours(tmp_path / "good", ("green",), 10, seed=50)
    draw_colours(tmp_path / "bad", ("red", "stripes"), 3, seed=51)
    assert_speaks_of_parts("one-class", tmp_path / "good", tmp_path / "bad", tmp_path, capsys)
