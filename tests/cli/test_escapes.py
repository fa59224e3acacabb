import json
import shutil
import subprocess
import sys
import unicodedata

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate import summarize
from ood_edge.calibrate.data.samples import list_some
from ood_edge.cli.text.calibrations import describe_calibration
from ood_edge.cli.text.summaries import describe_bundle
from ood_edge.runtime.printable import printable, printable_lines
from tests.support import ood_edge, rows

NAME = "a\x1b[2J\x9b31m\r\u202e\x7f\nForged"
NEW_COMMAND = """
import logging, sys
from ood_edge.cli.app import app, main
from ood_edge.cli.text.tables import table

@app.command()
def new(name: str):
    print(name.replace("\\n", ""), table([(name,)]))
    print(name.replace("\\n", ""), file=sys.stderr)
    logging.getLogger("ood_edge").warning("Skipped %s, %d in all.", name, 3)
    logging.getLogger("ood_edge").warning(f"Skipped {name}.")

main()
"""


def assert_is_text(output):
    assert {c for c in output if unicodedata.category(c) in ("Cc", "Cf")} <= {"\n"}
    assert "\nforged" not in output.lower()


@given(st.text(st.characters(max_codepoint=0x2100)) | st.text(NAME + '\\"'))
def test_any_text_becomes_one_line_and_json_keeps_its_value(text):
    assert len(printable(text).splitlines()) <= 1
    assert not any(unicodedata.category(c) == "Cc" for c in printable(text))
    assert json.loads(printable_lines(json.dumps(text, ensure_ascii=False))) == text


def test_rows_keep_a_name_that_the_terminal_never_gets(bundle, photos, tmp_path):
    photo = shutil.copy(next((photos / "test/red").iterdir()), tmp_path / f"{NAME}.jpg")
    (tmp_path / f"notes.{NAME}").touch()
    done = ood_edge("run", bundle, tmp_path)
    assert_is_text(done.stdout + done.stderr)
    assert rows(done.stdout)[0]["source"] == str(photo)


def test_an_error_shows_a_name_as_text(tmp_path):
    done = ood_edge("inspect", tmp_path / NAME)
    assert_is_text(done.stderr)
    assert "Forged" in done.stderr


def test_a_new_command_is_safe_without_doing_anything():
    done = subprocess.run([sys.executable, "-c", NEW_COMMAND, "new", NAME], capture_output=True)
    output = (done.stdout + done.stderr).decode()
    assert_is_text(output)
    assert output.count("\\u001b[2J") == 5


def test_a_name_starts_no_line_in_a_sentence_or_a_list(bundle):
    summary, replace = summarize(bundle), msgspec.structs.replace
    workload = replace(summary.calibration.workload, missing_classes=[NAME])
    summary = replace(summary, calibration=replace(summary.calibration, workload=workload))
    for text in (describe_bundle(summary), describe_calibration(summary), list_some([NAME])):
        assert_is_text(text)
        assert "Forged" in text
