"""What every model of good parts must say, and must not."""

import csv
import html
import re

from ood_edge.calibrate.review import Review
from ood_edge.calibrate.review.views import describe
from ood_edge.runtime import Bundle
from tests.in_process import ood_edge_here

_OF_CLASSES = re.compile(
    r"accuracy|correct|low.confidence|% sure|mix.up|labels changed|It said|looks like"
    r"|known (image|frame)s|review rate",
    re.IGNORECASE,
)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_speaks_of_parts(bundle, good, bad, out, capsys):
    """It changes the calibration of `bundle`, which must stop most of `bad`."""
    inspected = ood_edge_here("inspect", bundle)
    assert "At most 5% of good parts will be stopped as false rejects" in inspected
    assert "Escapes are unmeasured" in inspected
    assert inspected.endswith(f"ood-edge calibrate {bundle} --unknown BAD_PARTS\n")

    calibrated = ood_edge_here("calibrate", bundle, "--unknown", bad)
    assert re.search("Bad samples +Images +Stopped +Escapes", calibrated)
    assert "unmeasured" not in calibrated

    outputs = "--report", out / "report.html", "--scores", out / "scores.csv"
    evaluated = ood_edge_here("evaluate", bundle, good, "--unknown", bad, *outputs)
    page = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", (out / "report.html").read_text())
    page = " ".join(html.unescape(page).split())
    for text in (evaluated, page):
        assert "of the bad parts passed: escapes." in text
        assert "of the good parts were stopped: false rejects." in text

    results = out / "results.jsonl"
    capsys.readouterr()
    ood_edge_here("run", bundle, good, bad, "-o", results)
    tally = capsys.readouterr().err
    assert re.search(r"\d+ of \d+ parts stopped .* false rejects", tally)
    assert "Accepted:" not in tally
    for text in (inspected, calibrated, evaluated, page, tally):
        assert _OF_CLASSES.findall(text) == []

    (name,) = Bundle.open(bundle).model.classes
    ood_edge_here("convert", results, "--to", "csv", "-o", out / "results.csv")
    for file, columns in (("results", ("label", "model_label")), ("scores", ("prediction",))):
        lines = read_csv(out / f"{file}.csv")
        said = {
            (one["status"], one[column], one["confidence"]) for one in lines for column in columns
        }
        assert said == {("accept", name, ""), ("review", "", "")}

    with Review(results) as review:
        view = describe(review.next_group()[0], blind=False)
    assert (view["good"], view["guesses"]) == (name, [])
