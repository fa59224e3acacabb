"""`build` and `calibrate` lead with the lines that `evaluate` does."""

import csv
import re
import shutil

from ood_edge.calibrate import calibrate
from ood_edge.cli.text.summaries import report_new_bundle
from tests.in_process import ood_edge_here


def claims(text):
    return re.findall(r"^  [\d.]+% (of .*)", text.partition("\n\n")[0], re.MULTILINE)


def test_a_good_model_is_to_be_run_and_a_weak_one_is_not(bundle, photos, tmp_path, capsys, caplog):
    caplog.set_level("INFO", "ood_edge")
    report_new_bundle(bundle)
    good = capsys.readouterr().out
    assert len(claims(good)) == 3
    assert claims(good) == claims(ood_edge_here("evaluate", bundle, photos / "test"))
    assert "weak" not in good
    assert "Next: ood-edge run" in caplog.text

    swapped = {"blue": "green", "green": "blue", "red": "red"}
    with (tmp_path / "swapped.csv").open("w", newline="") as file:
        rows = [(path, swapped[path.parent.name]) for path in (photos / "calibrate").glob("*/*")]
        csv.writer(file).writerows([("file", "label"), *rows])
    calibrate(weak := shutil.copytree(bundle, tmp_path / "weak"), tmp_path / "swapped.csv")
    caplog.clear()
    report_new_bundle(weak)
    printed = capsys.readouterr().out
    assert "This model is weak: its best guess names only 33%" in printed
    assert "blue (0% right), green (0% right)" in printed
    assert "This model is weak" in caplog.text
    assert "ood-edge run" not in printed + caplog.text
    assert ood_edge_here("calibrate", weak) == printed
