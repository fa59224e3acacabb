"""A model of good parts is described by its false rejects and escapes."""

import shutil

from tests.line_words import assert_speaks_of_parts


def test_every_command_has_the_lines_words(good_parts_bundle, washers, tmp_path, capsys):
    bundle = shutil.copytree(good_parts_bundle, tmp_path / "bundle")
    assert_speaks_of_parts(bundle, washers / "test", washers / "unknown", tmp_path, capsys)
